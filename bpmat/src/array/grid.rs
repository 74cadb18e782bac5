//! Moving cells between dense boxes.

use super::schema::nesting;
use crate::Order;
use crate::column::kind::Rect;
use crate::column::{Column, width};
use crate::runtime::Disjoint;

/// Consecutive coordinates of one dimension, and where they are in the target of a copy.
#[derive(Clone, Copy)]
pub(super) struct Segment {
    /// An ordinal.
    pub start: u64,
    pub len: usize,
    pub at: usize,
}

impl Segment {
    pub fn last(self) -> u64 {
        self.start + (self.len as u64 - 1)
    }

    pub fn clip(self, low: u64, high: u64) -> Option<Self> {
        let (start, last) = (self.start.max(low), self.last().min(high));
        (start <= last).then(|| Self {
            start,
            len: (last - start) as usize + 1,
            at: self.at + (start - self.start) as usize,
        })
    }
}

/// For each dimension, all of `rect`, to go to a target of the same shape.
pub(super) fn whole(rect: &Rect) -> Vec<Vec<Segment>> {
    let segment = |(low, len): (u64, usize)| vec![Segment { start: low, len, at: 0 }];
    rect.iter().map(|(low, _)| low.number()).zip(shape(rect)).map(segment).collect()
}

pub(super) fn shape(rect: &Rect) -> Vec<usize> {
    rect.iter()
        .map(|(low, high)| (high.number().wrapping_sub(low.number()) as usize).saturating_add(1))
        .collect()
}

/// The cells from one position to the next along each dimension.
pub(super) fn strides(shape: &[usize], order: Order) -> Vec<usize> {
    let (mut strides, mut cells) = (vec![0; shape.len()], 1usize);
    for dim in nesting(order, shape.len()).rev() {
        (strides[dim], cells) = (cells, cells.saturating_mul(shape[dim]));
    }
    strides
}

/// A box of cells to copy from. With strides of zero, one value stands for all.
pub(super) struct Origin<'a> {
    pub column: &'a Column,
    pub rect: Option<&'a Rect>,
    pub strides: &'a [usize],
}

/// A box of cells that several threads fill.
pub(super) struct Target<'a> {
    values: Disjoint<'a>,
    validity: Option<Disjoint<'a>>,
    strides: &'a [usize],
}

impl<'a> Target<'a> {
    pub fn new(column: &'a mut Column, strides: &'a [usize]) -> Self {
        let (values, validity) = column.parts_mut();
        Self { values: Disjoint::new(values), validity: validity.map(Disjoint::new), strides }
    }

    /// Copies the cross product of `segments`, as far as `origin` has it.
    ///
    /// # Safety
    ///
    /// No other thread may be copying to any of the same cells.
    pub unsafe fn copy(&self, origin: &Origin, segments: &[Vec<Segment>]) {
        let size = width(&origin.column.kind);
        let planes = [
            (Some(origin.column.bytes()), Some(&self.values), size),
            (origin.column.validity(), self.validity.as_ref(), 1),
        ];
        for (from, to, size) in
            planes.into_iter().filter_map(|(from, to, size)| Some((from?, to?, size)))
        {
            self.runs(
                origin,
                segments,
                0,
                [0, 0],
                &mut |[source, target], [source_step, target_step], len| {
                    let (count, bytes) = if [source_step, target_step] == [1, 1] {
                        (1, len * size)
                    } else {
                        (len, size)
                    };
                    for i in 0..count {
                        let cells = &from[(source + i * source_step) * size..][..bytes];
                        // SAFETY: the caller vouches that these cells are this thread's alone.
                        unsafe { to.write((target + i * target_step) * size, cells) };
                    }
                },
            );
        }
    }

    /// Visits each run along the last dimension: its first cell and its step on both sides, and its
    /// length.
    fn runs(
        &self,
        origin: &Origin,
        segments: &[Vec<Segment>],
        dim: usize,
        first: [usize; 2],
        visit: &mut impl FnMut([usize; 2], [usize; 2], usize),
    ) {
        let (low, high) =
            origin.rect.map_or((0, u64::MAX), |rect| (rect[dim].0.number(), rect[dim].1.number()));
        let steps = [origin.strides[dim], self.strides[dim]];
        for segment in segments[dim].iter().filter_map(|segment| segment.clip(low, high)) {
            let at = |i: usize| {
                [
                    first[0] + ((segment.start - low) as usize + i) * steps[0],
                    first[1] + (segment.at + i) * steps[1],
                ]
            };
            match dim + 1 == segments.len() {
                true => visit(at(0), steps, segment.len),
                false => (0..segment.len)
                    .for_each(|i| self.runs(origin, segments, dim + 1, at(i), visit)),
            }
        }
    }
}

/// Every way to take one position below each of `counts`, in the given order.
pub(super) fn product(counts: Vec<usize>, order: Order) -> impl Iterator<Item = Vec<usize>> {
    let strides = strides(&counts, order);
    (0..counts.iter().product()).map(move |n: usize| {
        strides.iter().zip(&counts).map(|(stride, count)| n / stride % count).collect()
    })
}

/// `items`, some at a time.
pub(super) fn grouped<T>(
    mut items: impl Iterator<Item = T>,
    len: usize,
) -> impl Iterator<Item = Vec<T>> {
    std::iter::from_fn(move || {
        Some(items.by_ref().take(len.max(1)).collect::<Vec<_>>()).filter(|group| !group.is_empty())
    })
}
