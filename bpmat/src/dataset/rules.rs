//! What may stand where in an AnnData, and along which axes it lies.

use super::part::{Address, Group, INDEX, Part, Style, below};
use crate::{Matrix, Names, Result};

/// The deepest that groups may nest.
pub(crate) const MAX_DEPTH: usize = 64;

/// The frame of `varm` that tells which genes each sample measured.
pub const MEASURED: &str = "measured";

/// An axis of a dataset. `as usize` gives its place in a list of them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dim {
    Obs,
    Var,
    RawVar,
}

impl Dim {
    pub const ALL: [Self; 3] = [Self::Obs, Self::Var, Self::RawVar];
    pub const GENES: [Self; 2] = [Self::Var, Self::RawVar];

    /// The frame that annotates it.
    pub fn frame(self) -> &'static [&'static str] {
        [&["obs"][..], &["var"], &["raw", "var"]][self as usize]
    }

    /// The group of its embeddings.
    pub fn embeddings(self) -> &'static [&'static str] {
        [&["obsm"][..], &["varm"], &["raw", "varm"]][self as usize]
    }

    /// What one of its positions is called.
    pub fn noun(self) -> &'static str {
        ["cell", "gene", "raw gene"][self as usize]
    }
}

/// What a place in the tree holds.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Matrix([Dim; 2]),
    Matrices([Dim; 2]),
    Frame(Dim),
    Embeddings(Dim),
    Raw,
    Free,
    Unknown,
}

/// The place that an address is in, and how far below its top.
fn place_of(address: &Address) -> (Place, usize) {
    use Dim::*;
    let (is_raw, rest) = match address {
        [first, rest @ ..] if first == "raw" => (true, rest),
        _ => (false, address),
    };
    let var = if is_raw { RawVar } else { Var };
    let place = match rest.first().map(String::as_str) {
        None => Place::Raw,
        Some("X") => Place::Matrix([Obs, var]),
        Some("var") => Place::Frame(var),
        Some("varm") => Place::Embeddings(var),
        Some(_) if is_raw => Place::Unknown,
        Some("layers") => Place::Matrices([Obs, Var]),
        Some("obs") => Place::Frame(Obs),
        Some("obsm") => Place::Embeddings(Obs),
        Some("obsp") => Place::Matrices([Obs, Obs]),
        Some("varp") => Place::Matrices([Var, Var]),
        Some("uns") => Place::Free,
        Some(_) => Place::Unknown,
    };
    (place, rest.len().saturating_sub(1))
}

/// The axes of the dataset that the rows and the columns of a part lie along.
pub(crate) fn axes(address: &Address) -> [Option<Dim>; 2] {
    match place_of(address).0 {
        Place::Matrix(dims) | Place::Matrices(dims) => dims.map(Some),
        Place::Frame(dim) | Place::Embeddings(dim) => [Some(dim), None],
        Place::Raw | Place::Free | Place::Unknown => [None, None],
    }
}

/// Whether an address is that of the index of a frame among embeddings, which repeats its axis's.
pub(crate) fn is_repeated_index(address: &Address) -> bool {
    matches!(place_of(address), (Place::Embeddings(_), 2)) && address[address.len() - 1] == INDEX
}

/// Whether an address is in a frame named [`MEASURED`], where a gap means false.
pub(crate) fn is_measured(address: &Address) -> bool {
    matches!(place_of(address), (Place::Embeddings(Dim::Var | Dim::RawVar), 2))
        && address[address.len() - 2] == MEASURED
}

/// Marks every part that is out of place, or of the wrong shape, as unsupported.
pub(super) fn enforce(group: &mut Group, own: &Address, names: &[Option<Names>; 3]) -> Result<()> {
    let rows = group.members.values().find_map(Part::series).map(|series| series.rows());
    for (name, part) in &mut group.members {
        let address = below(own, name);
        let fits_table = |series: &super::Series| {
            series.shape().first() == rows.as_ref()
                && (group.style == Style::Records || series.shape().len() == 1)
        };
        let fault = match (&group.style, &*part) {
            (_, Part::Unsupported(_)) => None,
            (Style::Map, _) => fault_of(part, &address, names)?,
            (_, Part::Array(series)) if fits_table(series) => fault_of(part, &address, names)?,
            _ => Some(format!("it is not a column of {} values", rows.unwrap_or(0))),
        };
        match (fault, part) {
            (Some(fault), part) => *part = Part::Unsupported(fault),
            (None, Part::Group(inner)) => enforce(inner, &address, names)?,
            (None, _) => {}
        }
    }
    Ok(())
}

fn fault_of(part: &Part, address: &Address, names: &[Option<Names>; 3]) -> Result<Option<String>> {
    let style = part.group().map(|group| &group.style);
    let expected = match (place_of(address), style) {
        _ if address.len() > MAX_DEPTH => {
            return Ok(Some(format!("it is nested past the limit of {MAX_DEPTH}")));
        }
        ((Place::Unknown, _), _) => return Ok(Some("an AnnData has no such part".into())),
        (_, Some(Style::Frame { .. })) if index_of(part).is_none() => Some("a frame with an index"),
        ((Place::Matrix(_), _) | (Place::Matrices(_), 1..), _) => {
            part.matrix().is_none().then_some("a matrix")
        }
        ((Place::Frame(_), 0) | (Place::Embeddings(_), 1), Some(Style::Frame { .. })) => None,
        ((Place::Frame(_), 0), _) => Some("a frame"),
        ((_, 0), style) => (style != Some(&Style::Map)).then_some("a dictionary"),
        ((Place::Embeddings(_), 1), _) => {
            part.shape().is_empty().then_some("an array, a matrix or a frame")
        }
        _ => None,
    };
    if let Some(expected) = expected {
        return Ok(Some(format!("it is not {expected}")));
    }
    for (dim, len) in axes(address).into_iter().flatten().zip(part.shape()) {
        let (noun, names) = (dim.noun(), names[dim as usize].as_ref());
        let expected = names.map_or(0, Names::len);
        if len != expected {
            return Ok(Some(format!(
                "its shape is {:?}, but there are {expected} {noun}s",
                part.shape()
            )));
        }
    }
    if let ((Place::Embeddings(dim), 1), Some(index)) = (place_of(address), index_of(part))
        && let Some(names) = &names[dim as usize]
        && !index.names().equals(names)?
    {
        return Ok(Some(format!("its index is not the {}s' names", dim.noun())));
    }
    Ok(None)
}

/// The index of a frame.
pub(super) fn index_of(part: &Part) -> Option<&super::Series> {
    part.group()
        .filter(|group| group.is_frame())?
        .members
        .get(INDEX)?
        .series()
        .filter(|s| s.shape().len() == 1)
}

/// A matrix with the names of the axes that it lies along.
pub(super) fn named(matrix: &Matrix, address: &Address, names: &[Option<Names>; 3]) -> Matrix {
    matrix.clone().named(axes(address).map(|dim| names[dim? as usize].clone()))
}
