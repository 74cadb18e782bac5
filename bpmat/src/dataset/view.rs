//! Datasets, and parts of them, that are made of others without reading anything.

use super::{Address, Dataset, Dim, Group, INDEX, Part, axes, below, rules};
use crate::matrix::{Picks, Placement};
use crate::{Axis, Error, Result, Selection};

impl Dataset {
    /// A lazy view of some cells and some genes. As in AnnData, `raw` keeps all its genes.
    pub fn select(&self, cells: impl Into<Selection>, genes: impl Into<Selection>) -> Result<Self> {
        let resolve = |selection: Selection, dim: Dim| {
            selection
                .resolve(dim.noun(), self.len(dim), self.names[dim as usize].as_ref())
                .map(Some)
        };
        Ok(self.pick(&[resolve(cells.into(), Dim::Obs)?, resolve(genes.into(), Dim::Var)?, None]))
    }

    pub(crate) fn pick(&self, picks: &[Option<Picks>; 3]) -> Self {
        let root = self.root.map(&[], &|address, part| {
            let [rows, cols] = axes(address).map(|dim| picks[dim? as usize].clone());
            match (part, rows) {
                (Part::Array(series), Some(rows)) => series.pick(&rows).into(),
                (Part::Matrix(matrix, form), rows) => {
                    let all = matrix.shape().map(|len| Picks::Range(0..len));
                    let [all_rows, all_cols] = all;
                    Part::Matrix(
                        matrix.pick([rows.unwrap_or(all_rows), cols.unwrap_or(all_cols)]),
                        *form,
                    )
                }
                (other, _) => other.clone(),
            }
        });
        match &picks[Dim::Obs as usize] {
            Some(cells) if !cells.is_all_of(self.len(Dim::Obs)) => {
                let joined = self.joined.as_ref().map(|joined| joined.without_keys().into());
                Self { joined, ..Self::assemble(root, self.inputs.clone()) }
            }
            _ => self.with_root(root),
        }
    }

    /// This dataset without some parts, each given by its address with slashes, such as `uns/log`.
    /// One that isn't there is an error if `must_exist`.
    pub fn without(&self, parts: &[impl AsRef<str>], must_exist: bool) -> Result<Self> {
        let (mut root, all) = (Group::clone(&self.root), self.root.walk());
        for text in parts.iter().map(|text| text.as_ref().trim_matches('/')) {
            let Some((address, _)) = all.iter().find(|(address, _)| address.join("/") == text)
            else {
                match must_exist {
                    true => {
                        return Err(Error::Name(format!(
                            "{}there is no {text} to leave out",
                            self.prefix()
                        )));
                    }
                    false => continue,
                }
            };
            let (parent, name) = (&address[..address.len() - 1], &address[address.len() - 1]);
            let is_axis = Dim::ALL.iter().any(|dim| dim.frame() == address);
            match root.group_mut(parent) {
                Some(frame) if frame.is_frame() && name == INDEX => {
                    return Err(Error::Invalid(format!(
                        "{text} is an index, and can't be left out"
                    )));
                }
                Some(group) if is_axis => {
                    let frame = group.group_mut(&[name]);
                    frame
                        .into_iter()
                        .for_each(|frame| frame.members.retain(|name, _| name == INDEX));
                }
                Some(group) => _ = group.members.shift_remove(name),
                None => {}
            }
        }
        Ok(self.with_root(root))
    }

    /// The same cells with `raw`'s matrix and genes, and nothing that lies along the other genes.
    pub fn raw(&self) -> Option<Self> {
        let (mut root, raw) = (Group::clone(&self.root), self.root.get(&["raw"])?.group()?);
        root.members.retain(|name, _| {
            name != "raw" && !axes(std::slice::from_ref(name)).contains(&Some(Dim::Var))
        });
        root.members.extend(raw.members.clone());
        Some(self.with_root(root))
    }

    /// This dataset with a layer in the place of `X`. Unless a layer has the name, `raw` gives
    /// [`Dataset::raw`].
    pub fn using_layer(&self, name: &str) -> Result<Self> {
        let layer = match (self.get(&["layers", name]), name) {
            (Err(error), "raw") => return self.raw().ok_or(error),
            (layer, _) => layer?.clone(),
        };
        let mut root = Group::clone(&self.root).with("X", layer);
        root.group_mut(&["layers"]).map(|layers| layers.members.shift_remove(name));
        Ok(self.with_root(root))
    }
}

/// A part's rows and columns in their places along longer axes. The rest is missing.
pub(super) fn spread(
    part: &Part,
    address: &Address,
    placements: [Option<&Placement>; 2],
) -> Result<Part> {
    Ok(match (part, placements) {
        (Part::Array(series), [Some(rows), _])
            if rows.targets.len() < rows.len && !rules::is_measured(address) =>
        {
            let ty = series.ty().with_gaps(series.shape().len());
            series.conform(&ty, &address.join("/"))?.spread(rows).into()
        }
        (Part::Array(series), [Some(rows), _]) => series.spread(rows).into(),
        (Part::Matrix(matrix, form), _) => {
            let moves = [Axis::Row, Axis::Col].into_iter().zip(placements);
            let spread = moves.fold(matrix.clone(), |matrix, (axis, placement)| match placement {
                Some(placement) => matrix.spread(axis, placement),
                None => matrix,
            });
            Part::Matrix(spread, *form)
        }
        (Part::Group(group), _) => {
            let member = |(name, part): (&String, _)| {
                Ok((name.clone(), spread(part, &below(address, name), placements)?))
            };
            let members = group.members.iter().map(member).collect::<Result<_>>()?;
            Group { style: group.style.clone(), members }.into()
        }
        (other, _) => other.clone(),
    })
}
