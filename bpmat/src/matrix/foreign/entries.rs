//! Entries in any order, as text files list them, made into a matrix out of core.
//!
//! Each task's entries are sorted along the axis that they span less of, and spilled. A file that
//! is in order by rows then needs no more sorting, and one in order by columns is transposed once.

use std::sync::Mutex;

use super::Zeros;
use super::number::{Number, Range as ValueRange};
use crate::dtype::with_dtype;
use crate::matrix::batch::Batch;
use crate::matrix::lazy::Lazy;
use crate::matrix::sort::Sorter;
use crate::matrix::{Matrix, Order, SharedSource, reorder, spill, view};
use crate::runtime::{lock, zeroed};
use crate::{Column, DType, Job, Result, Value};

/// The most vectors in a piece, since even an empty one has an offset.
const MAX_SPAN: usize = 1 << 22;

/// Some entries in memory.
pub(crate) struct Entries {
    /// Rows, then columns.
    positions: [Vec<u32>; 2],
    /// Nearly every value is a count. Any other is 0 here, and listed in `others`.
    counts: Vec<u32>,
    others: Vec<(usize, Number)>,
}

impl Entries {
    pub fn with_capacity(len: usize) -> Self {
        let [rows, cols, counts] = [(); 3].map(|()| Vec::with_capacity(len));
        Self { positions: [rows, cols], counts, others: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.counts.len()
    }

    #[inline(always)]
    pub fn push_count(&mut self, [row, col]: [u32; 2], count: u32) {
        self.positions[0].push(row);
        self.positions[1].push(col);
        self.counts.push(count);
    }

    pub fn push(&mut self, position: [u32; 2], value: Number) {
        let count = value.count();
        self.others.extend(count.is_none().then_some((self.counts.len(), value)));
        self.push_count(position, count.unwrap_or(0));
    }

    /// Puts them as batches, and tells which way each lies and what its first vector is.
    fn spill(
        self,
        zeros: Zeros,
        range: &mut ValueRange,
        put: spill::Put,
    ) -> Result<Vec<(Order, usize)>> {
        let [rows, cols] = self.positions.each_ref().map(|positions| bounds(positions));
        let is_by_rows = rows.len() <= cols.len() || self.positions[0].is_sorted();
        let order = if is_by_rows { Order::RowMajor } else { Order::ColMajor };
        let (minor, positions) = (order.major_first([rows, cols])[1].end, self.positions);
        let values = match self.others.is_empty() {
            true => Column::from(self.counts),
            false => Number::column(&self.counts, &self.others)?,
        };
        with_dtype!(values.kind().dtype().unwrap_or(DType::U32), T => {
            let [majors, minors] = order.major_first(positions);
            let sorted = Sorted::new(majors, minors, values.typed::<T>())?;
            let pieces = sorted.batches(minor, zeros).map(|piece| {
                let (first, batch) = piece?;
                range.include(batch.values::<T>());
                put(&batch, minor).map(|()| (order, first))
            });
            pieces.collect()
        })
    }
}

fn bounds(positions: &[u32]) -> std::ops::Range<usize> {
    let ends = positions.iter().fold((u32::MAX, 0), |(min, max), &at| (at.min(min), at.max(max)));
    ends.0.min(ends.1) as usize..ends.1 as usize + 1
}

/// Entries in the order of their major positions, and otherwise as they came.
struct Sorted<'a, T: Clone> {
    majors: Vec<u32>,
    minors: Vec<u32>,
    values: std::borrow::Cow<'a, [T]>,
}

impl<'a, T: Value> Sorted<'a, T> {
    fn new(majors: Vec<u32>, minors: Vec<u32>, values: &'a [T]) -> Result<Self> {
        if majors.is_sorted() {
            return Ok(Self { majors, minors, values: values.into() });
        }
        let order = sorting_order(&majors)?;
        let [majors, minors] =
            [majors, minors].map(|list| order.iter().map(|&i| list[i as usize]).collect());
        Ok(Self { majors, minors, values: order.iter().map(|&i| values[i as usize]).collect() })
    }

    /// Each comes with the number of its first vector.
    fn batches(&self, minor: usize, zeros: Zeros) -> impl Iterator<Item = Result<(usize, Batch)>> {
        let mut start = 0;
        std::iter::from_fn(move || {
            let (rest, first) = (&self.majors[start..], *self.majors.get(start)?);
            let len = rest.partition_point(|&major| ((major - first) as usize) < MAX_SPAN);
            start += len;
            Some(self.batch(start - len..start, minor, zeros).map(|batch| (first as usize, batch)))
        })
    }

