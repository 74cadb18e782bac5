//! What can stand between NumPy's brackets, and the window that it comes to.

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

use crate::array::Area;
use crate::stride::Stride;
use crate::{Error, Result};

/// One of NumPy's basic indices. Axes past the last index are whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Index {
    /// One position, which takes its axis away. A negative one counts from the end.
    At(i64),
    /// Python's `start:stop:step`: negative bounds count from the end, and are clipped to the axis.
    #[allow(missing_docs)]
    Slice { start: Option<i64>, stop: Option<i64>, step: i64 },
    /// A new axis of length 1.
    New,
    /// All of as many axes as the other indices leave.
    Rest,
}

macro_rules! slices {
    ($($type:ty: $range:pat => $start:expr, $stop:expr;)*) => {$(
        impl From<$type> for Index {
            fn from($range: $type) -> Self {
                Self::Slice { start: $start, stop: $stop, step: 1 }
            }
        }
    )*};
}

slices! {
    Range<i64>: range => Some(range.start), Some(range.end);
    RangeFrom<i64>: range => Some(range.start), None;
    RangeTo<i64>: range => None, Some(range.end);
    RangeFull: _ => None, None;
}

/// Some indices, resolved.
pub(super) struct Item {
    /// One for each axis of the array.
    pub window: Vec<Stride>,
    /// For each axis of the result, the array's axis that it is, unless it is new.
    axes: Vec<Option<usize>>,
}

impl Item {
    pub fn new(indices: &[Index], shape: &[usize]) -> Result<Self> {
        let count = |is: fn(&&Index) -> bool| indices.iter().filter(is).count();
        let (given, rank) =
            (count(|index| !matches!(index, Index::New | Index::Rest)), shape.len());
        let rests = count(|index| **index == Index::Rest);
        if given > rank || rests > 1 {
            return Err(Error::OutsideDomain(match rests > 1 {
                true => "an index can have only one ellipsis".into(),
                false => format!("the array has {rank} dimensions, but {given} were indexed"),
            }));
        }
        let (mut window, mut axes) = (Vec::new(), Vec::new());
        for index in indices.iter().chain((rests == 0).then_some(&Index::Rest)) {
            let axis = window.len();
            match *index {
                Index::New => axes.push(None),
                Index::Rest => {
                    let rest = axis..axis + rank - given;
                    window.extend(shape[rest.clone()].iter().map(|&len| Stride::from(0..len)));
                    axes.extend(rest.map(Some));
                }
                Index::Slice { start, stop, step } => {
                    window.push(Stride::of_slice(start, stop, step, shape[axis])?);
                    axes.push(Some(axis));
                }
                Index::At(position) => {
                    let len = shape[axis];
                    let at = if position < 0 { position + len as i64 } else { position } as usize;
                    if at >= len {
                        return Err(Error::OutsideDomain(format!(
                            "index {position} is out of bounds for axis {axis} with size {len}"
                        )));
                    }
                    window.push((at..at + 1).into());
                }
            }
        }
        Ok(Self { window, axes })
    }

    /// The length of the window along each axis of the array.
    pub fn lens(&self) -> Vec<usize> {
        self.window.iter().map(|stride| stride.len).collect()
    }

    /// That of the result.
    pub fn shape(&self) -> Vec<usize> {
        self.axes.iter().map(|axis| axis.map_or(1, |axis| self.window[axis].len)).collect()
    }

    /// Some places of the window, as places of the result.
    pub fn in_result(&self, area: &Area) -> Area {
        self.axes.iter().map(|axis| axis.map_or(0..1, |axis| area[axis].clone())).collect()
    }

    /// Lengths along the axes of the result, as lengths along the array's.
    pub fn in_array(&self, lens: &[usize]) -> Vec<usize> {
        let mut all = vec![1; self.window.len()];
        for (axis, &len) in
            self.axes.iter().zip(lens).filter_map(|(axis, len)| Some(((*axis)?, len)))
        {
            all[axis] = len;
        }
        all
    }

    /// The positions at some places of the window.
    pub fn part(&self, area: &Area) -> Vec<Stride> {
        self.window.iter().zip(area).map(|(stride, places)| stride.part(places)).collect()
    }
}
