//! A source's entries, through an expression.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use multiversion::multiversion;

use crate::dtype::with_dtype;
use crate::expr::Program;
use crate::matrix::batch::Slots;
use crate::matrix::foreign::Zeros;
use crate::matrix::sort::close_gap;
use crate::matrix::source::{Info, Run, Source};
use crate::matrix::subset::Subset;
use crate::matrix::{Along, Input, SharedSource};
use crate::runtime::Scratch;
use crate::{Column, Result, Value};

/// Most counts are below this, so a long vector has the result for each worked out once.
const SMALL: usize = 32;

pub fn map(inner: SharedSource, program: Arc<Program<Input>>, drops_zeros: bool) -> SharedSource {
    let is_by_position =
        program.inputs().any(|input| matches!(input, Input::Vector(Along::Minor, _)));
    let shares_results = !is_by_position && program.is_slow();
    Arc::new(Map { inner, program, drops_zeros, shares_results })
}

struct Map {
    inner: SharedSource,
    program: Arc<Program<Input>>,
    drops_zeros: bool,
    /// Equal entries of a vector have equal results, which are worth looking up.
    shares_results: bool,
}

/// Values to work out, vector by vector.
struct Arguments<'a> {
    runs: &'a [Run],
    lens: &'a [u32],
    /// Only if they are in a subset.
    subset: Option<&'a Subset>,
    indices: &'a [u32],
    values: &'a [u8],
}

impl Map {
    fn read_as<T: Value>(
        &self,
        runs: &[Run],
        subset: Option<&Subset>,
        mut out: Slots,
    ) -> Result<usize> {
        let capacity =
            subset.map_or_else(|| self.capacity(runs), |s| self.subset_capacity(runs, s))?;
        let mut values = Scratch::<T>::new(out.indices.len().min(capacity as usize))?;
        let (indices, dtype, any_order) =
            (&mut out.indices[..values.len()], T::DTYPE, out.any_order);
        let slots = Slots {
            lens: out.lens,
            indices,
            values: cast_slice_mut(&mut values),
            dtype,
            any_order,
        };
        let len = match subset {
            Some(subset) => self.inner.read_subset(runs, subset, slots)?,
            None => self.inner.read(runs, slots)?,
        };
        let (values, indices) = (&values[..len], &out.indices[..len]);
        let all = Arguments { runs, lens: out.lens, subset, indices, values: cast_slice(values) };

        if self.shares_results && len >= 4 * SMALL * out.lens.len() && look_like_counts(values) {
            let mut places = Scratch::<u32>::new(len)?;
            let (distinct, lens) = &distinct(values, out.lens, &mut places);
            let results = self.compute(Arguments { lens, values: cast_slice(distinct), ..all })?;
            gather(&results, places.iter().map(|&place| place as usize), out.entries(0, len)?.1);
        } else {
            let results = self.compute(all)?;
            out.entries(0, len)?.1.copy_from_slice(results.bytes());
        }
        Ok(if self.drops_zeros {
            with_dtype!(out.dtype, U => without_zeros::<U>(out))
        } else {
            len
        })
    }

    fn compute(
        &self,
        Arguments { runs, lens, subset, indices, values }: Arguments,
    ) -> Result<Column> {
        self.program.run(lens.iter().map(|&len| len as usize).sum(), |input, out| {
            let Input::Vector(along, vector) = input else {
                out.copy_from_slice(values);
                return Ok(());
            };
            let (vector, places) = (&*vector.0, indices.iter().map(|&index| index as usize));
            match (along, subset) {
                (Along::Minor, None) => gather(vector, places, out),
                (Along::Minor, Some(subset)) => {
                    gather(vector, places.map(|i| subset.member(i)), out)
                }
                (Along::Major, _) => repeat(vector, runs.iter().cloned().flatten().zip(lens), out),
                (Along::Neither, _) => repeat(vector, std::iter::repeat(0).zip(lens), out),
            }
            Ok(())
        })
    }
}

fn gather(from: &Column, places: impl Iterator<Item = usize>, out: &mut [u8]) {
    with_dtype!(from.dtype(), U => {
        let (from, out) = (from.typed::<U>(), cast_slice_mut::<_, U>(out));
        out.iter_mut().zip(places).for_each(|(out, place)| *out = from[place]);
    });
}