    fn batch(&self, entries: std::ops::Range<usize>, minor: usize, zeros: Zeros) -> Result<Batch> {
        let majors = &self.majors[entries.clone()];
        let vectors = (majors[majors.len() - 1] - majors[0]) as usize + 1;
        let mut batch = Batch::with_capacity(vectors, entries.len(), T::DTYPE)?;
        batch.append(vectors, |out| {
            out.lens.fill(0);
            for run in majors.chunk_by(|a, b| a == b) {
                out.lens[(run[0] - majors[0]) as usize] = run.len() as u32;
            }
            let values = bytemuck::cast_slice_mut(out.values);
            out.indices.copy_from_slice(&self.minors[entries.clone()]);
            values.copy_from_slice(&self.values[entries]);
            Sorter::new(minor).tidy(out.lens, out.indices, values, zeros)
        })?;
        Ok(batch)
    }
}

/// The places of `keys` in a stable sort.
fn sorting_order(keys: &[u32]) -> Result<Vec<u32>> {
    let (span, mut order) = (bounds(keys), Vec::from_iter(0..keys.len() as u32));
    if span.len() > MAX_SPAN {
        order.sort_by_key(|&i| keys[i as usize]);
        return Ok(order);
    }
    let mut next = zeroed::<u32>(span.len())?;
    keys.iter().for_each(|&key| next[key as usize - span.start] += 1);
    next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    for (i, &key) in (0..).zip(keys) {
        let place = &mut next[key as usize - span.start];
        order[*place as usize] = i;
        *place += 1;
    }
    Ok(order)
}

/// The entries of all tasks, on disk.
pub(crate) struct Collected {
    /// Each with the way that it lies, and the number of its first vector.
    pieces: Vec<((Order, usize), SharedSource)>,
    zeros: Zeros,
    pub range: ValueRange,
}

impl Collected {
    /// As [`Job::map`], for `work` that gives entries. Repeated ones are summed.
    pub fn new<T: Send>(
        zeros: Zeros,
        job: &Job,
        total: u64,
        tasks: impl Iterator<Item = Result<T>> + Send,
        work: impl Fn(T) -> Result<(Entries, u64)> + Sync,
    ) -> Result<Self> {
        let found = Mutex::new((ValueRange::default(), Vec::new()));
        let tasks = tasks.enumerate().map(|(number, task)| Ok((number, task?)));
        let sources = spill::spill(job, "reading", total, tasks, |(number, task), put| {
            let ((entries, units), mut range) = (work(task)?, ValueRange::default());
            let places = entries.spill(zeros, &mut range, put)?;
            let (all, known) = &mut *lock(&found);
            all.merge(range);
            known.push((number, places));
            Ok(units)
        })?;
        let (range, mut places) = std::mem::take(&mut *lock(&found));
        places.sort_unstable_by_key(|&(number, _)| number);
        let places = places.into_iter().flat_map(|(_, places)| places);
        Ok(Self { pieces: places.zip(sources.into_iter().flatten()).collect(), zeros, range })
    }

    /// The row-major matrix. Every entry must lie within `shape`.
    pub fn finish(self, shape: [usize; 2], dtype: DType, job: &Job) -> Result<Matrix> {
        let [mut by_rows, by_cols] = [Order::RowMajor, Order::ColMajor].map(|order| {
            let pieces = self.pieces.iter().filter(|((own, _), _)| *own == order);
            let cast =
                |source: &SharedSource| view::cast(source.clone(), dtype, false, order, None);
            pieces.map(|((_, first), source)| (*first, cast(source))).collect::<Vec<_>>()
        });
        if !by_cols.is_empty() {
            let transposed = view::overlay([shape[1], shape[0]], dtype, self.zeros, by_cols);
            by_rows.push((0, reorder::reorder(transposed, job)?));
        }
        let source = view::overlay(shape, dtype, self.zeros, by_rows);
        Ok(Matrix::new(Lazy::ready(source), shape, Order::RowMajor, dtype))
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(128))]

        #[test]
        fn entries_in_any_order_and_any_tasks_add_up(
            mut all in prop::collection::vec((0..12u32, 0..9u32, -3..9i64), 0..200),
            sorted_by in 0..3usize,
            per_task in 1..60usize,
        ) {
            all.sort_by_key(|&(row, col, _)| [row, col, 0][sorted_by]);
            let mut expected = Array2::<i64>::zeros((12, 9));
            all.iter().for_each(|&(row, col, n)| expected[[row as usize, col as usize]] += n);

            let (job, tasks) = (Job::new(), all.chunks(per_task).map(Ok));
            let collected = Collected::new(Zeros::Drop, &job, 0, tasks, |some| {
                let mut entries = Entries::with_capacity(0);
                some.iter().for_each(|&(row, col, n)| entries.push([row, col], Number::Whole(n)));
                Ok((entries, 0))
            })?;
            let matrix = collected.finish([12, 9], DType::I32, &job)?;
            let nonzeros = expected.iter().filter(|&&n| n != 0).count();
            prop_assert_eq!(matrix.nnz(&job)?, nonzeros as u64);
            prop_assert_eq!(matrix.to_ndarray::<i64>(&job)?, expected);
        }
    }
}
