//! A numeric dataset of one or two dimensions.

use std::ops::Range;
use std::sync::Arc;

use hdf5::Datatype;
use hdf5::datatype::ByteOrder;
use hdf5::types::TypeDescriptor;

use super::chunks::Chunks;
use super::ffi::Stored;
use super::{Node, Place};
use crate::dtype::with_dtype;
use crate::formats::tree::{Node as _, Rect, as_2d};
use crate::matrix::foreign::Elements;
use crate::{DType, Error, Result};

struct Numbers {
    place: Place,
    dtype: DType,
    /// What libhdf5 is asked to convert to.
    native: Datatype,
    shape: [usize; 2],
    tile: [usize; 2],
    /// `None` leaves all reading to libhdf5.
    chunks: Option<Chunks>,
    is_big_endian: bool,
}

pub(super) fn open(node: &Node, rank: usize) -> Result<Arc<dyn Elements>> {
    let (dataset, dims) = (node.dataset()?, node.shape()?);
    let Some(shape) = as_2d(&dims, 1).filter(|_| dims.len() == rank) else {
        return Err(node.damaged(format!("has {} dimensions, not {rank}", dims.len())));
    };
    let stored = node.check(dataset.dtype())?;
    let descriptor = node.check(stored.to_descriptor())?;
    let not_numbers = || node.damaged(format!("holds {descriptor}, not plain numbers"));
    let dtype = dtype_of(&descriptor).ok_or_else(not_numbers)?;
    if shape[0].checked_mul(shape[1]).is_none_or(|len| len > 1 << 56) {
        return Err(node.damaged(format!("the shape {dims:?} is too large")));
    }

    let native = node.check(Datatype::from_descriptor(&descriptor))?;
    let is_big_endian = dtype.size() > 1 && stored.byte_order() == ByteOrder::BigEndian;
    let is_ordinary = dtype == DType::Bool
        || stored.with_byte_order(ByteOrder::LittleEndian).is_ok_and(|little| little == native);
    let chunks = Chunks::locate(node, &dataset, shape, dtype.size())?.filter(|_| is_ordinary);
    let chunk = || dataset.chunk().and_then(|dims| as_2d(&dims, 1)).unwrap_or([1, 1]);
    let tile = chunks.as_ref().map_or_else(chunk, Chunks::tile);
    Ok(Arc::new(Numbers {
        place: node.place.clone(),
        tile,
        dtype,
        native,
        shape,
        chunks,
        is_big_endian,
    }))
}

/// An enumeration counts as its integers, as it does to h5py.
pub(super) fn dtype_of(descriptor: &TypeDescriptor) -> Option<DType> {
    match descriptor {
        TypeDescriptor::Enum(choices) => dtype_of(&choices.base_type()),
        _ => DType::ALL.into_iter().find(|&dtype| super::output::descriptor(dtype) == *descriptor),
    }
}

impl Numbers {
    fn read_by_library(&self, [rows, cols]: Rect, out: &mut [u8]) -> Result<()> {
        let node = self.place.open()?;
        let dataset = node.dataset()?;
        let space = node.check(dataset.space())?;
        let selection =
            if space.ndim() == 1 { space.select(cols) } else { space.select((rows, cols)) };
        node.check(Stored::Dataset(&dataset, &node.check(selection)?).read(&self.native, out))
    }
}

impl Elements for Numbers {
    fn dtype(&self) -> DType {
        self.dtype
    }

    fn shape(&self) -> [usize; 2] {
        self.shape
    }

    fn tile(&self) -> [usize; 2] {
        self.tile
    }

    fn read(&self, rows: Range<usize>, cols: Range<usize>, out: &mut [u8]) -> Result<()> {
        let rect = [rows, cols];
        match &self.chunks {
            _ if out.is_empty() => {}
            Some(chunks) if chunks.read(&rect, out)? => {
                if self.is_big_endian {
                    with_dtype!(self.dtype, T => swap_bytes::<{ size_of::<T>() }>(out));
                }
            }
            // libhdf5 knows what fills the chunks that were never written.
            _ => self.read_by_library(rect, out)?,
        }
        Ok(())
    }

    fn damaged(&self, cause: String) -> Error {
        self.place.damaged(cause)
    }
}

fn swap_bytes<const SIZE: usize>(bytes: &mut [u8]) {
    bytes.as_chunks_mut::<SIZE>().0.iter_mut().for_each(|value| value.reverse());
}