/// Gives the value at each place so many times.
fn repeat<'a>(from: &Column, places: impl Iterator<Item = (usize, &'a u32)>, out: &mut [u8]) {
    with_dtype!(from.dtype(), U => {
        let mut out = cast_slice_mut::<_, U>(out);
        for (place, &len) in places {
            out.split_off_mut(..len as usize).unwrap_or_default().fill(from.typed()[place]);
        }
    });
}

/// The place of a small count among the first `SMALL`, and else `u32::MAX`.
#[inline(always)]
fn as_small<T: Value>(value: T) -> u32 {
    let (count, is_whole) = u32::from_wide(value.to_wide().0);
    // Zero is left out, since it has two signs.
    if is_whole && count.wrapping_sub(1) < SMALL as u32 { count - 1 } else { u32::MAX }
}

fn look_like_counts<T: Value>(values: &[T]) -> bool {
    let sample = values.iter().step_by(values.len() / 64 + 1);
    2 * sample.clone().filter(|&&value| as_small(value) != u32::MAX).count() > sample.len()
}

/// For each vector, the small counts and then its other values, and how many those are. Fills
/// `places` with where each of `values` is among them all.
#[multiversion(targets("x86_64+avx2"))]
fn distinct<T: Value>(
    mut values: &[T],
    lens: &[u32],
    mut places: &mut [u32],
) -> (Vec<T>, Vec<u32>) {
    const STRETCH: usize = 32;
    let counts: [T; SMALL] = std::array::from_fn(|i| T::from_wide(i as f64 + 1.0).0);
    let (mut all, mut all_lens) = (Vec::with_capacity(values.len() / 8), Vec::new());
    for &len in lens {
        let (start, range) = (all.len() as u32, ..len as usize);
        let (values, places) = (values.split_off(range), places.split_off_mut(range));
        let (values, places) = (values.unwrap_or_default(), places.unwrap_or_default());
        all.extend(counts);
        for (place, &value) in places.iter_mut().zip(values) {
            let small = as_small(value);
            *place = if small == u32::MAX { small } else { start + small };
        }
        for (places, values) in places.chunks_mut(STRETCH).zip(values.chunks(STRETCH)) {
            if places.iter().fold(0, |most, &place| place.max(most)) == u32::MAX {
                for (place, &value) in
                    places.iter_mut().zip(values).filter(|(at, _)| **at == u32::MAX)
                {
                    *place = all.len() as u32;
                    all.push(value);
                }
            }
        }
        all_lens.push(all.len() as u32 - start);
    }
    (all, all_lens)
}

/// Returns the number of entries left.
fn without_zeros<T: Value>(Slots { lens, indices, values, .. }: Slots) -> usize {
    let (values, mut start, mut kept) = (cast_slice_mut::<_, T>(values), 0, 0);
    for len in lens {
        let end = start + *len as usize;
        let left = close_gap(indices, values, start..end, kept, Zeros::Drop);
        (start, kept, *len) = (end, kept + left, left as u32);
    }
    kept
}

impl Source for Map {
    fn info(&self) -> Info {
        let inner = self.inner.info();
        Info { dtype: self.program.dtype(), exact: inner.exact && !self.drops_zeros, ..inner }
    }

    fn capacity(&self, runs: &[Run]) -> Result<u64> {
        self.inner.capacity(runs)
    }

    fn subset_capacity(&self, runs: &[Run], subset: &Subset) -> Result<u64> {
        self.inner.subset_capacity(runs, subset)
    }

    fn will_read(&self, runs: &[Run], _: Option<&Subset>) -> Result<()> {
        self.inner.will_read(runs, None)
    }

    fn read(&self, runs: &[Run], out: Slots) -> Result<usize> {
        with_dtype!(self.inner.info().dtype, T => self.read_as::<T>(runs, None, out))
    }

    fn read_subset(&self, runs: &[Run], subset: &Subset, out: Slots) -> Result<usize> {
        with_dtype!(self.inner.info().dtype, T => self.read_as::<T>(runs, Some(subset), out))
    }
}
