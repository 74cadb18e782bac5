//! The sum of parts that each cover a stretch of the vectors, and may overlap.

use std::sync::Arc;

use crate::dtype::with_dtype;
use crate::matrix::SharedSource;
use crate::matrix::batch::{Batch, Slots};
use crate::matrix::foreign::Zeros;
use crate::matrix::sort::Sorter;
use crate::matrix::source::{GRAIN, Info, Run, Source};
use crate::{DType, Result, Value};

/// Each part comes with the number of its first vector. It must lie within `dims`, and be of
/// `dtype`.
pub fn overlay(
    dims: [usize; 2],
    dtype: DType,
    zeros: Zeros,
    parts: Vec<(usize, SharedSource)>,
) -> SharedSource {
    let place = |(first, source): (usize, SharedSource)| Part {
        vectors: first..first + source.info().major,
        reach: 0,
        source,
    };
    let mut parts: Vec<_> = parts.into_iter().map(place).collect();
    parts.sort_by_key(|part| part.vectors.start);
    parts.iter_mut().fold(0, |reach, part| {
        part.reach = part.vectors.end.max(reach);
        part.reach
    });
    // Each part that covers a batch is read for it, and must have enough there to be worth that.
    let visits =
        parts.iter().map(|part| part.vectors.len() as u64 * part.source.info().vector_cost);
    let vector_cost = visits.sum::<u64>().div_ceil(dims[0].max(1) as u64).max(1);
    let grain = (vector_cost << 11).clamp(GRAIN, 1 << 22);
    Arc::new(Overlay { parts, zeros, info: Info { grain, vector_cost, ..Info::new(dims, dtype) } })
}

struct Overlay {
    /// By their first vectors.
    parts: Vec<Part>,
    zeros: Zeros,
    info: Info,
}

struct Part {
    vectors: Run,
    /// Where the last vector of this or any earlier part ends.
    reach: usize,
    source: SharedSource,
}

/// What a part has of a run.
struct Share<'a> {
    source: &'a dyn Source,
    /// As the part numbers them.
    own: [Run; 1],
    /// Counted from the start of the run.
    within: Run,
}

impl Overlay {
    fn shares(&self, run: &Run) -> impl Iterator<Item = Share<'_>> {
        let rest = &self.parts[self.parts.partition_point(|part| part.reach <= run.start)..];
        rest.iter().take_while(|part| part.vectors.start < run.end).filter_map(|part| {
            let (start, end) = (part.vectors.start.max(run.start), part.vectors.end.min(run.end));
            let from = |origin: usize| start - origin..end - origin;
            (start < end).then(|| Share {
                source: &*part.source,
                own: [from(part.vectors.start)],
                within: from(run.start),
            })
        })
    }

    fn read_run<T: Value>(&self, run: &Run, mut out: Slots) -> Result<usize> {
        let shares: Vec<_> = self.shares(run).collect();
        out.lens.fill(0);
        if let [only] = &shares[..] {
            return only.source.read(&only.own, out.part(only.within.clone(), 0));
        }
        let vectors = shares.iter().map(|share| share.within.len()).sum();
        let capacity = self.capacity(std::slice::from_ref(run))? as usize;
        let mut batch = Batch::with_capacity(vectors, capacity, T::DTYPE)?;
        for Share { source, own, within } in &shares {
            batch.append(within.len(), |slots| source.read(own, slots))?;
        }

        let targets = || shares.iter().flat_map(|share| share.within.clone());
        let lens = std::mem::take(&mut out.lens);
        targets().zip(batch.lens()).for_each(|(target, len)| lens[target] += len);
        let starts = lens.iter().scan(0, |end, &len| {
            *end += len as usize;
            Some(*end - len as usize)
        });
        let mut next: Vec<_> = starts.collect();
        let (indices, values) = out.entries(0, batch.entries())?;
        let values: &mut [T] = bytemuck::cast_slice_mut(values);
        for (target, (own_indices, own_values)) in targets().zip(batch.iter::<T>()) {
            let place = next[target]..next[target] + own_indices.len();
            next[target] = place.end;
            indices[place.clone()].copy_from_slice(own_indices);
            values[place].copy_from_slice(own_values);
        }
        Sorter::new(self.info.minor).tidy(lens, indices, values, self.zeros)
    }
}

impl Source for Overlay {
    fn info(&self) -> Info {
        self.info
    }

    fn capacity(&self, runs: &[Run]) -> Result<u64> {
        let shares = runs.iter().flat_map(|run| self.shares(run));
        shares.map(|share| share.source.capacity(&share.own)).sum()
    }

    fn read(&self, runs: &[Run], out: Slots) -> Result<usize> {
        out.fill_by_run(runs, |run, out| with_dtype!(out.dtype, T => self.read_run::<T>(run, out)))
    }
}
