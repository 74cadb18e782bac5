//! Finding each sample's genes in the list of them all.

use indexmap::IndexSet;

use super::guards::GO_AHEAD;
use super::{Input, Join, Words};
use crate::dataset::rules::index_of;
use crate::dataset::{Dim, Group, Part, Series};
use crate::matrix::{Picks, Placement};
use crate::{Column, Error, Job, Progress, Result};

/// A sample must share at least one in this many of its genes with the earlier ones, or of theirs.
const LEAST_OVERLAP: usize = 10;

/// The genes of a join.
pub(super) struct Genes {
    pub index: Series,
    /// Samples have different names for some gene, as they can if they are joined on a column.
    pub is_disputed: bool,
}

pub(super) struct Aligner<'a> {
    pub on: Option<&'a str>,
    pub join: Join,
    pub force: bool,
    pub words: Words,
    pub job: &'a Job,
}

impl Aligner<'_> {
    /// Tells each input which of its genes stay, and where they go. `None` if the result lacks the
    /// axis.
    pub fn align(&self, inputs: &mut [Input], dim: Dim) -> Result<Option<Genes>> {
        let mut inputs: Vec<_> = inputs
            .iter_mut()
            .filter(|input| input.data.root().get(dim.frame()).is_some())
            .collect();
        if inputs.is_empty() {
            return Ok(None);
        }
        let ids = self.ids(&mut inputs, dim)?;
        let (mut targets, mut len) = self.unite(&inputs, &ids, dim)?;
        if self.join == Join::Inner {
            let (fewest, kept) =
                (targets.iter().map(Picks::len).min().unwrap_or(0), intersect(&mut targets, len));
            len = targets[0].len();
            if !self.force && len * LEAST_OVERLAP < fewest {
                let noun = self.words.aligned;
                return Err(Error::Invalid(format!(
                    "only {len} {noun}s are in every sample. Use an outer join, or {GO_AHEAD}"
                )));
            }
            inputs.iter_mut().zip(kept).for_each(|(input, kept)| input.kept[dim as usize] = kept);
        }
        for (input, targets) in inputs.iter_mut().zip(targets) {
            input.placements[dim as usize] = Some(Placement { targets, len });
        }
        self.name(&inputs, dim, len).map(Some)
    }

    /// The column that tells each input's genes apart. Names stand in for one that only others
    /// have.
    fn ids(&self, inputs: &mut [&mut Input], dim: Dim) -> Result<Vec<Series>> {
        let column = |input: &Input, name: &str| {
            input.data.root().get(dim.frame())?.group()?.members.get(name)?.series().cloned()
        };
        let on = self.on.filter(|on| inputs.iter().any(|input| column(input, on).is_some()));
        if let (Some(name), None, Dim::Var) = (self.on, on, dim) {
            return Err(Error::Name(format!(
                "no sample has a column {name:?} in {}",
                self.words.frames[1]
            )));
        }
        let mut all = Vec::new();
        for input in inputs {
            let ids = on.and_then(|on| column(input, on)).unwrap_or_else(|| index(input, dim));
            if let Some(on) = on.filter(|on| column(input, on).is_none()) {
                let mut root = Group::clone(input.data.root());
                root.group_mut(dim.frame())
                    .map(|frame| frame.members.insert(on.into(), ids.clone().into()));
                input.data = input.data.with_root(root);
            }
            all.push(ids);
        }
        Ok(all)
    }

    /// The place of each gene of each input among all, in the order that they appear, and their
    /// number.
    fn unite(
        &self,
        inputs: &[&mut Input],
        ids: &[Series],
        dim: Dim,
    ) -> Result<(Vec<Picks>, usize)> {
        // Genes that lack an id are not one gene, so each goes by its name.
        let read = |input: &Input, ids: &Series| -> Result<Vec<String>> {
            let mut ids = ids.names().to_vec()?;
            if ids.iter().any(String::is_empty) {
                let names = ids.iter_mut().zip(index(input, dim).names().to_vec()?);
                names.filter(|(id, _)| id.is_empty()).for_each(|(id, name)| *id = name);
            }
            Ok(ids)
        };
        let (first, noun) = (read(inputs[0], &ids[0])?, self.words.aligned);
        let (mut all, mut targets) = (IndexSet::new(), vec![Picks::Range(0..first.len())]);
        let first_ids = ids[0].load()?;
        let has_every_id = first_ids.names().to_vec()? == first;
        for (done, (input, ids)) in (1..).zip(inputs.iter().zip(ids).skip(1)) {
            self.job.report(Progress { stage: "aligning", done, total: inputs.len() as u64 })?;
            let is_copy = has_every_id && ids.equals(&first_ids)?;
            let names = (!is_copy).then(|| read(input, ids)).transpose()?;
            // The same list needs no names to be aligned, so there they may repeat.
            let Some(names) = names.filter(|names| *names != first) else {
                targets.push(targets[0].clone());
                continue;
            };
            if all.is_empty() {
                self.place(&mut all, first.clone(), inputs[0])?;
            }
            let (known, example) = (all.len(), names.first().cloned());
            let places = self.place(&mut all, names, input)?;
            let shared = places.len() - (all.len() - known);
            if !self.force && shared * LEAST_OVERLAP < known.min(places.len()) {
                return Err(Error::Invalid(format!(
                    "only {shared} of the {} {noun}s of {} are in the samples before it: it has \
                     names such as {:?}, and {} such as {:?}. Join on a column of {} with on= or \
                     --on, or {GO_AHEAD}",
                    places.len(),
                    input.name,
                    example.unwrap_or_default(),
                    inputs[0].name,
                    all[0],
                    self.words.frames[1]
                )));
            }
            targets.push(Picks::list(places));
        }
        Ok((targets, all.len().max(first.len())))
    }

    fn place(
        &self,
        all: &mut IndexSet<String>,
        names: Vec<String>,
        input: &Input,
    ) -> Result<Vec<u32>> {
        let mut is_taken = vec![false; all.len() + names.len()];
        let place = |name| match all.insert_full(name) {
            (place, _) if std::mem::replace(&mut is_taken[place], true) => {
                Err(Error::Invalid(format!(
                    "{}: {:?} is ambiguous: several {}s have that name. Join on a column of {} \
                     that tells them apart, with on= or --on. If it has none, first make the names \
                     unique, as AnnData's var_names_make_unique does",
                    input.name, all[place], self.words.aligned, self.words.frames[1]
                )))
            }
            (place, _) => Ok(place as u32),
        };
        names.into_iter().map(place).collect()
    }

    /// Each gene has the name that the first sample to have it gives it.
    fn name(&self, inputs: &[&mut Input], dim: Dim, len: usize) -> Result<Genes> {
        let kept_index = |input: &Input| match &input.kept[dim as usize] {
            Some(kept) => index(input, dim).pick(kept),
            None => index(input, dim),
        };
        let (mut names, mut named, mut is_disputed) = (vec![None; len], 0, false);
        for input in inputs {
            let Some(Placement { targets, .. }) = &input.placements[dim as usize] else { continue };
            if self.on.is_none() && targets.runs(0..targets.len()).all(|run| run.end <= named) {
                continue;
            }
            for (target, name) in targets.positions().zip(kept_index(input).names().to_vec()?) {
                named += usize::from(names[target].is_none());
                is_disputed |= *names[target].get_or_insert_with(|| name.clone()) != name;
            }
        }
        let first = kept_index(inputs[0]);
        let index = if first.rows() == len {
            first
        } else {
            Column::from_strings(names.iter().flatten()).into()
        };
        Ok(Genes { index, is_disputed })
    }
}

fn index(input: &Input, dim: Dim) -> Series {
    let frame: Option<&Part> = input.data.root().get(dim.frame());
    frame.and_then(index_of).cloned().unwrap_or_else(|| Column::from_strings([""; 0]).into())
}

/// Keeps the targets that every input has, renumbered. Returns which genes of each input those
/// are, unless they are all.
fn intersect(targets: &mut [Picks], len: usize) -> Vec<Option<Picks>> {
    let mut counts = vec![0; len];
    targets.iter().flat_map(|picks| picks.positions()).for_each(|target| counts[target] += 1);
    let (mut shared, inputs) = (0, targets.len());
    let renumber = |&count: &usize| {
        shared += u32::from(count == inputs);
        (count == inputs).then(|| shared - 1)
    };
    let places: Vec<_> = counts.iter().map(renumber).collect();
    let narrow = |picks: &mut Picks| {
        let old = picks.positions().zip(0..);
        let (kept, new): (Vec<u32>, _) =
            old.filter_map(|(target, own)| Some((own, places[target]?))).unzip();
        let is_all = kept.len() == picks.len();
        *picks = Picks::list(new);
        (!is_all).then(|| Picks::list(kept))
    };
    targets.iter_mut().map(narrow).collect()
}
