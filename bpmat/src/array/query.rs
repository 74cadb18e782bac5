//! What to read, and what a read gives.

use std::ops::{RangeFrom, RangeFull, RangeInclusive, RangeToInclusive};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ndarray::ArrayViewD;

use super::schema::{Dim, Schema};
use crate::column::Column;
use crate::column::kind::{Interval, Key, Rect, Scalar};
use crate::fragment::Extent;
use crate::{Error, Result, Value};

/// Coordinates from `low` to `high`, inclusive. An open end is that of the domain.
#[derive(Clone, Debug, Default, PartialEq)]
#[allow(missing_docs)]
pub struct Span {
    pub low: Option<Scalar>,
    pub high: Option<Scalar>,
}

impl<T: Into<Scalar>> From<RangeInclusive<T>> for Span {
    fn from(range: RangeInclusive<T>) -> Self {
        let (low, high) = range.into_inner();
        Self { low: Some(low.into()), high: Some(high.into()) }
    }
}

impl<T: Into<Scalar>> From<RangeFrom<T>> for Span {
    fn from(range: RangeFrom<T>) -> Self {
        Self { low: Some(range.start.into()), high: None }
    }
}

impl<T: Into<Scalar>> From<RangeToInclusive<T>> for Span {
    fn from(range: RangeToInclusive<T>) -> Self {
        Self { low: None, high: Some(range.end.into()) }
    }
}

impl From<RangeFull> for Span {
    fn from(_: RangeFull) -> Self {
        Self::default()
    }
}

impl Span {
    /// `None` if it holds no coordinate.
    pub(super) fn resolve(&self, dim: &Dim) -> Result<Option<Interval>> {
        let Dim { kind, domain, .. } = dim;
        let key = |value: &Scalar| match (Key::new(value, kind), dim.bounds()) {
            (Some(key), None) => Ok(key),
            (Some(key), Some((low, high))) if (low..=high).contains(&key.number()) => Ok(key),
            _ => Err(outside(dim, value)),
        };
        let ends = domain.as_ref().map(|(low, high)| (low, high)).unzip();
        let low = self.low.as_ref().or(ends.0).map_or(Ok(Key::Bytes(Vec::new())), key)?;
        let high = self.high.as_ref().or(ends.1).map_or(Ok(Key::End), key)?;
        Ok((low <= high).then_some((low, high)))
    }
}

pub(super) fn outside(Dim { name, kind, domain, .. }: &Dim, value: &Scalar) -> Error {
    Error::OutsideDomain(match domain {
        Some((low, high)) => {
            format!("{value} is not in dimension {name:?}, which has {kind} from {low} to {high}")
        }
        None => format!("{value} is not in dimension {name:?}, which has strings"),
    })
}

/// Some cells and fields of an array. The default is all cells and all attributes, with a sparse
/// array's coordinates.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// For each dimension, the spans wanted. Dimensions past the end of the list are whole.
    pub spans: Vec<Vec<Span>>,
    /// The dimensions and attributes wanted, by name.
    pub fields: Option<Vec<String>>,
    /// What a cell's fields must meet, written as an [expression](crate::nd::Expr::parse). A sparse
    /// array's other cells are left out, and a dense array's read as their fill values.
    pub condition: Option<String>,
}

impl Query {
    /// The box with one span for each of the first dimensions.
    pub fn new(spans: impl IntoIterator<Item = impl Into<Span>>) -> Self {
        Self { spans: spans.into_iter().map(|span| vec![span.into()]).collect(), ..Self::default() }
    }

