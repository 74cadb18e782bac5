//! Writing numbers from many threads. Each compresses its own chunks, and libhdf5 only places them.

use std::borrow::Cow;

use hdf5::{Dataset, Extent};
use libdeflater::{CompressionLvl, Compressor};

use super::output::descriptor;
use super::{Output, ffi};
use crate::dataset::Series;
use crate::runtime::{Scratch, Turnstile};
use crate::{DType, Error, Job, Result};

/// Small enough for a reader that wants a few cells, and large enough to compress well.
const CHUNK_BYTES: usize = 256 << 10;

/// A dataset that is filled from start to end. A chunk is a number of whole rows.
pub(in crate::formats) struct Stream {
    output: Output,
    dataset: Dataset,
    shape: Vec<usize>,
    chunk_rows: usize,
    row_bytes: usize,
}

/// How far a stream has come. Threads take turns with it.
#[derive(Default)]
pub(in crate::formats) struct Cursor {
    chunks: usize,
    pending: Vec<u8>,
}

/// Whole chunks that one thread is to write, and the number of the first.
pub(in crate::formats) struct Claim<'a>(usize, Vec<Cow<'a, [u8]>>);

impl Output {
    /// It may turn out to have fewer rows than `shape` says. A row must not be empty.
    pub fn stream(&self, name: &str, dtype: DType, shape: &[usize]) -> Result<Stream> {
        let row_bytes = shape[1..].iter().product::<usize>() * dtype.size();
        let chunk_rows = (CHUNK_BYTES / row_bytes).min(shape[0]).max(1);
        let mut extents: Vec<_> = shape.iter().map(|&len| Extent::fixed(len)).collect();
        extents[0] = Extent::resizable(shape[0]);
        let mut builder =
            self.group.new_dataset_builder().chunk([&[chunk_rows], &shape[1..]].concat());
        if let Some(level) = self.gzip {
            builder = builder.deflate(level);
        }
        let dataset =
            self.check(builder.empty_as(descriptor(dtype)).shape(extents).create(name))?;
        Ok(Stream { output: self.clone(), dataset, shape: shape.into(), chunk_rows, row_bytes })
    }

    pub(super) fn stream_array(
        &self,
        name: &str,
        series: &Series,
        dtype: DType,
        job: &Job,
    ) -> Result<()> {
        let (stream, cursor) =
            (self.stream(name, dtype, series.shape())?, Turnstile::new(Cursor::default()));
        let job = job.streaming().within_memory(4 * series.step_bytes() as u64);
        job.run(
            "writing annotations",
            series.rows() as u64,
            series.steps(1).map(Ok),
            |number, rows| {
                let ticket = cursor.ticket(number);
                let column = series.read_rows(rows.clone())?;
                stream.write(ticket.pass(|cursor| Ok(stream.claim(cursor, column.bytes())))?)?;
                Ok(rows.len() as u64)
            },
        )?;
        stream.finish(cursor.into_inner())
    }
}

impl Stream {
    /// Puts `bytes` next. What doesn't fill a chunk is left for whoever comes after.
    pub fn claim<'a>(&self, cursor: &mut Cursor, mut bytes: &'a [u8]) -> Claim<'a> {
        let (size, mut chunks) = (self.chunk_rows * self.row_bytes, Vec::new());
        while let Some((head, rest)) = bytes.split_at_checked(size - cursor.pending.len()) {
            chunks.push(match cursor.pending.is_empty() {
                true => head.into(),
                false => {
                    cursor.pending.extend_from_slice(head);
                    std::mem::take(&mut cursor.pending).into()
                }
            });
            bytes = rest;
        }
        cursor.pending.extend_from_slice(bytes);
        cursor.chunks += chunks.len();
        Claim(cursor.chunks - chunks.len(), chunks)
    }

    pub fn write(&self, Claim(first, chunks): Claim) -> Result<()> {
        let level =
            self.output.gzip.map(|level| CompressionLvl::new(level.into()).unwrap_or_default());
        let mut compressor = level.filter(|_| !chunks.is_empty()).map(Compressor::new);
        let mut start = vec![0; self.shape.len()];
        for (number, chunk) in (first..).zip(&chunks) {
            start[0] = (number * self.chunk_rows) as u64;
            let Some(compressor) = &mut compressor else {
                self.output.check(ffi::write_chunk(&self.dataset, &start, chunk))?;
                continue;
            };
            let mut packed = Scratch::new(compressor.zlib_compress_bound(chunk.len()))?;
            let len = compressor
                .zlib_compress(chunk, &mut packed)
                .map_err(|error| Error::Invalid(error.to_string()))?;
            self.output.check(ffi::write_chunk(&self.dataset, &start, &packed[..len]))?;
        }
        Ok(())
    }

    pub fn finish(mut self, Cursor { chunks, mut pending }: Cursor) -> Result<()> {
        self.shape[0] = chunks * self.chunk_rows + pending.len() / self.row_bytes;
        self.output.check(self.dataset.resize(self.shape.clone()))?;
        if pending.is_empty() {
            return Ok(());
        }
        pending.resize(self.chunk_rows * self.row_bytes, 0);
        self.write(Claim(chunks, vec![pending.into()]))
    }
}
