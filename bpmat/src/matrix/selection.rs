//! The ways to choose rows or columns, and the positions that they come to.

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};
use std::sync::Arc;

use super::Names;
use crate::stride::Stride;
use crate::{Error, Result};

/// Some of the rows, or some of the columns. Ranges and lists of positions convert into it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selection {
    /// Positions `start..end`, which must all exist.
    Range {
        /// The first position.
        start: usize,
        /// One past the last position; `None` for the end of the axis.
        end: Option<usize>,
    },
    /// Python's `start:stop:step`: negative bounds count from the end, and are clipped to the axis.
    Slice {
        /// Where to start; `None` for the end that `step` leads away from.
        start: Option<i64>,
        /// Where to stop, exclusive; `None` to go all the way.
        stop: Option<i64>,
        /// Any number but zero.
        step: i64,
    },
    /// Positions in any order, perhaps repeated. Negative ones count from the end.
    Positions(Vec<i64>),
    /// One flag for each position.
    Mask(Vec<bool>),
    /// Names, each of which must occur just once on the axis.
    Names(Vec<String>),
}

impl From<RangeFull> for Selection {
    fn from(_: RangeFull) -> Self {
        (0..).into()
    }
}

impl From<Range<usize>> for Selection {
    fn from(Range { start, end }: Range<usize>) -> Self {
        Self::Range { start, end: Some(end) }
    }
}

impl From<RangeFrom<usize>> for Selection {
    fn from(RangeFrom { start }: RangeFrom<usize>) -> Self {
        Self::Range { start, end: None }
    }
}

impl From<RangeTo<usize>> for Selection {
    fn from(RangeTo { end }: RangeTo<usize>) -> Self {
        (0..end).into()
    }
}

impl<const N: usize> From<[i64; N]> for Selection {
    fn from(positions: [i64; N]) -> Self {
        Self::Positions(positions.into())
    }
}

impl FromIterator<usize> for Selection {
    fn from_iter<I: IntoIterator<Item = usize>>(positions: I) -> Self {
        Self::Positions(positions.into_iter().map(saturate).collect())
    }
}

fn saturate(position: usize) -> i64 {
    position.try_into().unwrap_or(i64::MAX)
}

/// Positions that are known to exist.
#[derive(Clone, PartialEq)]
pub(crate) enum Picks {
    Range(Range<usize>),
    List(Arc<Vec<u32>>),
}

impl Picks {
    pub fn list(positions: Vec<u32>) -> Self {
        let first = positions.first().map_or(0, |&first| first as usize);
        match positions.iter().zip(first..).all(|(&position, next)| position as usize == next) {
            true => Self::Range(first..first + positions.len()),
            false => Self::List(positions.into()),
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Range(range) => range.len(),
            Self::List(list) => list.len(),
        }
    }

    /// The picks at `places`, as runs of neighbours.
    pub fn runs(&self, places: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let (whole, list) = match self {
            Self::Range(range) => {
                (Some(range.start + places.start..range.start + places.end), &[][..])
            }
            Self::List(list) => (None, &list[places]),
        };
        let run =
            |neighbours: &[u32]| neighbours[0] as usize..neighbours[0] as usize + neighbours.len();
        whole.into_iter().chain(list.chunk_by(|a, b| a + 1 == *b).map(run))
    }

    pub fn positions(&self) -> impl Iterator<Item = usize> {
        self.runs(0..self.len()).flatten()
    }

    /// The picks at `places`.
    pub fn select(&self, places: &Self) -> Self {
        match (self, places) {
            (Self::Range(all), Self::Range(some)) => {
                Self::Range(all.start + some.start..all.start + some.end)
            }
            _ => {
                let runs = places.runs(0..places.len()).flat_map(|run| self.runs(run));
                Self::list(runs.flatten().map(|position| position as u32).collect())
            }
        }
    }

    pub fn is_all_of(&self, len: usize) -> bool {
        matches!(self, Self::Range(range) if range.len() == len)
    }
}

/// Where the positions of an axis go in one that is at least as long. No two go to the same place.
#[derive(Clone)]
pub(crate) struct Placement {
    pub targets: Picks,
    /// The length of the new axis.
    pub len: usize,
}

impl Placement {
    /// `count` positions, in their order, from `start` on.
    pub fn at(start: usize, count: usize, len: usize) -> Self {
        Self { targets: Picks::Range(start..start + count), len }
    }

    /// The numbers of empty positions before and after, if there are no others and the order stays.
    pub fn margins(&self) -> Option<[usize; 2]> {
        match &self.targets {
            Picks::Range(range) => Some([range.start, self.len - range.end]),
            Picks::List(_) => None,
        }
    }

    pub fn list(&self) -> Option<&[u32]> {
        match &self.targets {
            Picks::Range(_) => None,
            Picks::List(list) => Some(list),
        }
    }

    /// Where each new position comes from. The empty ones come from just past the end.
    pub fn origins(&self) -> Picks {
        let mut origins = vec![self.targets.len() as u32; self.len];
        let targets = self.targets.positions();
        targets.zip(0..).for_each(|(target, origin)| origins[target] = origin);
        Picks::list(origins)
    }
}

impl Selection {
    /// `axis` is what errors call a position, such as "row".
    pub(crate) fn resolve(
        self,
        axis: &'static str,
        len: usize,
        names: Option<&Names>,
    ) -> Result<Picks> {
        let out_of_range = |position| Error::OutOfRange { axis, position, len };
        let positions = match self {
            Self::Range { start, end } => {
                let end = end.unwrap_or(len.max(start));
                return match end <= len {
                    true => Ok(Picks::Range(start.min(end)..end)),
                    false => Err(out_of_range(saturate(start.max(end - 1)))),
                };
            }
            Self::Slice { start, stop, step } => match Stride::of_slice(start, stop, step, len)? {
                stride if stride.step == 1 => return Ok(Picks::Range(stride.span())),
                stride => (0..stride.len).map(|place| stride.at(place) as u32).collect(),
            },
            Self::Positions(positions) => {
                let resolve = |position: i64| {
                    let resolved = if position < 0 { position + len as i64 } else { position };
                    let exists = (0..len as i64).contains(&resolved);
                    exists.then_some(resolved as u32).ok_or_else(|| out_of_range(position))
                };
                positions.into_iter().map(resolve).collect::<Result<_>>()?
            }
            Self::Mask(mask) if mask.len() != len => {
                return Err(Error::MaskLength { axis, mask: mask.len(), len });
            }
            Self::Mask(mask) => (0..len as u32).filter(|&i| mask[i as usize]).collect(),
            Self::Names(wanted) => match names {
                Some(names) => names.positions(&wanted, axis)?,
                None if wanted.is_empty() => Vec::new(),
                None => return Err(Error::Name(format!("the matrix has no {axis} names"))),
            },
        };
        super::check_shape([positions.len(), 0]).map_err(Error::Invalid)?;
        Ok(Picks::list(positions))
    }
}
