//! Reading, whole or in batches.

use super::filter::Filter;
use super::grid::Segment;
use super::index::{Hit, Indexed};
use super::merge::Merge;
use super::query::{Cells, Query, Region};
use super::{Array, dense};
use crate::column::kind::Key;
use crate::runtime::side_by_side;
use crate::{Column, Job, Order, Result};

/// The result of a query, a part at a time. See [`Array::batches`].
pub struct Batches {
    array: Array,
    /// Those that are wanted, and then any that only the filter needs.
    fields: Vec<usize>,
    filter: Option<Filter>,
    limit: usize,
    rest: Option<Rest>,
}

enum Rest {
    Sparse(Merge),
    /// The segments of each dimension, and where in the result the next batch starts.
    Dense(Vec<Vec<Segment>>, Vec<usize>),
}

impl Array {
    /// Reads the cells of a query. Those of a sparse array come once each, in global order.
    pub fn read(&self, query: &Query, job: &Job) -> Result<Cells> {
        let mut batches = self.batches(query, usize::MAX, job)?;
        let mut all = batches.step(job)?;
        // Only a sparse array with a condition takes more than one step.
        let mut parts: Vec<_> = all.columns.iter().map(|_| Vec::new()).collect();
        while batches.rest.is_some() {
            let Cells { shape, columns, touched } = batches.step(job)?;
            all.shape[0] += shape[0];
            all.touched.tiles += touched.tiles;
            all.touched.bytes += touched.bytes;
            for (parts, (_, column)) in parts.iter_mut().zip(columns) {
                // A copy lets go of the strings of other cells.
                parts.push(column.slice(0..column.len())?);
            }
        }
        for ((_, first), rest) in
            all.columns.iter_mut().zip(parts).filter(|(_, rest)| !rest.is_empty())
        {
            let parts = std::iter::once(&*first).chain(&rest);
            *first = Column::join(parts.map(|part| (part, 0..part.len())))?;
        }
        Ok(all)
    }

    /// Reads the cells of a query about `cells` at a time, so that the result need not fit in
    /// memory. A dense result comes as boxes, in row-major order.
    pub fn batches(&self, query: &Query, cells: usize, job: &Job) -> Result<Batches> {
        let (intervals, mut fields) =
            (query.intervals(&self.schema)?, query.positions(&self.schema)?);
        let filter =
            query.condition.as_ref().map(|text| Filter::new(text, &self.schema, &mut fields));
        let (filter, mut limit) = (filter.transpose()?, cells);
        let rest = if self.schema.sparse {
            if filter.is_some() {
                limit = limit.min(Filter::BATCH);
                // Even a condition on no field has to have cells to count.
                fields.extend(fields.is_empty().then_some(0));
            }
            let region = Region::new(intervals);
            let hits = self.candidates(&region, filter.as_ref(), job)?;
            Rest::Sparse(Merge::new(self.schema.clone(), region, fields.clone(), hits, job)?)
        } else {
            Rest::Dense(
                intervals.iter().map(|intervals| dense::segments(intervals)).collect(),
                vec![0; intervals.len()],
            )
        };
        Ok(Batches { array: self.clone(), fields, filter, limit, rest: Some(rest) })
    }

    fn candidates(&self, region: &Region, filter: Option<&Filter>, job: &Job) -> Result<Vec<Hit>> {
        let hits = self.find(&self.fragments, region, job)?;
        Ok(match filter {
            Some(filter) => filter.prune(&self.schema, &self.fragments, hits),
            None => hits,
        })
    }

    /// The tiles of `fragments` that meet `region`, the oldest fragment's first.
    pub(super) fn find(
        &self,
        fragments: &[Indexed],
        region: &Region,
        job: &Job,
    ) -> Result<Vec<Hit>> {
        let met: Vec<_> =
            fragments.iter().enumerate().filter(|(_, f)| region.meets(&f.summary.rect)).collect();
        let hits =
            job.map("finding tiles", met.len() as u64, met.chunks(16).map(Ok), |fragments| {
                let hits = side_by_side(fragments, |(age, fragment)| {
                    fragment.find(&self.snapshot, *age, &self.schema, region)
                });
                Ok((hits?, fragments.len() as u64))
            })?;
        Ok(hits.into_iter().flatten().flatten().collect())
    }
}

