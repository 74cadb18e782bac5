//! Changes that leave the cells and the genes as they are.

use super::StoredDataset;
use super::catalog::Role;
use crate::dataset::rules::{self, index_of};
use crate::dataset::{Dim, Group, INDEX, Part, Series};
use crate::{Error, Job, Result};

/// What an update can add to.
const OPEN: [&str; 8] = ["obs", "var", "obsm", "varm", "obsp", "varp", "layers", "uns"];

impl StoredDataset {
    /// Commits new annotations, and moves to that version. `X` is not rewritten.
    ///
    /// `changes` is laid out as an AnnData. Each member of its `obs`, `var`, `obsm`, `varm`,
    /// `obsp`, `varp`, `layers` or `uns` is added, or replaces the one of that name. A frame's
    /// index must be the dataset's. `remove` lists parts to take away first, as for
    /// [`without`](crate::dataset::Dataset::without).
    ///
    /// What is for the [RNA](crate::dataset::Dataset::rna) alone has NaN, zero or false for the
    /// other features.
    pub fn update(&mut self, changes: &Group, remove: &[impl AsRef<str>], job: &Job) -> Result<()> {
        let (cells, genes) = (self.shape()[0], self.var_names());
        self.revise("update", job, |head, draft, job| {
            if cells != head.shape()[0] || !genes.equals(&head.var_names())? {
                return Err(head
                    .snapshot
                    .conflict("its cells or genes have changed since it was opened"));
            }
            let (rest, changed) = (head.without(remove, true)?, head.checked(changes)?);
            let catalog = &mut draft.catalog;
            catalog.entries.retain(|address, _| rest.root().get(address).is_some());
            if rest.root().get(&["raw"]).is_none() {
                catalog.genes[1] = Default::default();
            }
            if let Some(joined) = &mut catalog.joined
                && let label = ["obs", &joined.label]
                && (changed.get(&label).is_some() || rest.root().get(&label).is_none())
            {
                joined.keys = None;
            }

            let (parts, indexed) = (changed.walk(), catalog.indexed());
            if parts.iter().any(|(address, _)| address.len() > 1) {
                draft.write(Role::Whole, 0..cells, job, |pieces| {
                    for (address, part) in &parts {
                        match address.len() {
                            1 if pieces.catalog.entries.contains_key(address) => continue,
                            2 => pieces.catalog.clear(address),
                            _ => {}
                        }
                        pieces.put(address, part, 0)?;
                    }
                    Ok(())
                })?;
            } else if remove.is_empty() {
                return Ok(false);
            }
            let stale: Vec<_> =
                indexed.into_iter().filter(|address| changed.get(address).is_some()).collect();
            draft.write_index(&stale, 0..cells, job).map(|()| true)
        })
    }

    /// The changes, if they fit this dataset, without the indexes of `obs` and `var`.
    fn checked(&self, changes: &Group) -> Result<Group> {
        let mut changes = self.over_all_features(changes)?;
        if let Some(name) = changes.members.keys().find(|name| !OPEN.contains(&name.as_str())) {
            return Err(Error::Invalid(format!(
                "{name} can't be updated, but these can: {}",
                OPEN.join(", ")
            )));
        }
        for dim in [Dim::Obs, Dim::Var] {
            let index = changes.get(dim.frame()).and_then(index_of).map(Series::names);
            if let Some(index) = index
                && !index.equals(&self.names_along(dim))?
            {
                let (frame, noun) = (dim.frame()[0], dim.noun());
                return Err(Error::Invalid(format!(
                    "{}the index of the new {frame} is not the {noun}s' names, in their order",
                    self.prefix()
                )));
            }
        }
        rules::enforce(&mut changes, &[], &self.names)?;
        if let Some((address, Part::Unsupported(why))) =
            changes.walk().into_iter().find(|(_, part)| matches!(part, Part::Unsupported(_)))
        {
            return Err(Error::Invalid(format!(
                "{}{} can't be stored: {why}",
                self.prefix(),
                address.join("/")
            )));
        }
        for frame in ["obs", "var"] {
            changes.group_mut(&[frame]).map(|frame| frame.members.shift_remove(INDEX));
        }
        Ok(changes)
    }

    /// Adds a second copy of `X`, of a layer or of `raw`, that is stored by gene.
    /// Reads of a few genes then use it by themselves, and appends keep it whole.
    pub fn build_gene_index(&mut self, layer: Option<&str>, job: &Job) -> Result<()> {
        let address = match layer {
            None => vec!["X"],
            Some("raw") if self.get(&["layers", "raw"]).is_err() => vec!["raw", "X"],
            Some(layer) => vec!["layers", layer],
        };
        self.revise("index", job, |head, draft, job| {
            head.matrix(&address)?;
            let address: Vec<String> = address.iter().map(|&name| name.into()).collect();
            if head.catalog.indexed().contains(&address) {
                return Ok(false);
            }
            draft.write_index(&[address], 0..head.catalog.cells, job).map(|()| true)
        })
    }

    /// Rewrites all fragments as one, and any gene indexes as another. That is a new version.
    pub fn consolidate(&mut self, job: &Job) -> Result<()> {
        self.revise("consolidate", job, |head, draft, job| {
            let (indexed, fragments) = (head.catalog.indexed(), head.fragments().len());
            if fragments <= 1 + usize::from(!indexed.is_empty())
                && !head.files.has_unused_pieces(&head.catalog)?
            {
                return Ok(false);
            }
            draft.write_whole(head, job)?;
            draft.write_index(&indexed, 0..head.catalog.cells, job).map(|()| true)
        })
    }
}
