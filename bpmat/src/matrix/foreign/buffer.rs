//! Numbers in memory that someone else allocated.

use std::ops::Range;

use bytemuck::Pod;

use super::Elements;
use crate::{DType, Error, Result, Value};

/// A list of numbers of any [`DType`]. A `Vec` converts into it without a copy.
pub struct Buffer {
    dtype: DType,
    owner: Box<dyn AsRef<[u8]> + Send + Sync>,
}

struct Bytes<T>(Vec<T>);

impl<T: Pod> AsRef<[u8]> for Bytes<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

impl Buffer {
    /// The values of type `dtype` that `owner` holds, in the machine's byte order.
    pub fn from_owner(dtype: DType, owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self { dtype, owner: Box::new(owner) }
    }

    /// Integers that are known not to be negative, such as `usize`.
    pub(in crate::matrix) fn unsigned<I: Pod + Send + Sync>(integers: Vec<I>) -> Self {
        let dtype =
            [DType::U8, DType::U16, DType::U32, DType::U64][size_of::<I>().ilog2() as usize];
        Self::from_owner(dtype, Bytes(integers))
    }

    pub(crate) fn dtype(&self) -> DType {
        self.dtype
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        (*self.owner).as_ref()
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes().len() / self.dtype.size()
    }

    pub(super) fn shaped(self, name: &'static str, shape: [usize; 2]) -> impl Elements {
        Shaped { buffer: self, name, shape }
    }
}

impl<T: Value> From<Vec<T>> for Buffer {
    fn from(values: Vec<T>) -> Self {
        Self::from_owner(T::DTYPE, Bytes(values))
    }
}

struct Shaped {
    buffer: Buffer,
    name: &'static str,
    shape: [usize; 2],
}

impl Elements for Shaped {
    fn dtype(&self) -> DType {
        self.buffer.dtype
    }

    fn shape(&self) -> [usize; 2] {
        self.shape
    }

    fn read(&self, rows: Range<usize>, cols: Range<usize>, out: &mut [u8]) -> Result<()> {
        let (bytes, size) = (self.buffer.bytes(), self.dtype().size());
        for (row, out) in rows.zip(out.chunks_mut((cols.len() * size).max(1))) {
            out.copy_from_slice(&bytes[(row * self.shape[1] + cols.start) * size..][..out.len()]);
        }
        Ok(())
    }

    fn damaged(&self, cause: String) -> Error {
        Error::Invalid(format!("{}: {cause}", self.name))
    }
}