impl Batches {
    /// The next batch that has any cells.
    pub fn next(&mut self, job: &Job) -> Result<Option<Cells>> {
        while self.rest.is_some() {
            let cells = self.step(job)?;
            if !cells.shape.contains(&0) {
                return Ok(Some(cells));
            }
        }
        Ok(None)
    }

    /// After an error there is no rest, since a batch has been lost.
    fn step(&mut self, job: &Job) -> Result<Cells> {
        let schema = &self.array.schema;
        let (shape, columns, touched) = match self.rest.take() {
            None => Default::default(),
            Some(Rest::Sparse(mut merge)) => {
                let (mut columns, mut len, touched) = merge.next(self.limit, job)?;
                if let Some(filter) = &self.filter {
                    (columns, len) = filter.select(&columns, job)?;
                }
                self.rest = (!merge.is_done()).then_some(Rest::Sparse(merge));
                (vec![len], columns, touched)
            }
            Some(Rest::Dense(all, start)) => {
                let whole: Vec<_> = all.iter().map(|segments| dense::len(segments)).collect();
                let shape = batch_shape(&whole, &start, self.limit);
                let windows = all.iter().zip(&start).zip(&shape);
                let segments: Vec<_> =
                    windows.map(|((all, &skip), &len)| window(all, skip, len)).collect();
                let interval = |s: &Segment| (Key::Ordinal(s.start), Key::Ordinal(s.last()));
                let region = Region::new(
                    segments.iter().map(|s| s.iter().map(interval).collect()).collect(),
                );
                let attrs: Vec<_> =
                    self.fields.iter().filter_map(|field| field.checked_sub(shape.len())).collect();
                let hits = self.array.candidates(&region, self.filter.as_ref(), job)?;
                let (mut columns, touched) =
                    dense::read(schema, &segments, &attrs, Order::RowMajor, hits, job)?;
                for (i, &dim) in
                    self.fields.iter().enumerate().filter(|(_, field)| **field < shape.len())
                {
                    columns.insert(i, dense::coordinates(schema, &segments, dim)?);
                }
                if let Some(filter) = &self.filter {
                    columns = filter.blank(schema, &self.fields, columns, job)?;
                }
                self.rest = next_start(&whole, start, &shape).map(|start| Rest::Dense(all, start));
                (shape, columns, touched)
            }
        };
        let names = self.fields.iter().map(|&field| schema.field(field).name.to_owned());
        Ok(Cells { shape, columns: names.zip(columns).collect(), touched })
    }
}

/// The largest box at `start` that has at most `limit` cells and continues in row-major order.
fn batch_shape(whole: &[usize], start: &[usize], limit: usize) -> Vec<usize> {
    if limit == usize::MAX || whole.contains(&0) {
        return whole.into();
    }
    let (mut shape, mut room) = (vec![1; whole.len()], limit.max(1));
    for dim in (0..whole.len()).rev() {
        shape[dim] = room.min(whole[dim] - start[dim]);
        room = if shape[dim] == whole[dim] { room / whole[dim] } else { 1 };
    }
    shape
}

fn next_start(whole: &[usize], mut start: Vec<usize>, shape: &[usize]) -> Option<Vec<usize>> {
    let dim = (0..whole.len()).rfind(|&dim| start[dim] + shape[dim] < whole[dim])?;
    start[dim] += shape[dim];
    start[dim + 1..].fill(0);
    Some(start)
}

/// The `len` positions of `segments` after the first `skip`.
fn window(segments: &[Segment], skip: usize, len: usize) -> Vec<Segment> {
    let cut = |segment: &Segment| {
        let (start, end) =
            (segment.at.max(skip), segment.at.saturating_add(segment.len).min(skip + len));
        (start < end).then(|| Segment {
            start: segment.start + (start - segment.at) as u64,
            len: end - start,
            at: start - skip,
        })
    };
    segments.iter().filter_map(cut).collect()
}
