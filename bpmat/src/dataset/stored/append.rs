//! Adding samples. Only their own cells are written, and what they change along the genes.

use super::StoredDataset;
use super::catalog::{Entry, Home, Role};
use super::draft::{Draft, Pieces};
use crate::dataset::join::{Plan, Words, stack_cells};
use crate::dataset::{Address, Dim, Group, JoinOptions, Part, Sample, Series, axes};
use crate::{DType, Job, Result};

impl StoredDataset {
    /// Joins `samples` to the newest version as [`concat`](crate::dataset::concat) would, commits
    /// that, and moves to it. A sample whose key is there already is refused.
    pub fn append(&mut self, samples: &[Sample], options: &JoinOptions, job: &Job) -> Result<()> {
        self.revise("append", job, |head, draft, job| {
            head.draft_append(draft, samples, options, job).map(|()| true)
        })
    }

    fn draft_append(
        &self,
        draft: &mut Draft,
        samples: &[Sample],
        options: &JoinOptions,
        job: &Job,
    ) -> Result<()> {
        let plan = Plan::new(
            Some((&self.data, &self.catalog.origin)),
            samples,
            options,
            Words::CELLS,
            job,
        )?;
        let (base, newcomers) = plan.inputs.split_at(1);
        let (old, added) = (plan.stack(base)?, plan.stack(newcomers)?);
        let first = self.catalog.cells;
        let cells =
            first..first + newcomers.iter().map(|input| input.data.shape()[0]).sum::<usize>();
        let trees = [(&old, first, &*base[0].name), (&added, cells.len(), &*newcomers[0].name)];
        let all = stack_cells(trees.into_iter())?;
        [&old, &added].into_iter().try_for_each(|tree| refuse_rounding(tree, &all, job))?;
        refuse_rounding(self.root(), &self.types_after_padding(&plan), job)?;
        // Where genes go, every list along them is rewritten. Where they only come, none need be.
        let loses_genes = base[0].kept.iter().any(Option::is_some);
        let merged = plan.merge(!loses_genes, job)?;

        let catalog = &mut draft.catalog;
        (catalog.cells, catalog.joined) = (cells.end, Some(plan.joined.clone()));
        for (dim, genes) in Dim::GENES.into_iter().zip(&mut catalog.genes) {
            genes.change(base[0].kept[dim as usize].as_ref(), plan.len(dim).unwrap_or(0));
        }

        draft.write(Role::Append, cells.clone(), job, |pieces| {
            for (address, part) in all.walk() {
                match (added.get(&address), old.get(&address), self.root().get(&address)) {
                    // The label, when the cells that are there get theirs.
                    (_, Some(_), None) => pieces.put(&address, part, 0)?,
                    (piece, ..) => {
                        pieces.retype(&address, part, first);
                        piece.map_or(Ok(()), |piece| pieces.add_piece(&address, piece))?;
                    }
                }
            }
            for (address, part) in merged.walk() {
                match self.root().get(&address) {
                    Some(own)
                        if !loses_genes && part.group().is_none() && own.equals(part, job)? => {}
                    _ => pieces.put(&address, part, 0)?,
                }
            }
            Ok(())
        })?;
        draft.write_index(&draft.catalog.indexed(), cells, job)
    }

    /// An empty array for each along the genes that new genes will leave gaps in, of its new type.
    fn types_after_padding(&self, plan: &Plan) -> Group {
        self.root().map(&[], &|address, part| match (part, axes(address)[0]) {
            (Part::Array(own), Some(dim @ (Dim::Var | Dim::RawVar)))
                if plan.len(dim) > Some(self.len(dim)) =>
            {
                Series::blank(own.ty().with_gaps(own.shape().len()), Vec::new()).into()
            }
            _ => Part::Null,
        })
    }
}

impl Pieces<'_> {
    /// Gives a part's entry the type and the shape that it now has, or makes one from `first_cell`
    /// on.
    fn retype(&mut self, address: &Address, part: &Part, first_cell: usize) {
        if crate::dataset::rules::is_repeated_index(address) {
            return;
        }
        let mut entry = Entry::of(part, Home { fragment: self.position, first_cell });
        match (&mut entry, self.catalog.entries.get(address)) {
            (Entry::Array { home, .. }, Some(Entry::Array { home: old, .. })) => *home = *old,
            (
                Entry::Matrix { home, ranking, index, .. },
                Some(Entry::Matrix { home: h, ranking: r, index: i, .. }),
            ) => {
                (*home, *ranking, *index) = (*h, *r, *i);
            }
            _ => {}
        }
        self.catalog.entries.insert(address.into(), entry);
    }
}

/// Pieces are cast as they are read, and a 64-bit integer is the one type that may not survive it.
/// That must be found out before the commit.
pub(super) fn refuse_rounding(tree: &Group, all: &Group, job: &Job) -> Result<()> {
    let may_round =
        |from: Option<DType>, to| from != to && matches!(from, Some(DType::I64 | DType::U64));
    for (address, part) in tree.walk() {
        match (part, all.get(&address)) {
            (Part::Array(own), Some(Part::Array(all)))
                if may_round(own.ty().kind.dtype(), all.ty().kind.dtype()) =>
            {
                let cast =
                    Series::fitted(Some(own), all.ty(), own.shape().into(), &address.join("/"))?;
                cast.categories()?;
                job.run("checking", cast.rows() as u64, cast.steps(1).map(Ok), |_, rows| {
                    cast.read_rows(rows.clone()).map(|_| rows.len() as u64)
                })?;
            }
            (Part::Matrix(own, _), Some(Part::Matrix(all, _)))
                if may_round(Some(own.dtype()), Some(all.dtype())) =>
            {
                own.cast(all.dtype()).verify(job)?;
            }
            _ => {}
        }
    }
    Ok(())
}
