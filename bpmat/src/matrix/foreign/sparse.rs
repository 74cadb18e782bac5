//! CSR or CSC arrays of any types, checked and put in order as they are read.

use std::ops::Range;
use std::sync::Arc;

use super::{Elements, read_as};
use crate::dtype::with_dtype;
use crate::matrix::batch::Slots;
use crate::matrix::lazy::Lazy;
use crate::matrix::sort::{Sorter, close_gap, is_canonical};
use crate::matrix::source::{GRAIN, Info, Run, Source};
use crate::matrix::{Matrix, Order, check_shape};
use crate::runtime::Scratch;
use crate::{DType, Result, Value};

/// How many more entries than positions a vector may have, by repeating indices.
const MAX_REPEATS: u64 = 1 << 24;

/// What becomes of stored zeros.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Zeros {
    Drop,
    Keep,
}

pub(crate) fn sparse(
    shape: [usize; 2],
    order: Order,
    zeros: Zeros,
    offsets: Arc<dyn Elements>,
    indices: Arc<dyn Elements>,
    values: Arc<dyn Elements>,
) -> Result<Matrix> {
    check_shape(shape).map_err(|cause| offsets.damaged(cause))?;
    let [major, minor] = order.major_first(shape);
    for array in [&offsets, &indices] {
        if !array.dtype().is_integer() {
            return Err(array.damaged(format!("holds {}, not integers", array.dtype())));
        }
    }
    let [offset_count, index_count, value_count] =
        [&offsets, &indices, &values].map(|a| a.shape()[1]);
    if offset_count != major + 1 {
        let axis = order.major();
        let cause =
            format!("has {offset_count} offsets, but {major} {axis}s need one more than that");
        return Err(offsets.damaged(cause));
    }
    if index_count != value_count {
        return Err(indices.damaged(format!("has {index_count} indices for {value_count} values")));
    }

    // Neighbouring batches share a tile. With a few each, one has decoded it before the other asks.
    let tile = indices.tile()[1].max(values.tile()[1]) as u64;
    let grain = tile.saturating_mul(3).clamp(GRAIN, 1 << 21);
    let info = Info { grain, ..Info::new([major, minor], values.dtype()) };
    let source = Sparse { offsets, indices, values, zeros, info };
    if source.offset(0)? != 0 {
        return Err(source.offsets.damaged("does not start with 0".into()));
    }
    Ok(Matrix::new(Lazy::ready(Arc::new(source)), shape, order, info.dtype))
}

struct Sparse {
    offsets: Arc<dyn Elements>,
    indices: Arc<dyn Elements>,
    values: Arc<dyn Elements>,
    zeros: Zeros,
    info: Info,
}

impl Sparse {
    fn offset(&self, vector: usize) -> Result<u64> {
        let mut offset = [0];
        read_as(&*self.offsets, vector, &mut offset)?;
        Ok(offset[0])
    }

    /// Checks that `start..end` can be the entries of `vectors`.
    fn entries(&self, vectors: Run, start: u64, end: u64) -> Result<Range<usize>> {
        let (Range { start: first, end: last }, stored) = (&vectors, self.indices.shape()[1]);
        let most = (vectors.len() as u64).saturating_mul(self.info.minor as u64 + MAX_REPEATS);
        if start > end || end > stored as u64 || end - start > most {
            return Err(self.offsets.damaged(format!(
                "offsets {first} and {last} are {start} and {end}, \
                 which is impossible with {stored} entries"
            )));
        }
        Ok(start as usize..end as usize)
    }

    fn read_indices(&self, entries: Range<usize>, out: &mut [u32]) -> Result<()> {
        match self.indices.dtype() {
            DType::I32 | DType::U32 => {
                self.indices.read(0..1, entries, bytemuck::cast_slice_mut(out))
            }
            _ => read_as(&*self.indices, entries.start, out),
        }
    }

    fn read_run<T: Value>(&self, run: &Run, mut out: Slots) -> Result<usize> {
        let mut offsets = Scratch::<u64>::new(run.len() + 1)?;
        read_as(&*self.offsets, run.start, &mut offsets)?;
        let all = self.entries(run.clone(), offsets[0], offsets[run.len()])?;
        let lens = std::mem::take(&mut out.lens);
        let (indices, values) = out.entries(0, all.len())?;
        self.read_indices(all.clone(), indices)?;
        self.values.read(0..1, all.clone(), values)?;
        let values: &mut [T] = bytemuck::cast_slice_mut(values);

        // A negative int32 was read as a large index.
        let is_signed = self.indices.dtype() == DType::I32;
        let bound = if is_signed { self.info.minor.min(1 << 31) } else { self.info.minor };
        let (mut sorter, mut kept) = (Sorter::new(bound), 0);
        for ((vector, ends), len) in run.clone().zip(offsets.windows(2)).zip(lens) {
            self.entries(vector + 1..run.end, ends[1], all.end as u64)?;
            let stored = self.entries(vector..vector + 1, ends[0], ends[1])?;
            let mut at = stored.start - all.start..stored.end - all.start;
            if !is_canonical(&indices[at.clone()], bound) {
                if let Some(i) = indices[at.clone()].iter().position(|&i| i as usize >= bound) {
                    let (element, index, minor) =
                        (stored.start + i, indices[at.start + i], self.info.minor);
                    let index = if is_signed { i64::from(index as i32) } else { index.into() };
                    let cause =
                        format!("element {element} is {index}, outside an axis of size {minor}");
                    return Err(self.indices.damaged(cause));
                }
                at.end =
                    at.start + sorter.sort(&mut indices[at.clone()], &mut values[at.clone()])?;
            }
            let left = close_gap(indices, values, at, kept, self.zeros);
            (*len, kept) = (left as u32, kept + left);
        }
        Ok(kept)
    }
}

impl Source for Sparse {
    fn info(&self) -> Info {
        self.info
    }

    fn capacity(&self, runs: &[Run]) -> Result<u64> {
        let entries =
            |run: &Run| self.entries(run.clone(), self.offset(run.start)?, self.offset(run.end)?);
        runs.iter().map(|run| Ok(entries(run)?.len() as u64)).sum()
    }

    fn read(&self, runs: &[Run], out: Slots) -> Result<usize> {
        out.fill_by_run(runs, |run, out| with_dtype!(out.dtype, T => self.read_run::<T>(run, out)))
    }
}
