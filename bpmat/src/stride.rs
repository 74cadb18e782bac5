//! Evenly spaced positions along an axis, and copies between the windows that they make.

use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use ndarray::{ArrayView, ArrayViewMut, IxDyn, ShapeBuilder, Slice};

use crate::{Error, Result};

/// `len` positions from `start` on, `step` apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Stride {
    pub start: usize,
    pub step: isize,
    pub len: usize,
}

impl From<Range<usize>> for Stride {
    fn from(range: Range<usize>) -> Self {
        Self { start: range.start, step: 1, len: range.len() }
    }
}

impl Stride {
    /// Python's `start:stop:step` on an axis of `len`.
    pub fn of_slice(start: Option<i64>, stop: Option<i64>, step: i64, len: usize) -> Result<Self> {
        let len = len as i64;
        let (first, end) = if step > 0 { (0, len) } else { (len - 1, -1) };
        let (low, high) = (first.min(end), first.max(end));
        let clip = |bound: i64| (if bound < 0 { bound + len } else { bound }).clamp(low, high);
        let (start, stop) = (start.map_or(first, clip), stop.map_or(end, clip));
        let span = ((stop - start) * step.signum()).max(0) as u64;
        match span
            .checked_next_multiple_of(step.unsigned_abs())
            .map(|all| all / step.unsigned_abs())
        {
            None => Err(Error::Invalid("the step of a slice cannot be zero".into())),
            Some(0) => Ok((0..0).into()),
            Some(1) => Ok((start as usize..start as usize + 1).into()),
            Some(len) => Ok(Self { start: start as usize, step: step as isize, len: len as usize }),
        }
    }

    pub fn at(self, place: usize) -> usize {
        self.start.wrapping_add_signed(self.step * place as isize)
    }

    /// Those at `places`.
    pub fn part(self, places: &Range<usize>) -> Self {
        Self { start: self.at(places.start), len: places.len(), ..self }
    }

    /// The same, counted from `origin`.
    pub fn counted_from(self, origin: usize) -> Self {
        Self { start: self.start - origin, ..self }
    }

    /// From the least to the greatest.
    pub fn span(self) -> Range<usize> {
        let Some(last) = self.len.checked_sub(1).map(|last| self.at(last)) else { return 0..0 };
        self.start.min(last)..self.start.max(last) + 1
    }

    /// The places of those that are in `range`.
    pub fn within(self, range: &Range<usize>) -> Range<usize> {
        let place = |distance: usize| distance.div_ceil(self.step.unsigned_abs()).min(self.len);
        let ends = match self.step > 0 {
            true => [range.start, range.end].map(|end| end.saturating_sub(self.start)),
            false => [range.end, range.start].map(|end| (self.start + 1).saturating_sub(end)),
        };
        place(ends[0])..place(ends[1])
    }

    fn to_slice(self) -> Slice {
        Slice::from(self.span()).step_by(self.step)
    }
}

/// Some cells of a box of values.
pub(crate) struct Window<'a, B> {
    pub bytes: B,
    pub shape: &'a [usize],
    /// One for each axis. With none, it is the whole box.
    pub strides: &'a [Stride],
}

impl<'a, B> Window<'a, B> {
    pub fn whole(bytes: B, shape: &'a [usize]) -> Self {
        Self { bytes, shape, strides: &[] }
    }

    fn slice(&self, axis: usize) -> Slice {
        self.strides.get(axis).map_or(Slice::from(..), |stride| stride.to_slice())
    }
}

/// Copies values of `size` bytes, broadcasting them. `to` is row-major.
pub(crate) fn copy(size: usize, from: Window<&[u8]>, is_col_major: bool, to: Window<&mut [u8]>) {
    fn copy<T: Pod>(from: Window<&[u8]>, is_col_major: bool, mut to: Window<&mut [u8]>) {
        let shape = IxDyn(from.shape).set_f(is_col_major);
        let source = ArrayView::from_shape(shape, cast_slice::<_, T>(from.bytes));
        let bytes = std::mem::take(&mut to.bytes);
        let target = ArrayViewMut::from_shape(to.shape, cast_slice_mut(bytes));
        let (Ok(source), Ok(mut target)) = (source, target) else {
            unreachable!("a box has the bytes of its shape")
        };
        let source = source.slice_each_axis(|about| from.slice(about.axis.index()));
        target.slice_each_axis_mut(|about| to.slice(about.axis.index())).assign(&source);
    }
    match size {
        _ if from.bytes.is_empty() || to.bytes.is_empty() => {}
        1 => copy::<u8>(from, is_col_major, to),
        2 => copy::<u16>(from, is_col_major, to),
        4 => copy::<u32>(from, is_col_major, to),
        _ => copy::<u64>(from, is_col_major, to),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(500))]

        #[test]
        fn within_finds_the_positions_in_a_range(
            (start, stop) in (any::<Option<i8>>(), any::<Option<i8>>()),
            step in (-9..9i64).prop_filter("a step", |&step| step != 0),
            (len, low, width) in (0..90usize, 0..100usize, 0..40usize),
        ) {
            let stride = Stride::of_slice(start.map(Into::into), stop.map(Into::into), step, len)?;
            let range = low..low + width;
            let inside = (0..stride.len).filter(|&place| range.contains(&stride.at(place)));
            prop_assert!(stride.span().end <= len && inside.eq(stride.within(&range)));
        }
    }
}