    /// This query for only the named dimensions and attributes.
    pub fn with_fields(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { fields: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// This query for only the cells that meet a condition.
    pub fn with_condition(self, condition: &str) -> Self {
        Self { condition: Some(condition.into()), ..self }
    }

    /// The intervals of each dimension, as given.
    pub(super) fn intervals(&self, schema: &Schema) -> Result<Vec<Vec<Interval>>> {
        let (given, dims) = (self.spans.len(), schema.dims.len());
        if given > dims {
            return Err(Error::OutsideDomain(format!(
                "the array has {dims} dimensions, but {given} were indexed"
            )));
        }
        let whole = [Span::default()];
        let resolve = |(i, dim)| {
            let spans: &[Span] = self.spans.get(i).map_or(&whole, Vec::as_slice);
            spans.iter().filter_map(|span| span.resolve(dim).transpose()).collect()
        };
        schema.dims.iter().enumerate().map(resolve).collect()
    }

    /// The fields wanted, as positions in [`Schema::fields`].
    pub(super) fn positions(&self, schema: &Schema) -> Result<Vec<usize>> {
        let Some(names) = &self.fields else {
            return Ok((if schema.sparse { 0 } else { schema.dims.len() }
                ..schema.fields().count())
                .collect());
        };
        names.iter().map(|name| position(schema, name)).collect()
    }
}

/// That of a field in [`Schema::fields`].
pub(super) fn position(schema: &Schema, name: &str) -> Result<usize> {
    let missing = || Error::Name(format!("there is no dimension or attribute {name:?}"));
    schema.fields().position(|field| field.name == name).ok_or_else(missing)
}

/// For each dimension, sorted intervals that don't overlap.
pub(super) struct Region(Vec<Vec<Interval>>);

impl Region {
    pub fn new(mut intervals: Vec<Vec<Interval>>) -> Self {
        for intervals in &mut intervals {
            intervals.sort();
            intervals.dedup_by(|(low, high), (_, end)| {
                let overlaps = low <= end;
                if overlaps && high > end {
                    std::mem::swap(high, end);
                }
                overlaps
            });
        }
        Self(intervals)
    }

    /// The first interval of `dim` that reaches `key`.
    fn reaching(&self, dim: usize, key: &Key) -> Option<&Interval> {
        let intervals = self.0.get(dim)?;
        intervals.get(intervals.partition_point(|(_, high)| high < key))
    }

    pub fn meets(&self, rect: &Rect) -> bool {
        rect.iter().enumerate().all(|(dim, (low, high))| {
            self.reaching(dim, low).is_some_and(|(start, _)| start <= high)
        })
    }

    pub fn covers(&self, dim: usize, (low, high): &Interval) -> bool {
        self.reaching(dim, low).is_some_and(|(start, end)| start <= low && high <= end)
    }

    /// Clears the flag of each coordinate that is not wanted.
    pub fn filter(&self, dim: usize, coordinates: &Column, is_wanted: &mut [bool]) {
        let (intervals, all) = (&self.0[dim], 0..coordinates.len);
        match (coordinates.strings(), intervals.as_slice()) {
            (Some(strings), _) => {
                is_wanted.iter_mut().zip(strings).for_each(|(is_wanted, string)| {
                    let before = intervals.partition_point(|(low, _)| low.bytes() <= string);
                    *is_wanted &= intervals[..before]
                        .last()
                        .is_some_and(|(_, high)| *high == Key::End || string <= high.bytes());
                })
            }
            (None, [(low, high)]) => {
                let (low, len) = (low.number(), high.number() - low.number());
                coordinates
                    .for_each_ordinal(all, |i, at| is_wanted[i] &= at.wrapping_sub(low) <= len);
            }
            (None, _) => coordinates.for_each_ordinal(all, |i, at| {
                let at = Key::Ordinal(at);
                is_wanted[i] &= self.reaching(dim, &at).is_some_and(|(low, _)| *low <= at);
            }),
        }
    }
}

/// What a read cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Touched {
    /// The tiles that were read.
    pub tiles: u64,
    /// The stored bytes of their blocks that were read.
    pub bytes: u64,
}

#[derive(Default)]
pub(crate) struct Meter {
    tiles: AtomicU64,
    bytes: AtomicU64,
}

impl Meter {
    pub fn add(&self, tiles: usize, extents: &[Extent]) {
        self.tiles.fetch_add(tiles as u64, Relaxed);
        self.bytes.fetch_add(extents.iter().map(|extent| extent.bytes).sum(), Relaxed);
    }

    pub fn total(&self) -> Touched {
        Touched { tiles: self.tiles.load(Relaxed), bytes: self.bytes.load(Relaxed) }
    }
}

/// The cells that a read found.
#[derive(Clone, Debug)]
pub struct Cells {
    /// The shape of a dense result, whose columns are in row-major order, or the number of cells
    /// of a sparse one.
    pub shape: Vec<usize>,
    /// Each field that was asked for, with its name.
    pub columns: Vec<(String, Column)>,
    /// What reading them cost.
    pub touched: Touched,
}

impl Cells {
    /// The column of a field.
    pub fn column(&self, name: &str) -> Result<&Column> {
        let found = self.columns.iter().find(|(found, _)| found == name);
        found.map(|(_, column)| column).ok_or_else(|| Error::Name(format!("{name:?} was not read")))
    }

    /// The numbers of a field, in the shape of the result.
    pub fn view<T: Value>(&self, name: &str) -> Result<ArrayViewD<'_, T>> {
        let column = self.column(name)?;
        let view =
            column.as_slice().and_then(|values| ArrayViewD::from_shape(&*self.shape, values).ok());
        view.ok_or_else(|| {
            Error::Invalid(format!("{name:?} holds {}, not {}", column.kind, T::DTYPE))
        })
    }
}
