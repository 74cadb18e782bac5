//! Writing chunks from many threads. Each compresses its own, and libhdf5 only places them.

use hdf5::{Dataset, Extent};
use libdeflater::{CompressionLvl, Compressor};

use super::output::descriptor;
use super::{Output, ffi};
use crate::formats::tree::ChunkSink;
use crate::runtime::Scratch;
use crate::{DType, Error, Result};

pub(in crate::formats) struct ChunkWriter {
    output: Output,
    dataset: Dataset,
    shape: Vec<usize>,
    chunk_rows: usize,
}

impl Output {
    /// A dataset of numbers, whose first axis can be resized.
    pub fn chunked(
        &self,
        name: &str,
        dtype: DType,
        shape: &[usize],
        chunk: &[usize],
    ) -> Result<ChunkWriter> {
        let mut extents: Vec<_> = shape.iter().map(|&len| Extent::fixed(len)).collect();
        extents[0] = Extent::resizable(shape[0]);
        let mut builder = self.group.new_dataset_builder().chunk(chunk);
        if let Some(level) = self.gzip {
            builder = builder.deflate(level);
        }
        let dataset =
            self.check(builder.empty_as(descriptor(dtype)).shape(extents).create(name))?;
        Ok(ChunkWriter { output: self.clone(), dataset, shape: shape.into(), chunk_rows: chunk[0] })
    }
}

impl ChunkWriter {
    /// Compresses and writes whole chunks. `fill` is given the function that takes each, with the
    /// position of its first element.
    pub fn write(
        &self,
        fill: impl FnOnce(&mut dyn FnMut(&[u64], &[u8]) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        let level = |level: u8| CompressionLvl::new(level.into()).unwrap_or_default();
        let mut compressor = self.output.gzip.map(level).map(Compressor::new);
        fill(&mut |start, chunk| {
            let Some(compressor) = &mut compressor else {
                return self.output.check(ffi::write_chunk(&self.dataset, start, chunk));
            };
            let mut packed = Scratch::new(compressor.zlib_compress_bound(chunk.len()))?;
            let len = compressor
                .zlib_compress(chunk, &mut packed)
                .map_err(|error| Error::Invalid(error.to_string()))?;
            self.output.check(ffi::write_chunk(&self.dataset, start, &packed[..len]))
        })
    }
}

impl ChunkSink for ChunkWriter {
    fn put(&self, number: usize, chunk: &[u8]) -> Result<()> {
        let mut start = vec![0; self.shape.len()];
        start[0] = (number * self.chunk_rows) as u64;
        self.write(|put| put(&start, chunk))
    }

    fn resize(&self, rows: usize) -> Result<()> {
        self.output.check(self.dataset.resize([&[rows], &self.shape[1..]].concat()))
    }
}
