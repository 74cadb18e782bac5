//! Some positions of each vector, in any order and perhaps repeated.

use std::sync::Arc;

use crate::dtype::with_dtype;
use crate::matrix::SharedSource;
use crate::matrix::batch::{Batch, Slots};
use crate::matrix::selection::Picks;
use crate::matrix::sort::{Sorter, is_canonical};
use crate::matrix::source::{Info, Run, Source, count_vectors};
use crate::matrix::subset::Subset;
use crate::{Result, Value};

pub(super) fn select(inner: SharedSource, picks: Picks) -> Result<SharedSource> {
    if picks.is_all_of(inner.info().minor) {
        return Ok(inner);
    }
    let list = match &picks {
        Picks::List(list) if !is_canonical(list, usize::MAX) => list,
        _ => return Ok(Arc::new(Filter { inner, subset: Subset::new(picks) })),
    };
    let mut targets: Vec<u32> = (0..list.len() as u32).collect();
    targets.sort_by_key(|&target| list[target as usize]);
    let (mut members, mut starts, mut most_repeats) = (Vec::new(), vec![0], 0);
    for repeats in targets.chunk_by(|&a, &b| list[a as usize] == list[b as usize]) {
        members.push(list[repeats[0] as usize]);
        starts.push(starts[starts.len() - 1] + repeats.len() as u32);
        most_repeats = most_repeats.max(repeats.len() as u64);
    }
    let inner = select(inner, Picks::list(members))?;
    Ok(Arc::new(Shuffle { inner, targets, starts, most_repeats }))
}

/// Positions in increasing order.
struct Filter {
    inner: SharedSource,
    subset: Subset,
}

impl Source for Filter {
    fn info(&self) -> Info {
        Info { minor: self.subset.len(), exact: false, seeks: false, ..self.inner.info() }
    }

    fn capacity(&self, runs: &[Run]) -> Result<u64> {
        self.inner.subset_capacity(runs, &self.subset)
    }

    fn will_read(&self, runs: &[Run], _: Option<&Subset>) -> Result<()> {
        self.inner.will_read(runs, Some(&self.subset))
    }

    fn read(&self, runs: &[Run], out: Slots) -> Result<usize> {
        self.inner.read_subset(runs, &self.subset, out)
    }
}

/// Sends each position `i` to all of `targets[starts[i]..starts[i + 1]]`.
struct Shuffle {
    inner: SharedSource,
    targets: Vec<u32>,
    starts: Vec<u32>,
    most_repeats: u64,
}

impl Shuffle {
    fn shuffle<T: Value>(&self, batch: &Batch, mut out: Slots) -> Result<usize> {
        let (mut sorter, mut entries) = (Sorter::<T>::new(self.targets.len()), 0);
        let targets_of = |index: u32| {
            &self.targets
                [self.starts[index as usize] as usize..self.starts[index as usize + 1] as usize]
        };
        for (vector, (indices, values)) in batch.iter::<T>().enumerate() {
            let len = match self.most_repeats {
                1 => indices.len(),
                _ => indices.iter().map(|&index| targets_of(index).len()).sum(),
            };
            let (new_indices, new_values) = out.entries(entries, len)?;
            let new_values: &mut [T] = bytemuck::cast_slice_mut(new_values);
            let mut at = 0;
            for (&index, &value) in indices.iter().zip(values) {
                for &target in targets_of(index) {
                    (new_indices[at], new_values[at]) = (target, value);
                    at += 1;
                }
            }
            sorter.sort(new_indices, new_values)?;
            out.lens[vector] = len as u32;
            entries += len;
        }
        Ok(entries)
    }
}

impl Source for Shuffle {
    fn info(&self) -> Info {
        let inner = self.inner.info();
        let exact = inner.exact && self.most_repeats == 1;
        Info { minor: self.targets.len(), exact, seeks: false, ..inner }
    }

    fn capacity(&self, runs: &[Run]) -> Result<u64> {
        let inner = self.inner.capacity(runs)?;
        let dense = (count_vectors(runs) as u64).saturating_mul(self.targets.len() as u64);
        Ok(inner.saturating_mul(self.most_repeats).min(dense).max(inner))
    }

    fn will_read(&self, runs: &[Run], _: Option<&Subset>) -> Result<()> {
        self.inner.will_read(runs, None)
    }

    fn read(&self, runs: &[Run], out: Slots) -> Result<usize> {
        let (vectors, capacity) = (out.lens.len(), self.inner.capacity(runs)? as usize);
        let mut batch = Batch::with_capacity(vectors, capacity, out.dtype)?;
        batch.append(vectors, |slots| self.inner.read(runs, slots))?;
        with_dtype!(out.dtype, T => self.shuffle::<T>(&batch, out))
    }
}
