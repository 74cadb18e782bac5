//! Stacking along the major axis: the vectors of each part in turn.

use std::sync::Arc;

use crate::Result;
use crate::matrix::SharedSource;
use crate::matrix::batch::Slots;
use crate::matrix::source::{Info, Run, Source, count_vectors};
use crate::matrix::subset::Subset;
use crate::runtime::side_by_side;

/// There must be at least one part, and all must have the same `minor` and `dtype`.
pub fn chain(mut parts: Vec<SharedSource>) -> SharedSource {
    if parts.len() == 1 {
        return parts.remove(0);
    }
    let (mut info, mut starts) = (Info { major: 0, ..parts[0].info() }, vec![0]);
    for part in parts.iter().map(|part| part.info()) {
        info.major += part.major;
        info.exact &= part.exact;
        info.seeks &= part.seeks;
        info.is_remote |= part.is_remote;
        info.grain = info.grain.max(part.grain);
        info.vector_cost = info.vector_cost.max(part.vector_cost);
        starts.push(info.major);
    }
    Arc::new(Chain { parts, starts, info })
}

struct Chain {
    parts: Vec<SharedSource>,
    /// The first vector of each part, and then the number of vectors.
    starts: Vec<usize>,
    info: Info,
}

impl Chain {
    /// Splits `runs` into the requests to make of the parts, in order.
    fn requests(&self, runs: &[Run]) -> Vec<(&dyn Source, Vec<Run>)> {
        let mut requests: Vec<(usize, Vec<Run>)> = Vec::new();
        for mut run in runs.iter().cloned() {
            while !run.is_empty() {
                let part = self.starts.partition_point(|&start| start <= run.start) - 1;
                let (first, end) = (self.starts[part], run.end.min(self.starts[part + 1]));
                let local = run.start - first..end - first;
                match requests.last_mut() {
                    Some((last, runs)) if *last == part => runs.push(local),
                    _ => requests.push((part, vec![local])),
                }
                run.start = end;
            }
        }
        requests.into_iter().map(|(part, runs)| (&*self.parts[part], runs)).collect()
    }

    /// The sum of what `ask` gives for the parts. Each remote one is asked once, beside the others.
    fn total(
        &self,
        runs: &[Run],
        ask: impl Fn(&dyn Source, &[Run]) -> Result<u64> + Sync,
    ) -> Result<u64> {
        if !self.info.is_remote {
            return self.requests(runs).iter().map(|(part, runs)| ask(*part, runs)).sum();
        }
        let mut sorted = runs.to_vec();
        sorted.sort_unstable_by_key(|run| run.start);
        Ok(side_by_side(self.requests(&sorted), |(part, runs)| ask(part, &runs))?.iter().sum())
    }

    fn read_with(
        &self,
        runs: &[Run],
        mut out: Slots,
        read: impl Fn(&dyn Source, &[Run], Slots) -> Result<usize>,
    ) -> Result<usize> {
        let (mut vectors, mut entries) = (0..0, 0);
        for (part, runs) in self.requests(runs) {
            vectors = vectors.end..vectors.end + count_vectors(&runs);
            entries += read(part, &runs, out.part(vectors.clone(), entries))?;
        }
        Ok(entries)
    }
}

impl Source for Chain {
    fn info(&self) -> Info {
        self.info
    }

    fn capacity(&self, runs: &[Run]) -> Result<u64> {
        self.total(runs, |part, runs| part.capacity(runs))
    }

    fn will_read(&self, runs: &[Run], subset: Option<&Subset>) -> Result<()> {
        self.total(runs, |part, runs| part.will_read(runs, subset).map(|()| 0)).map(drop)
    }

    fn read(&self, runs: &[Run], out: Slots) -> Result<usize> {
        self.read_with(runs, out, |part, runs, out| part.read(runs, out))
    }

    fn subset_capacity(&self, runs: &[Run], subset: &Subset) -> Result<u64> {
        self.total(runs, |part, runs| part.subset_capacity(runs, subset))
    }

    fn read_subset(&self, runs: &[Run], subset: &Subset, out: Slots) -> Result<usize> {
        self.read_with(runs, out, |part, runs, out| part.read_subset(runs, subset, out))
    }
}
