//! A numeric file: an 8-byte tag, then little-endian values.

use std::borrow::Cow;
use std::ops::Range;

use crate::storage::{Appender, Blob, Folder, Sink};
use crate::{DType, Error, Result, Value};

pub(super) fn tag(dtype: DType) -> &'static str {
    match dtype {
        DType::U32 => "UINT32v1",
        DType::U64 => "UINT64v1",
        DType::F32 => "FLOATSv1",
        DType::F64 => "DOUBLEv1",
        // Other types are only ever spilled.
        _ => "SCRATCH_",
    }
}

pub(super) fn create<'a>(
    sink: &'a dyn Sink,
    name: &str,
    dtype: DType,
) -> Result<Box<dyn Appender + 'a>> {
    let mut file = sink.create(name)?;
    file.append(tag(dtype).as_bytes())?;
    Ok(file)
}

pub(super) fn write<T: Value>(sink: &dyn Sink, name: &str, values: &[T]) -> Result<()> {
    sink.put(name, &[tag(T::DTYPE).as_bytes(), bytemuck::cast_slice(values)].concat())
}

pub(super) struct Array {
    /// What follows the tag.
    blob: Blob,
    size: u64,
}

impl Array {
    pub fn open(folder: &Folder, name: &str, dtype: DType) -> Result<Self> {
        let (file, tag, size) = (folder.get(name)?, tag(dtype), dtype.size() as u64);
        if *file.read(0..8)? != *tag.as_bytes() {
            return Err(file.damaged(format!("does not start with {tag}")));
        }
        if !file.len().is_multiple_of(size) {
            return Err(file.damaged("cut short in the middle of a value"));
        }
        Ok(Self { blob: file.slice(8..file.len())?, size })
    }

    /// This array, if it has the `len` values that the file `authority` calls for.
    pub fn holding(self, len: u64, authority: &str) -> Result<Self> {
        match self.len() {
            found if found >= len => Ok(self),
            found => {
                Err(self.damaged(format!("has {found} values, but {authority} calls for {len}")))
            }
        }
    }

    pub fn len(&self) -> u64 {
        self.blob.len() / self.size
    }

    pub fn is_lazy(&self) -> bool {
        self.blob.is_lazy()
    }

    pub fn is_remote(&self) -> bool {
        self.blob.is_remote()
    }

    pub fn damaged(&self, cause: String) -> Error {
        self.blob.damaged(cause)
    }

    /// The bytes of each range of values, requested together.
    pub fn read(&self, ranges: impl Iterator<Item = Range<u64>>) -> Result<Vec<Cow<'_, [u8]>>> {
        self.blob.read_ranges(ranges.map(|range| self.bytes(range)))
    }

    pub fn will_read(&self, ranges: impl Iterator<Item = Range<u64>>) {
        self.blob.will_read(ranges.map(|range| self.bytes(range)));
    }

    fn bytes(&self, values: Range<u64>) -> Range<u64> {
        values.start.saturating_mul(self.size)..values.end.saturating_mul(self.size)
    }

    /// One value of an array of integers.
    pub fn get(&self, position: u64) -> Result<u64> {
        Ok(self.integer(&self.read([position..position + 1].into_iter())?[0], 0))
    }

    /// The `i`th integer of some bytes of this array.
    #[inline]
    pub fn integer(&self, bytes: &[u8], i: usize) -> u64 {
        if self.size == 8 { element::<u64>(bytes, i) } else { element::<u32>(bytes, i).into() }
    }
}

#[inline(always)]
pub(super) fn element<T: Value>(bytes: &[u8], i: usize) -> T {
    bytemuck::pod_read_unaligned(&bytes[i * size_of::<T>()..][..size_of::<T>()])
}
