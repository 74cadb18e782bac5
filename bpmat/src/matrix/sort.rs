//! Checking and restoring the order of a vector's entries.

use std::ops::Range;

use multiversion::multiversion;

use super::foreign::Zeros;
use crate::runtime::zeroed;
use crate::{Error, Result, Value};

/// Whether `indices` strictly increase and stay below `bound`.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn is_canonical(indices: &[u32], bound: usize) -> bool {
    let Some(&last) = indices.last() else { return true };
    let pairs = indices.iter().zip(&indices[1..]);
    pairs.fold(0, |descents, (a, b)| descents | u32::from(a >= b)) == 0 && (last as usize) < bound
}

/// Sorts vectors by index and sums repeats, in their stored order, as SciPy does.
pub(super) struct Sorter<T> {
    bound: usize,
    /// All zero between vectors.
    present: Vec<u64>,
    scattered: Vec<T>,
    pairs: Vec<(u32, T)>,
}

impl<T: Value> Sorter<T> {
    /// For indices below `bound`.
    pub fn new(bound: usize) -> Self {
        Self { bound, present: Vec::new(), scattered: Vec::new(), pairs: Vec::new() }
    }

    /// Returns the number of entries left.
    pub fn sort(&mut self, indices: &mut [u32], values: &mut [T]) -> Result<usize> {
        // Cell Ranger lists a cell's genes from the last to the first.
        if indices.is_sorted_by(|a, b| a > b) {
            indices.reverse();
            values.reverse();
            return Ok(indices.len());
        }
        // Scattering costs a step for each 64 positions, and memory for each one.
        if self.bound / 64 <= 8 * indices.len() && self.bound <= indices.len().max(1 << 21) {
            self.scatter(indices, values)
        } else {
            Ok(self.compare(indices, values))
        }
    }

    /// Sorts vectors that lie end to end, closes the gaps, and returns the number of entries left.
    /// Their type was not the user's choice, so a sum that overflows it is an error.
    pub fn tidy(
        &mut self,
        lens: &mut [u32],
        indices: &mut [u32],
        values: &mut [T],
        zeros: Zeros,
    ) -> Result<usize> {
        let total = |values: &[T]| values.iter().map(|value| value.to_wide().0).sum::<f64>();
        let (mut start, mut kept) = (0, 0);
        for len in lens {
            let mut at = start..start + *len as usize;
            start = at.end;
            if !is_canonical(&indices[at.clone()], self.bound) {
                let before = total(&values[at.clone()]);
                at.end = at.start + self.sort(&mut indices[at.clone()], &mut values[at.clone()])?;
                // A sum that has wrapped is out by at least 2^32.
                if at.end < start
                    && T::DTYPE.is_integer()
                    && (total(&values[at.clone()]) - before).abs() > 1e9
                {
                    let cause = format!("repeated entries add up to more than {} holds", T::DTYPE);
                    return Err(Error::Invalid(cause));
                }
            }
            let left = close_gap(indices, values, at, kept, zeros);
            (*len, kept) = (left as u32, kept + left);
        }
        Ok(kept)
    }

    fn scatter(&mut self, indices: &mut [u32], values: &mut [T]) -> Result<usize> {
        if self.scattered.is_empty() {
            (self.present, self.scattered) =
                (zeroed(self.bound.div_ceil(64))?, zeroed(self.bound)?);
        }
        for (&index, &value) in indices.iter().zip(&*values) {
            let (word, bit) = (&mut self.present[index as usize / 64], 1 << (index % 64));
            let slot = &mut self.scattered[index as usize];
            *slot = if *word & bit == 0 { value } else { slot.plus(value) };
            *word |= bit;
        }
        let mut len = 0;
        for (i, word) in self.present.iter_mut().enumerate() {
            for bit in set_bits(std::mem::take(word)) {
                let index = 64 * i + bit;
                (indices[len], values[len]) = (index as u32, self.scattered[index]);
                len += 1;
            }
        }
        Ok(len)
    }

    fn compare(&mut self, indices: &mut [u32], values: &mut [T]) -> usize {
        self.pairs.clear();
        self.pairs.extend(indices.iter().copied().zip(values.iter().copied()));
        self.pairs.sort_by_key(|&(index, _)| index);
        let mut len = 0;
        for repeats in self.pairs.chunk_by(|a, b| a.0 == b.0) {
            let (index, first) = repeats[0];
            let sum = repeats[1..].iter().fold(first, |sum, &(_, value)| sum.plus(value));
            (indices[len], values[len]) = (index, sum);
            len += 1;
        }
        len
    }
}

/// Moves the entries `at` back to start at `to`, and returns how many `zeros` leaves of them.
#[inline]
pub(super) fn close_gap<T: Value>(
    indices: &mut [u32],
    values: &mut [T],
    mut at: Range<usize>,
    to: usize,
    zeros: Zeros,
) -> usize {
    if zeros == Zeros::Drop {
        at.end = at.start + drop_zeros(&mut indices[at.clone()], &mut values[at.clone()]);
    }
    if at.start != to {
        indices.copy_within(at.clone(), to);
        values.copy_within(at.clone(), to);
    }
    at.len()
}

/// Returns the number of entries left.
#[multiversion(targets("x86_64+avx2"))]
fn drop_zeros<T: Value>(indices: &mut [u32], values: &mut [T]) -> usize {
    if values.iter().fold(0, |found, &value| found | u32::from(value == T::zeroed())) == 0 {
        return values.len();
    }
    let mut kept = 0;
    for i in 0..values.len() {
        (indices[kept], values[kept]) = (indices[i], values[i]);
        kept += usize::from(values[i] != T::zeroed());
    }
    kept
}

/// The positions of the ones in `word`, from the lowest.
#[inline(always)]
pub(super) fn set_bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros() as usize)?;
        word &= word - 1;
        Some(bit)
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(128))]

        #[test]
        fn both_ways_of_sorting_sum_repeats_in_order(
            vectors in prop::collection::vec(
                prop::collection::vec((0..200u32, -1e6..1e6f32), 0..300), 2),
            bound in prop_oneof![Just(200), Just(1 << 30)],
        ) {
            let mut sorter = Sorter::new(bound);
            for entries in vectors {
                let mut expected = BTreeMap::new();
                entries.iter().for_each(|&(i, value)| *expected.entry(i).or_insert(0.0) += value);
                let (mut indices, mut values): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
                let len = sorter.sort(&mut indices, &mut values).unwrap();
                prop_assert!(is_canonical(&indices[..len], bound));
                prop_assert!(indices.into_iter().zip(values).take(len).eq(expected));
            }
        }
    }
}
