//! Transposing a batch in memory: a counting sort by index.
//!
//! It goes a band of indices at a time, taking that band from every vector before the next, so that
//! the places being written to stay in the cache.

use super::batch::{Batch, Slots};
use crate::dtype::with_dtype;
use crate::runtime::{Scratch, prefetch};
use crate::{Result, Value};

/// The entries of a band that fits in a core's own cache.
const BAND: usize = 1 << 15;
/// Fewer entries than this are not worth a visit to a vector.
const MIN_VISIT: usize = 32;

impl Batch {
    /// Its `minor` positions as vectors.
    pub(super) fn transposed(&self, minor: usize) -> Result<Self> {
        let mut all = Self::with_capacity(minor, self.entries(), self.dtype())?;
        self.transpose(minor, |band, _| all.append(band.lens.len(), |out| Ok(band.copy_to(out))))?;
        Ok(all)
    }

    /// Has `visit` see the same a band at a time, with the number of its first vector.
    pub(super) fn for_each_transposed(
        &self,
        minor: usize,
        mut visit: impl FnMut(&Self, usize) -> Result<()>,
    ) -> Result<()> {
        self.transpose(minor, |band, first| {
            let mut batch = Self::with_capacity(band.lens.len(), band.entries, self.dtype())?;
            batch.append(band.lens.len(), |out| Ok(band.copy_to(out)))?;
            visit(&batch, first)
        })
    }

    fn transpose(
        &self,
        minor: usize,
        mut visit: impl FnMut(Band, usize) -> Result<()>,
    ) -> Result<()> {
        with_dtype!(self.dtype(), T => transpose::<T>(self, minor, &mut visit))
    }
}

/// Some vectors of the result.
struct Band<'a> {
    lens: &'a [u32],
    entries: usize,
    copy_entries: &'a dyn Fn(&mut Slots),
}

impl Band<'_> {
    fn copy_to(&self, mut out: Slots) -> usize {
        out.lens.copy_from_slice(self.lens);
        (self.copy_entries)(&mut out);
        self.entries
    }
}

fn transpose<T: Value>(
    batch: &Batch,
    minor: usize,
    visit: &mut dyn FnMut(Band, usize) -> Result<()>,
) -> Result<()> {
    let mut counts = Scratch::<u32>::new(minor)?;
    counts.fill(0);
    batch.indices().iter().for_each(|&index| counts[index as usize] += 1);
    let nonempty = batch.iter::<T>().zip(0..).filter(|((indices, _), _)| !indices.is_empty());
    let mut rests: Vec<_> =
        nonempty.map(|((indices, values), number)| Rest { indices, values, number }).collect();
    let (wanted, mut first) = (BAND.max(MIN_VISIT * rests.len()), 0);
    // An index and its value lie together, to touch one line of the cache and not two.
    let (mut cursors, mut pairs) = (Vec::new(), Vec::new());

    while first < minor {
        let mut entries = 0;
        cursors.clear();
        for &count in &counts[first..] {
            cursors.push(entries as u32);
            entries += count as usize;
            if entries >= wanted {
                break;
            }
        }
        pairs.resize(pairs.len().max(entries), (0, T::zeroed()));
        scatter(&mut rests, first as u32, &mut cursors, &mut pairs);
        let copy_entries = &|out: &mut Slots| {
            split(&pairs[..entries], out.indices, bytemuck::cast_slice_mut(out.values))
        };
        visit(Band { lens: &counts[first..][..cursors.len()], entries, copy_entries }, first)?;
        first += cursors.len();
    }
    Ok(())
}

/// The entries of a vector that later bands will take.
struct Rest<'a, T> {
    indices: &'a [u32],
    values: &'a [T],
    number: u32,
}

/// Moves each entry of the band to the cursor of its index.
fn scatter<T: Value>(
    rests: &mut [Rest<T>],
    first: u32,
    cursors: &mut [u32],
    pairs: &mut [(u32, T)],
) {
    for i in 0..rests.len() {
        if let Some(later) = rests.get(i + 3) {
            prefetch(later.indices, 192);
            prefetch(later.values, 192);
        }
        let (Rest { indices, values, number }, mut moved) = (&mut rests[i], 0);
        let number = *number;
        for (&index, &value) in indices.iter().zip(*values) {
            let Some(cursor) = cursors.get_mut((index - first) as usize) else { break };
            pairs[*cursor as usize] = (number, value);
            (*cursor, moved) = (*cursor + 1, moved + 1);
        }
        (*indices, *values) = (&indices[moved..], &values[moved..]);
    }
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn split<T: Value>(pairs: &[(u32, T)], indices: &mut [u32], values: &mut [T]) {
    for ((index, value), pair) in indices.iter_mut().zip(values).zip(pairs) {
        (*index, *value) = *pair;
    }
}
