//! A column as one block of a fragment.

use super::{Column, Kind};
use crate::codec::tile::{Codec, decode};
use crate::fragment::FragmentReader;
use crate::runtime::arbitrary;
use crate::{DType, Result};

/// Numbers, or the bytes of strings, come first. Then come any other parts, each with its length
/// after it, so that plain numbers need no copy.
pub(crate) fn encode_column(column: &Column, codec: &mut Codec) -> Vec<u8> {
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

/// Decodes a block into room for all its values. Returns the heap of its strings.
pub(crate) fn decode_into(
    file: &FragmentReader,
    mut block: &[u8],
    kind: &Kind,
    (values, validity): (&mut [u8], Option<&mut [u8]>),
) -> Result<Vec<u8>> {
    let bad = || file.damaged("a block does not hold the values that it should");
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

pub(crate) fn decode_column(
    file: &FragmentReader,
    block: &[u8],
    kind: &Kind,
    nullable: bool,
    len: usize,
) -> Result<Column> {
    let mut column = Column::unset(kind, nullable, len)?;
    column.heap = decode_into(file, block, kind, column.parts_mut())?.into();
    Ok(column)
}
