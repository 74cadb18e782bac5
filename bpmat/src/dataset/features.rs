//! What `var` tells of each feature, under the names that 10x, scanpy and CELLxGENE give it.

use super::{Dataset, Dim, Group, INDEX, Part, Series, axes, spread};
use crate::matrix::{Picks, Placement};
use crate::{Column, Error, Kind, Names, Result, Selection};

pub(crate) const SYMBOLS: &str = "gene_symbols";
pub(crate) const TYPES: &str = "feature_types";
pub(crate) const RNA: &str = "Gene Expression";

/// The column `name` of `var`, as text. Where joined samples disagreed on it, and so each has its
/// own, a gene has the first value that any gave.
pub(crate) fn symbols(root: &Group, name: &str) -> Option<Series> {
    let is_one = |own: &str| {
        own.strip_prefix(name).is_some_and(|key| key.is_empty() || key.starts_with('-'))
    };
    let columns = root.get(&["var"])?.group()?.members.iter().filter(|(own, _)| is_one(own));
    let columns = Vec::from_iter(columns.filter_map(|(_, part)| Some(part.series()?.decoded())));
    let shape = columns.first()?.shape().into();
    Some(Series::deferred(Kind::Text.into(), shape, move || {
        let mut found = columns[0].names().to_vec()?;
        for column in &columns[1..] {
            if found.iter().any(String::is_empty) {
                let pairs = found.iter_mut().zip(column.names().to_vec()?);
                pairs.filter(|(own, _)| own.is_empty()).for_each(|(own, other)| *own = other);
            }
        }
        Ok(Column::from_strings(found).into())
    }))
}

pub(super) fn any_symbols(root: &Group) -> Option<Names> {
    let names =
        [SYMBOLS, "gene_symbol", "feature_name", "gene_name", "gene_names", "symbol", "Gene"];
    Some(names.into_iter().find_map(|name| symbols(root, name))?.names())
}

impl Dataset {
    /// A view without antibodies, guides, peaks and other features that `var`'s `feature_types`
    /// says are not RNA. Features that are all of one type all stay.
    pub fn rna(&self) -> Result<Self> {
        self.select(.., Selection::from_iter(self.rna_positions()?))
    }

    /// The positions of the features of [`Dataset::rna`].
    pub fn rna_positions(&self) -> Result<Vec<usize>> {
        let types = self
            .var_column(TYPES)
            .map(|types| types.names().to_vec())
            .transpose()?
            .unwrap_or_default();
        if types.iter().all(|kind| *kind == types[0]) {
            return Ok((0..self.shape()[1]).collect());
        }
        // A sample that didn't say is taken to have had only genes.
        let rna: Vec<_> = (0..types.len()).filter(|&i| ["", RNA].contains(&&*types[i])).collect();
        match rna.is_empty() {
            true => Err(Error::Invalid(format!(
                "{}no feature's type is {RNA:?}: select those to use",
                self.prefix()
            ))),
            false => Ok(rna),
        }
    }

    /// `changes`, with whatever is for the RNA alone spread over all the features.
    pub(super) fn over_all_features(&self, changes: &Group) -> Result<Group> {
        let (rna, len) = (self.rna_positions().unwrap_or_default(), self.shape()[1]);
        let mut changes = changes.clone();
        if [0, len].contains(&rna.len()) {
            return Ok(changes);
        }
        let placement =
            Placement { targets: Picks::list(rna.iter().map(|&i| i as u32).collect()), len };
        for (top, group) in &mut changes.members {
            let Part::Group(group) = group else { continue };
            for (name, part) in &mut group.members {
                let (address, shape) = ([top.clone(), name.clone()], part.shape());
                let is_rna = |i: usize| {
                    axes(&address)[i] == Some(Dim::Var) && shape.get(i) == Some(&rna.len())
                };
                *part = match &*part {
                    Part::Array(index) if address == ["var", INDEX] => {
                        match index.names().equals(&self.rna()?.var_names())? {
                            true => self.get(&["var", INDEX])?.clone(),
                            false => continue,
                        }
                    }
                    Part::Array(series) if is_rna(0) => series.spread(&placement).into(),
                    other => {
                        spread(other, &address, [0, 1].map(|i| is_rna(i).then_some(&placement)))?
                    }
                };
            }
        }
        Ok(changes)
    }

    /// The symbols of the genes, if `var` has them beside their names.
    pub(crate) fn gene_symbols(&self) -> Option<Names> {
        any_symbols(&self.root)
    }

    /// The column of `obs` that has each cell's sample, if a join made one.
    pub(crate) fn label_column(&self) -> Option<&Series> {
        self.root.get(&["obs", &self.joined.as_ref()?.label])?.series()
    }

    fn var_column(&self, name: &str) -> Option<&Series> {
        self.root.get(&["var", name]).and_then(Part::series)
    }
}
