//! Room for decoded vectors: borrowed from a result, or scratch.

use std::ops::Range;

use super::plan::Span;
use super::sort::is_canonical;
use super::source::{Run, Source};

use crate::runtime::Scratch;
use crate::{DType, Error, Result, Value};

/// Where a source puts vectors: the length of each, and their entries end to end.
pub(super) struct Slots<'a> {
    pub lens: &'a mut [u32],
    pub indices: &'a mut [u32],
    /// Values of `dtype`, aligned as such.
    pub values: &'a mut [u8],
    pub dtype: DType,
    /// The caller doesn't need each vector's indices to increase, which may save the source some
    /// work.
    pub any_order: bool,
}

impl Slots<'_> {
    /// The room for some of the vectors, after the first `entries` entries.
    pub fn part(&mut self, vectors: Range<usize>, entries: usize) -> Slots<'_> {
        Slots {
            lens: &mut self.lens[vectors],
            indices: &mut self.indices[entries..],
            values: &mut self.values[entries * self.dtype.size()..],
            dtype: self.dtype,
            any_order: self.any_order,
        }
    }

    /// Has `read` decode each run into its own part, and returns the number of entries.
    pub fn fill_by_run(
        mut self,
        runs: &[Run],
        mut read: impl FnMut(&Run, Slots) -> Result<usize>,
    ) -> Result<usize> {
        let (mut vectors, mut entries) = (0, 0);
        for run in runs {
            entries += read(run, self.part(vectors..vectors + run.len(), entries))?;
            vectors += run.len();
        }
        Ok(entries)
    }

    /// The indices and values of `len` entries. They fit unless the input has changed since its
    /// capacity was taken.
    #[inline]
    pub fn entries(&mut self, start: usize, len: usize) -> Result<(&mut [u32], &mut [u8])> {
        let (end, size) = (start + len, self.dtype.size());
        match self.indices.get_mut(start..end) {
            Some(indices) => Ok((indices, &mut self.values[start * size..end * size])),
            None => Err(changed()),
        }
    }
}

pub(super) fn changed() -> Error {
    Error::Invalid("the matrix changed while it was being read".into())
}

/// Vectors in scratch memory.
pub(crate) struct Batch {
    lens: Scratch<u32>,
    indices: Scratch<u32>,
    values: Scratch<u8>,
    dtype: DType,
    vectors: usize,
    entries: usize,
}

impl Batch {
    pub fn with_capacity(vectors: usize, entries: usize, dtype: DType) -> Result<Self> {
        let (lens, indices) = (Scratch::new(vectors)?, Scratch::new(entries)?);
        let values = Scratch::new(entries * dtype.size())?;
        Ok(Self { lens, indices, values, dtype, vectors: 0, entries: 0 })
    }

    pub(super) fn read<S: Source + ?Sized>(source: &S, span: &Span) -> Result<Self> {
        let vectors = span.vectors.len();
        let mut batch = Self::with_capacity(vectors, span.capacity, source.info().dtype)?;
        batch.append(vectors, |out| source.read(std::slice::from_ref(&span.vectors), out))?;
        Ok(batch)
    }

    /// As [`Batch::read`], but a vector's entries may be in any order.
    pub(super) fn read_unordered(source: &dyn Source, span: &Span) -> Result<Self> {
        let (vectors, runs) = (span.vectors.len(), std::slice::from_ref(&span.vectors));
        let mut batch = Self::with_capacity(vectors, span.capacity, source.info().dtype)?;
        batch.append(vectors, |out| source.read(runs, Slots { any_order: true, ..out }))?;
        Ok(batch)
    }

    /// Adds the vectors that `fill` decodes. It returns their number of entries.
    pub(super) fn append(
        &mut self,
        vectors: usize,
        fill: impl FnOnce(Slots) -> Result<usize>,
    ) -> Result<()> {
        let Self { lens, indices, values, dtype, .. } = self;
        let mut slots = Slots { lens, indices, values, dtype: *dtype, any_order: false };
        self.entries += fill(slots.part(self.vectors..self.vectors + vectors, self.entries))?;
        self.vectors += vectors;
        Ok(())
    }

    pub(super) fn has_room(&self, span: &Span) -> bool {
        self.vectors + span.vectors.len() <= self.lens.len()
            && self.entries + span.capacity <= self.indices.len()
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn entries(&self) -> usize {
        self.entries
    }

    pub fn lens(&self) -> &[u32] {
        &self.lens[..self.vectors]
    }

    pub fn indices(&self) -> &[u32] {
        &self.indices[..self.entries]
    }

    /// The values, as their own type or as bytes.
    pub fn values<T: Value>(&self) -> &[T] {
        bytemuck::cast_slice(&self.values[..self.entries * self.dtype.size()])
    }

    /// Fills dense vectors of `len`. Each is cleared just before, which brings it into the cache.
    pub fn scatter_into<T: Value>(&self, dense: &mut [T], len: usize) {
        for (vector, (indices, values)) in dense.chunks_mut(len.max(1)).zip(self.iter::<T>()) {
            if indices.len() == len && is_canonical(indices, len) {
                vector.copy_from_slice(values);
                continue;
            }
            vector.fill(T::zeroed());
            indices.iter().zip(values).for_each(|(&index, &value)| vector[index as usize] = value);
        }
    }

    /// The indices and values of each vector.
    pub fn iter<T: Value>(&self) -> impl Iterator<Item = (&[u32], &[T])> {
        let (indices, values, mut end) = (self.indices(), self.values(), 0);
        self.lens().iter().map(move |&len| {
            let entries = end..end + len as usize;
            end = entries.end;
            (&indices[entries.clone()], &values[entries])
        })
    }
}
