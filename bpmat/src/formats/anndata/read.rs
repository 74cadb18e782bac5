//! A whole file as a lazy dataset.

use std::cell::Cell;

use super::{legacy, matrix};
use crate::dataset::{
    Address, Categories, Dataset, Dim, Form, Group, INDEX, MAX_DEPTH, Part, Series, Style, Type,
    axes, below,
};
use crate::formats::tree::{Content, MAX_PARTS, Node};
use crate::matrix::foreign::{self, Zeros};
use crate::{DType, Error, Kind, Result};

/// Reads the structure of the AnnData at `group`, or at the top. What bpmat can't hold is
/// [unsupported](Part::Unsupported), so that it can be left out.
pub fn open(file: &impl Node, group: Option<&str>) -> Result<Dataset> {
    let home = file.get(group.unwrap_or_default())?;
    if let Some(modalities) = home.find("mod")? {
        let found: Vec<_> =
            modalities.members()?.iter().map(|node| node.name().to_owned()).collect();
        let cause =
            format!("a MuData file; choose one of {} with group= or --group", found.join(", "));
        return Err(Error::format(file.path(), cause));
    }
    let Some(obs) = home.find("obs")? else {
        let advice =
            if group.is_some() { "; to make a layer X, use layer= or --layer" } else { "" };
        return Err(home.damaged(format!("has no obs, so it is not an AnnData{advice}")));
    };

    let reader = Reader { parts: Cell::new(0) };
    let mut root = Group::default();
    for node in home.members()? {
        // Before anndata 0.7, `raw/X` was `raw.X`.
        match node.own_name().strip_prefix("raw.") {
            None => {
                root = root.with(node.own_name(), reader.part(&node, &[node.own_name().into()])?)
            }
            Some(name) => {
                let raw = root.get(&["raw"]).and_then(Part::group).cloned().unwrap_or_default();
                root = root
                    .with("raw", raw.with(name, reader.part(&node, &["raw".into(), name.into()])?));
            }
        }
    }
    if !obs.is_group() {
        legacy::take_categories(&mut root)?;
    }
    legacy::move_graphs(&mut root);
    Dataset::in_file(root, file.path())
}

struct Reader {
    parts: Cell<usize>,
}

impl Reader {
    fn part(&self, node: &impl Node, address: &Address) -> Result<Part> {
        if self.parts.replace(self.parts.get() + 1) >= MAX_PARTS || address.len() > MAX_DEPTH {
            let (path, top) = (node.path().display(), &address[0]);
            return Err(Error::Invalid(format!(
                "{path}: {top} is past the limit of {MAX_PARTS} parts, nested {MAX_DEPTH} deep; \
                 do its links form a loop?"
            )));
        }
        node.or_unsupported(self.decode(node, address))
    }

    fn decode(&self, node: &impl Node, address: &Address) -> Result<Part> {
        let (encoding, dims) = (node.text_attribute("encoding-type")?, axes(address));
        let is_of_cells_and_genes = matches!(dims, [Some(Dim::Obs), Some(Dim::Var | Dim::RawVar)]);
        if node.is_group() {
            return match encoding.as_deref() {
                _ if matrix::is_sparse(node, encoding.as_deref())? => {
                    // In a graph, a distance of zero is still a neighbour.
                    let zeros = if is_of_cells_and_genes { Zeros::Drop } else { Zeros::Keep };
                    matrix::sparse(node, zeros).map(Part::from)
                }
                Some("dataframe") => self.frame(node, address).map(Part::Group),
                None | Some("dict" | "raw") => {
                    let mut map = Group::default();
                    for member in node.members()? {
                        let name = member.own_name();
                        map = map.with(name, self.part(&member, &below(address, name))?);
                    }
                    Ok(map.into())
                }
                _ => array(node).map(Part::Array),
            };
        }
        match (node.content()?, encoding.as_deref()) {
            (Content::Nothing, _) | (_, Some("null")) => Ok(Part::Null),
            (Content::Records(fields), _) if fields == ["r", "i"] => {
                Err(node.damaged("it holds complex numbers"))
            }
            (Content::Records(fields), _) => {
                legacy::records(node, &fields, address).map(Part::Group)
            }
            _ if dims[1].is_some() => {
                Ok(Part::Matrix(foreign::dense(node.numbers(2)?)?, Form::Dense))
            }
            // Before anndata 0.7, a string was a list of one.
            (Content::PaddedText, None) if dims[0].is_none() && node.shape()? == [1] => {
                Series::from_column(array(node)?.read_all()?, Vec::new()).map(Part::Array)
            }
            _ => array(node).map(Part::Array),
        }
    }

