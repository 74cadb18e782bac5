//! A tile: one block for each field, and what the index knows of it.

use serde::{Deserialize, Serialize};

use super::schema::{Field, Schema};
use crate::codec::tile::Codec;
use crate::column::Column;
use crate::column::block::{self, encode_column};
use crate::column::kind::{Interval, Key, Kind, Rect};
use crate::expr::Bounds;
use crate::fragment::{Extent, FragmentReader, FragmentWriter, Sealed};

use crate::{Error, Result};

#[derive(Serialize, Deserialize)]
pub(super) struct Tile {
    /// Around its cells. A dense tile has all the cells in it.
    pub rect: Rect,
    pub cells: u64,
    /// Its size in memory.
    pub decoded_bytes: u64,
    /// The coordinates of a sparse tile's first cell.
    pub first: Vec<Key>,
    /// One for each dimension of a sparse array, and then for each attribute.
    pub blocks: Vec<Block>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Block {
    pub extent: Extent,
    stats: Stats,
}

#[derive(Serialize, Deserialize)]
struct Stats {
    /// Around the numbers that are not NaN. Strings have none.
    range: Option<Interval>,
    nulls: u64,
    nans: u64,
}

impl Block {
    pub fn bounds(&self, kind: &Kind) -> Bounds {
        Bounds::new(self.stats.range.as_ref(), self.stats.nans > 0, kind)
    }
}

/// A tile that is ready to be written.
pub(super) struct Encoded {
    rect: Option<Rect>,
    cells: u64,
    decoded_bytes: u64,
    first: Vec<Key>,
    blocks: Vec<(Sealed<Vec<u8>>, Stats)>,
}

/// Encodes neighbouring tiles. Codecs are chosen for the first, and kept for the rest.
pub(super) struct Encoder<'a> {
    schema: &'a Schema,
    codecs: Vec<Codec>,
}

impl<'a> Encoder<'a> {
    pub fn new(schema: &'a Schema) -> Self {
        let stored = schema.fields().skip(schema.dims.len() - schema.stored_dims());
        Self { schema, codecs: stored.map(|field| field.codec).collect() }
    }

    /// A dense tile comes with its `rect`. A sparse one's is that of its coordinates.
    pub fn encode(&mut self, rect: Option<Rect>, columns: &[Column]) -> Encoded {
        let dims = self.schema.stored_dims();
        let mut bounds = Vec::new();
        let encode = |(i, (column, codec)): (usize, (&Column, &mut Codec))| {
            let is_number = column.kind.dtype().is_some();
            let (range, nans) = if is_number || i < dims { column.range() } else { (None, 0) };
            bounds.extend(range.clone().filter(|_| i < dims));
            let nulls = column.validity.iter().flatten().filter(|&&flag| flag == 0).count() as u64;
            let stats = Stats { range: range.filter(|_| is_number), nulls, nans };
            (Sealed::new(encode_column(column, codec)), stats)
        };
        let blocks = columns.iter().zip(&mut self.codecs).enumerate().map(encode).collect();
        let first = columns[..dims].iter().map(|column| column.key(0)).collect();
        let decoded_bytes = columns.iter().map(Column::decoded_bytes).sum();
        Encoded {
            decoded_bytes,
            rect: rect.or(Some(bounds)),
            cells: columns[0].len as u64,
            first,
            blocks,
        }
    }
}

impl Encoded {
    pub fn write(self, file: &mut FragmentWriter) -> Result<Tile> {
        let write = |(bytes, stats)| Ok(Block { extent: file.append(&bytes)?, stats });
        let blocks = self.blocks.into_iter().map(write).collect::<Result<_>>()?;
        Ok(Tile {
            rect: self.rect.unwrap_or_default(),
            cells: self.cells,
            decoded_bytes: self.decoded_bytes,
            first: self.first,
            blocks,
        })
    }
}

pub(super) fn malformed(file: &FragmentReader) -> Error {
    file.damaged("a tile does not fit the array's schema")
}

pub(super) fn decode_column(
    file: &FragmentReader,
    block: &[u8],
    field: Field,
    cells: u64,
) -> Result<Column> {
    block::decode_column(file, block, field.kind, field.nullable, cells as usize)
}
