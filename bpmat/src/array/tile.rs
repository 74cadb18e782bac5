//! A tile: one block for each field, and what the index knows of it.

use serde::{Deserialize, Serialize};

use super::column::Column;
use super::kind::{Interval, Key, Kind, Rect};
use super::schema::{Field, Schema};
use crate::codec::tile::{Codec, decode};
use crate::fragment::{Extent, FragmentReader, FragmentWriter, Sealed};
use crate::runtime::arbitrary;
use crate::{DType, Error, Result};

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

/// Numbers, or the bytes of strings, come first. Then come any other parts, each with its length
/// after it, so that plain numbers need no copy.
fn encode_column(column: &Column, codec: &mut Codec) -> Vec<u8> {
    let mut parts = Vec::new();
    let mut block = if let Some(dtype) = column.kind.dtype() {
        *codec = codec.resolve(column.bytes(), dtype);
        codec.encode(column.bytes(), dtype)
    } else {
        let strings = || (0..column.len).map(|i| column.string(i));
        let lens: Vec<u64> = strings().map(|string| string.len() as u64).collect();
        parts.push(Codec::BitPack.encode(bytemuck::cast_slice(&lens), DType::U64));
        let mut text = Vec::new();
        strings().for_each(|string| text.extend_from_slice(string));
        *codec = codec.resolve(&text, DType::U8);
        codec.encode(&text, DType::U8)
    };
    parts.extend(column.validity.iter().map(|flags| Codec::BitPack.encode(flags, DType::U8)));
    for part in parts {
        block.extend_from_slice(&part);
        block.extend((part.len() as u64).to_le_bytes());
    }
    block
}

fn split_part<'a>(block: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (rest, len) = block.split_last_chunk()?;
    let part;
    (*block, part) = rest.split_at(rest.len().checked_sub(u64::from_le_bytes(*len) as usize)?);
    Some(part)
}

pub(super) fn malformed(file: &FragmentReader) -> Error {
    file.damaged("a tile does not fit the array's schema")
}

/// Decodes a block into room for all its values. Returns the heap of its strings.
pub(super) fn decode_into(
    file: &FragmentReader,
    mut block: &[u8],
    kind: &Kind,
    (values, validity): (&mut [u8], Option<&mut [u8]>),
) -> Result<Vec<u8>> {
    let bad = || malformed(file);
    if let Some(validity) = validity {
        split_part(&mut block)
            .and_then(|part| decode(part, DType::U8, validity))
            .ok_or_else(bad)?;
    }
    if let Some(dtype) = kind.dtype() {
        return decode(block, dtype, values).map(|()| Vec::new()).ok_or_else(bad);
    }
    let views: &mut [[u64; 2]] = bytemuck::cast_slice_mut(values);
    let mut lens = arbitrary::<u64>(views.len())?;
    split_part(&mut block)
        .and_then(|part| decode(part, DType::U64, bytemuck::cast_slice_mut(&mut lens)))
        .ok_or_else(bad)?;
    let mut end = 0u64;
    for (view, len) in views.iter_mut().zip(lens) {
        *view = [end, len];
        end = end.checked_add(len).ok_or_else(bad)?;
    }
    let mut heap = arbitrary(end as usize)?;
    decode(block, DType::U8, &mut heap).ok_or_else(bad)?;
    Ok(heap)
}

pub(super) fn decode_column(
    file: &FragmentReader,
    block: &[u8],
    field: Field,
    cells: u64,
) -> Result<Column> {
    let mut column = Column::unset(field.kind, field.nullable, cells as usize)?;
    column.heap = decode_into(file, block, field.kind, column.parts_mut())?.into();
    Ok(column)
}
