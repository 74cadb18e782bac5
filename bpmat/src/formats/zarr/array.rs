//! The values of an array.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use serde_json::{Value, json};
use zarrs::array::{ArrayBytes, ArrayShardedExt, ArraySubset, CodecOptions, FromArrayBytes};

use super::element::Element;
use super::store::Chunks;
use crate::dataset::Series;
use crate::formats::tree::{self, Blame, Tiles, as_2d};
use crate::matrix::foreign::Elements;
use crate::{Column, DType, Error, Result};

/// A read of fewer bytes than this is mostly the opening of a shard.
const GOOD_READ: usize = 1 << 20;

/// Options that keep `zarrs` to the thread that calls it.
pub(super) fn alone() -> CodecOptions {
    CodecOptions::default().with_concurrent_target(1).with_chunk_concurrent_minimum(1)
}

/// The array that `about` describes, at the top of `storage`.
pub(super) fn describe<S>(
    storage: S,
    mut about: Value,
    element: &Element,
) -> Result<zarrs::array::Array<S>, Box<dyn std::error::Error>> {
    if element.is_opaque() {
        let size = element.size();
        match about.get("dtype") {
            Some(_) => about["dtype"] = format!("|V{size}").into(),
            None => about["data_type"] = format!("r{}", 8 * size).into(),
        }
        about["fill_value"] = json!(element.bytes_of(&about["fill_value"]));
    }
    Ok(zarrs::array::Array::new_with_metadata(storage.into(), "/", serde_json::from_value(about)?)?)
}

pub(super) struct Array {
    inner: zarrs::array::Array<Chunks>,
    element: Element,
    shape: Vec<usize>,
    /// The shape of the pieces that are best read whole.
    tile: Vec<usize>,
    blame: Blame,
}

impl Array {
    pub fn open(chunks: Chunks, about: Value, element: Element, blame: Blame) -> Result<Self> {
        let inner = describe(chunks, about, &element).map_err(|error| blame.damaged(error))?;
        let shape: Vec<_> = inner.shape().iter().map(|&len| len as usize).collect();
        blame.check_size(&shape)?;
        let lens = |shape: Vec<_>| {
            Vec::from_iter(
                zarrs::array::chunk_shape_to_array_shape(&shape)
                    .into_iter()
                    .map(|len| len as usize),
            )
        };
        let chunk = match shape.contains(&0) {
            true => vec![1; shape.len()],
            false => lens(inner.chunk_shape(&vec![0; shape.len()]).map_err(|e| blame.damaged(e))?),
        };
        blame.check_size(&chunk)?;
        let mut tile = inner.effective_subchunk_shape().map_or(chunk.clone(), lens);
        let bytes = tile.iter().fold(element.size(), |all, &len| all.saturating_mul(len));
        if bytes > u32::MAX as usize {
            return Err(blame.damaged("its chunks are past the limit of 4 GiB"));
        }
        if let (Some(rows), Some(most)) = (tile.first_mut(), chunk.first()) {
            let mut multiples = (1..=GOOD_READ / bytes).rev().map(|count| count * *rows);
            *rows = multiples.find(|rows| most.is_multiple_of(*rows)).unwrap_or(*rows);
        }
        Ok(Self { inner, element, shape, tile, blame })
    }

    fn read<T: FromArrayBytes>(&self, ranges: impl Iterator<Item = Range<usize>>) -> Result<T> {
        let ranges: Vec<_> = ranges.map(|range| range.start as u64..range.end as u64).collect();
        let read = || {
            self.inner.retrieve_array_subset_opt(&ArraySubset::new_with_ranges(&ranges), &alone())
        };
        // `zarrs` trusts the lengths of strings.
        let found = catch_unwind(AssertUnwindSafe(read))
            .map_err(|_| self.blame.damaged("a chunk is malformed"))?;
        found.map_err(|error| self.blame.damaged(format!("a chunk can't be read: {error}")))
    }

    fn bytes(&self, ranges: impl Iterator<Item = Range<usize>>) -> Result<Vec<u8>> {
        let bytes = self.read::<ArrayBytes>(ranges)?.into_fixed();
        Ok(bytes.map_err(|error| self.blame.damaged(error))?.into_owned())
    }

    /// All its values, or one `field` of its records.
    pub fn series(self, field: Option<&str>) -> Result<Series> {
        self.blame.check_rows(&self.shape)?;
        let (mut part, mut start) = (self.element.clone(), 0);
        if let Element::Records(fields) = &self.element {
            let at = fields.iter().position(|(name, _)| Some(name.as_str()) == field);
            let at = at.ok_or_else(|| self.blame.damaged("holds records, not plain values"))?;
            (part, start) = (fields[at].1.clone(), fields[..at].iter().map(|f| f.1.size()).sum());
        }
        let page = tree::page(&self.shape, self.tile.first().copied().unwrap_or(1));
        Ok(Series::paged(self.shape.clone(), part.kind().into(), page, move |rows| {
            let others = self.shape.iter().skip(1).map(|&len| 0..len);
            let ranges = std::iter::once(rows).chain(others).take(self.shape.len());
            if let Element::Text = part {
                return self.read::<Vec<String>>(ranges).map(Column::from_strings);
            }
            let bytes = self.bytes(ranges)?;
            let values = bytes.chunks(self.element.size()).map(|all| &all[start..][..part.size()]);
            part.column(values).map_err(|error| self.blame.damaged(error))
        }))
    }

    pub fn numbers(self, rank: usize) -> Result<Arc<dyn Elements>> {
        let Element::Number(dtype) = self.element else {
            return Err(self.blame.damaged("holds text or records, not plain numbers"));
        };
        let shapes = as_2d(&self.shape, 1).zip(as_2d(&self.tile, 1));
        let tiled =
            shapes.and_then(|(all, tile)| Some((all, Tiles::new(all, tile, dtype.size())?)));
        match tiled.filter(|_| self.shape.len() == rank) {
            Some((shape, tiles)) => Ok(Arc::new(Numbers { array: self, dtype, shape, tiles })),
            None => {
                Err(self.blame.damaged(format!("has {} dimensions, not {rank}", self.shape.len())))
            }
        }
    }
}

struct Numbers {
    array: Array,
    dtype: DType,
    shape: [usize; 2],
    tiles: Tiles,
}

impl Elements for Numbers {
    fn dtype(&self) -> DType {
        self.dtype
    }

    fn shape(&self) -> [usize; 2] {
        self.shape
    }

    fn tile(&self) -> [usize; 2] {
        self.tiles.shape
    }

    fn read(&self, rows: Range<usize>, cols: Range<usize>, out: &mut [u8]) -> Result<()> {
        if out.is_empty() {
            return Ok(());
        }
        let Tiles { shape, across, .. } = self.tiles;
        let read = self.tiles.read(&[rows, cols], out, |part| {
            let place = [part.number / across, part.number % across].into_iter().zip(shape);
            let ranges = place.map(|(at, len)| at * len..(at + 1) * len);
            let ranges = ranges.skip(2 - self.array.shape.len());
            part.decode(|out| self.array.bytes(ranges).map(|bytes| out.copy_from_slice(&bytes)))?;
            Ok(true)
        });
        read.map(drop)
    }

    fn damaged(&self, cause: String) -> Error {
        self.array.blame.damaged(cause)
    }
}
