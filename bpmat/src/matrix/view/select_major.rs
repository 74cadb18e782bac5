//! Some of a source's vectors.

use std::sync::Arc;

use crate::Result;
use crate::matrix::batch::Slots;
use crate::matrix::selection::Picks;
use crate::matrix::source::{Info, Run, Source};
use crate::matrix::subset::Subset;
use crate::matrix::{SharedSource, plan};

pub(super) fn select(inner: SharedSource, picks: Picks) -> SharedSource {
    match picks.is_all_of(inner.info().major) {
        true => inner,
        false => Arc::new(SelectMajor { inner, picks }),
    }
}

struct SelectMajor {
    inner: SharedSource,
    picks: Picks,
}

impl SelectMajor {
    fn translate(&self, runs: &[Run]) -> Vec<Run> {
        runs.iter().flat_map(|run| self.picks.runs(run.clone())).collect()
    }

    /// Measures `runs` in steps, so that a long list of positions is not copied several times over.
    fn measure(&self, runs: &[Run], measure: impl Fn(&[Run]) -> Result<u64>) -> Result<u64> {
        const STEP: usize = 1 << 12;
        if matches!(self.picks, Picks::Range(_)) {
            return measure(&self.translate(runs));
        }
        let steps = runs.iter().flat_map(|run| plan::steps(run.clone(), STEP));
        steps.map(|step| measure(&self.translate(&[step]))).sum()
    }
}

impl Source for SelectMajor {
    fn info(&self) -> Info {
        /// Finding a vector, and its first and last blocks, is about this much work.
        const JUMP: u64 = 128;
        let inner = self.inner.info();
        let jump = if matches!(self.picks, Picks::List(_)) { JUMP } else { 0 };
        Info { major: self.picks.len(), vector_cost: inner.vector_cost + jump, ..inner }
    }

    fn capacity(&self, runs: &[Run]) -> Result<u64> {
        self.measure(runs, |runs| self.inner.capacity(runs))
    }

    fn subset_capacity(&self, runs: &[Run], subset: &Subset) -> Result<u64> {
        self.measure(runs, |runs| self.inner.subset_capacity(runs, subset))
    }

    fn will_read(&self, runs: &[Run], subset: Option<&Subset>) -> Result<()> {
        self.inner.will_read(&self.translate(runs), subset)
    }

    fn read(&self, runs: &[Run], out: Slots) -> Result<usize> {
        self.inner.read(&self.translate(runs), out)
    }

    fn read_subset(&self, runs: &[Run], subset: &Subset, out: Slots) -> Result<usize> {
        self.inner.read_subset(&self.translate(runs), subset, out)
    }
}
