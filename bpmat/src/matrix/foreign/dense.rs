//! A dense array, made sparse row by row.

use std::ops::Range;
use std::sync::Arc;

use multiversion::multiversion;

use super::Elements;
use crate::dtype::with_dtype;
use crate::matrix::batch::{Batch, Slots};
use crate::matrix::lazy::Lazy;
use crate::matrix::plan::{Span, steps};
use crate::matrix::sort::set_bits;
use crate::matrix::source::{GRAIN, Info, Run, Source, count_vectors};
use crate::matrix::{Matrix, Order, SharedSource, check_shape, spill, view};
use crate::{Job, Result, Value};

/// The most elements to decode at once, unless a single tile has more.
const MAX_BAND: usize = 1 << 21;

pub(crate) fn dense(array: Arc<dyn Elements>) -> Result<Matrix> {
    let (shape, dtype) = (array.shape(), array.dtype());
    check_shape(shape).map_err(|cause| array.damaged(cause))?;
    let tile_rows = array.tile()[0].min(shape[0]);
    let source = match tile_rows > 1 && tile_rows * shape[1] > MAX_BAND {
        true => Lazy::new(move |job| by_strips(&array, job)),
        false => Lazy::ready(Arc::new(Dense { array, cols: 0..shape[1] })),
    };
    Ok(Matrix::new(source, shape, Order::RowMajor, dtype))
}

/// A band of compressed tiles across the whole array can outgrow memory, and taking it a few rows
/// at a time would inflate each tile many times. So each band is packed in strips, on disk.
fn by_strips(array: &Arc<dyn Elements>, job: &Job) -> Result<SharedSource> {
    let ([rows, cols], [tile_rows, tile_cols]) = (array.shape(), array.tile());
    let tile = tile_rows.saturating_mul(tile_cols);
    let width = (MAX_BAND / tile).max(1) * tile_cols;

    let pieces = steps(0..rows, tile_rows)
        .flat_map(|band| steps(0..cols, width).map(move |strip| Ok((band.clone(), strip))));
    let job = job.streaming().within_memory(24 * tile.max(MAX_BAND) as u64);
    let spilled =
        spill::spill(&job, "reading", (rows * cols) as u64, pieces, |(band, strip), put| {
            let span = Span { capacity: band.len() * strip.len(), vectors: band };
            let minor = strip.len();
            put(&Batch::read(&Dense { array: array.clone(), cols: strip }, &span)?, minor)?;
            Ok(span.capacity as u64)
        })?;
    let bands = spilled.chunks(cols.div_ceil(width)).map(|strips| view::splice(strips.concat()));
    Ok(view::chain(bands.collect()))
}

struct Dense {
    array: Arc<dyn Elements>,
    cols: Range<usize>,
}

impl Source for Dense {
    fn info(&self) -> Info {
        let bands = self.array.tile()[0].saturating_mul(4 * self.cols.len()).min(MAX_BAND);
        let info = Info::new([self.array.shape()[0], self.cols.len()], self.array.dtype());
        Info { grain: GRAIN.max(bands as u64), ..info }
    }

    fn capacity(&self, runs: &[Run]) -> Result<u64> {
        Ok((count_vectors(runs) as u64).saturating_mul(self.cols.len() as u64))
    }

    fn read(&self, runs: &[Run], out: Slots) -> Result<usize> {
        out.fill_by_run(runs, |run, mut out| {
            let (width, lens) = (self.cols.len(), std::mem::take(&mut out.lens));
            let (indices, values) = out.entries(0, run.len() * width)?;
            self.array.read(run.clone(), self.cols.clone(), values)?;
            with_dtype!(self.array.dtype(), T => {
                Ok(squeeze::<T>(width, lens, indices, bytemuck::cast_slice_mut(values)))
            })
        })
    }
}

/// Moves the non-zeros of dense rows to the front of `values`, and returns their number.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2"))]
fn squeeze<T: Value>(
    width: usize,
    lens: &mut [u32],
    indices: &mut [u32],
    values: &mut [T],
) -> usize {
    let mut kept = 0;
    for (row, len) in lens.iter_mut().enumerate() {
        let before = kept;
        for first in (0..width).step_by(32) {
            let start = row * width + first;
            let mask = |group: &[T]| {
                let bits = group.iter().enumerate();
                bits.fold(0u32, |mask, (i, &value)| mask | u32::from(value != T::zeroed()) << i)
            };
            // A length that the compiler knows makes the common case a few vector instructions.
            let group = &values[start..(row + 1) * width];
            let mask = group.first_chunk::<32>().map_or_else(|| mask(group), |full| mask(full));
            if mask == u32::MAX {
                values.copy_within(start..start + 32, kept);
                indices[kept..kept + 32].iter_mut().zip(first..).for_each(|(to, i)| *to = i as u32);
                kept += 32;
                continue;
            }
            for i in set_bits(mask.into()) {
                (indices[kept], values[kept]) = ((first + i) as u32, values[start + i]);
                kept += 1;
            }
        }
        *len = (kept - before) as u32;
    }
    kept
}