    fn frame(&self, node: &impl Node, address: &Address) -> Result<Group> {
        let index_name = node.text_attribute("_index")?.filter(|name| name != INDEX);
        let mut frame = Group { style: Style::Frame { index_name }, ..Group::frame(index(node)?) };
        let columns = node
            .texts_attribute("column-order")?
            .ok_or_else(|| node.damaged("has no column-order attribute"))?;
        for name in columns.iter().filter(|name| *name != INDEX) {
            let part = match node.find(name)? {
                Some(column) => match old_categorical(node, name, &column)? {
                    Some(categorical) => categorical.into(),
                    None => self.part(&column, &below(address, name))?,
                },
                None => Part::Unsupported("it is listed as a column, but is not there".into()),
            };
            frame.members.insert(name.clone(), part);
        }
        Ok(frame)
    }
}

/// The index of a frame.
pub(super) fn index(frame: &impl Node) -> Result<Series> {
    // Before anndata 0.7, a frame was a list of records.
    if !frame.is_group() {
        let Content::Records(fields) = frame.content()? else { return frame.series(None) };
        return frame.series(fields.first().map(String::as_str));
    }
    let name = frame.text_attribute("_index")?.unwrap_or_else(|| INDEX.into());
    let column = frame.get(&name)?;
    old_categorical(frame, &name, &column)?.map_or_else(|| array(&column), Ok)
}

/// In anndata 0.7, a column of codes pointed to its categories, which said if they were ordered.
fn old_categorical<N: Node>(frame: &N, name: &str, column: &N) -> Result<Option<Series>> {
    if !column.has_attribute("categories")? {
        return Ok(None);
    }
    let categories = frame.get(&format!("__categories/{name}"))?;
    categorical(column, &categories, &categories).map(Some)
}

fn array(node: &impl Node) -> Result<Series> {
    if !node.is_group() {
        return node.series(None);
    }
    match node.text_attribute("encoding-type")?.as_deref().unwrap_or("group") {
        "categorical" => categorical(&node.get("codes")?, &node.get("categories")?, node),
        "nullable-integer" | "nullable-boolean" | "nullable-string-array" => nullable(node),
        other => Err(node.damaged(format!("bpmat has nothing to hold its encoding, {other:?}"))),
    }
}

/// `owner` says whether they are ordered.
fn categorical<N: Node>(codes: &N, categories: &N, owner: &N) -> Result<Series> {
    // A nullable list is the only group that can stand there, and the only one that can't recurse.
    let values =
        if categories.is_group() { nullable(categories)? } else { categories.series(None)? };
    if values.shape().len() != 1 {
        return Err(categories.damaged("is not a list"));
    }
    let (kind, ordered) = (values.ty().kind.clone(), owner.flag_attribute("ordered")?);
    let blame = codes.blame();
    let codes = match owner.is_group() && !owner.has_attribute("ordered")? {
        true => legacy::codes_from_zero(codes, values.rows())?,
        false => codes.series(None)?,
    };
    codes.coding(
        kind,
        move || Ok(Categories { values: values.read_all()?, ordered }),
        move |cause| blame.damaged(cause),
    )
}

fn nullable(node: &impl Node) -> Result<Series> {
    let (values, mask) = (node.get("values")?.series(None)?, node.get("mask")?.series(None)?);
    if values.shape() != mask.shape() || mask.ty().kind.dtype().map(DType::size) != Some(1) {
        return Err(node.damaged("its mask is not one flag for each value"));
    }
    let uses_na = values.ty().kind == Kind::Text
        && node.text_attribute("na-value")?.as_deref() != Some("NaN");
    Ok(values.zip(
        &mask,
        Type { nullable: true, uses_na, ..values.ty().clone() },
        |values, mask| {
            Ok(values.flagged(Some(mask.bytes().iter().map(|&flag| u8::from(flag == 0)).collect())))
        },
    ))
}
