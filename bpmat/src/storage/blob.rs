//! Immutable bytes that are read by range.

use std::borrow::Cow;
use std::fmt::Display;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::runtime::arbitrary;
use crate::{Error, Job, Result};

/// Where the bytes of a [`Blob`] live. Ranges have been checked against its length.
pub(super) trait Backend: Send + Sync {
    /// The bytes of each range. They come as one request so that their waits can overlap.
    fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Cow<'_, [u8]>>>;

    /// Hints that these will be read soon, so that their waits can start now.
    fn will_read(&self, _ranges: &[Range<u64>]) {}

    /// Copies out bytes that are passing through once.
    fn read_into(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let range = offset..offset + out.len() as u64;
        out.copy_from_slice(&self.read(&[range])?[0]);
        Ok(())
    }

    /// Whether a read costs only the bytes that the caller goes on to look at.
    fn is_lazy(&self) -> bool {
        true
    }

    /// Whether a read that was not announced waits for a server.
    fn is_remote(&self) -> bool {
        false
    }

    /// What a server calls this version of the bytes.
    fn tag(&self) -> Option<&str> {
        None
    }
}

impl Backend for Vec<u8> {
    fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Cow<'_, [u8]>>> {
        Ok(borrow(self, ranges))
    }
}

/// Bytes that a function makes, from an offset on.
struct Computed<F>(F);

impl<F: Fn(u64, &mut [u8]) -> Result<()> + Send + Sync> Backend for Computed<F> {
    fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Cow<'_, [u8]>>> {
        let read = |range: &Range<u64>| {
            let mut bytes = arbitrary((range.end - range.start) as usize)?;
            self.0(range.start, &mut bytes).map(|()| bytes.into())
        };
        ranges.iter().map(read).collect()
    }

    fn is_lazy(&self) -> bool {
        false
    }
}

pub(super) fn borrow<'a>(bytes: &'a [u8], ranges: &[Range<u64>]) -> Vec<Cow<'a, [u8]>> {
    ranges.iter().map(|range| bytes[range.start as usize..range.end as usize].into()).collect()
}

/// A file, a part of one, or bytes in memory. Cloning shares them.
#[derive(Clone)]
pub(crate) struct Blob {
    backend: Arc<dyn Backend>,
    path: Arc<Path>,
    start: u64,
    len: u64,
}

impl Blob {
    pub(super) fn new(path: &Path, len: u64, backend: impl Backend + 'static) -> Self {
        Self { backend: Arc::new(backend), path: path.into(), start: 0, len }
    }

    /// Bytes in memory. Errors call them `path`.
    pub fn in_memory(path: &Path, bytes: Vec<u8>) -> Self {
        Self::new(path, bytes.len() as u64, bytes)
    }

    /// The bytes that `read` gives, from an offset on. Errors call them `path`.
    pub fn from_fn(
        path: &Path,
        len: u64,
        read: impl Fn(u64, &mut [u8]) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::new(path, len, Computed(read))
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether a read costs only the bytes that the caller goes on to look at.
    pub fn is_lazy(&self) -> bool {
        self.backend.is_lazy()
    }

    /// Whether a read that was not announced waits for a server.
    pub fn is_remote(&self) -> bool {
        self.backend.is_remote()
    }

    pub(super) fn tag(&self) -> Option<&str> {
        self.backend.tag()
    }

    /// An error that blames this file.
    pub fn damaged(&self, cause: impl Display) -> Error {
        Error::format(&*self.path, cause)
    }

    pub fn slice(&self, range: Range<u64>) -> Result<Self> {
        let range = self.locate(range)?;
        Ok(Self { start: range.start, len: range.end - range.start, ..self.clone() })
    }

    pub fn read(&self, range: Range<u64>) -> Result<Cow<'_, [u8]>> {
        Ok(self.backend.read(&[self.locate(range)?])?.swap_remove(0))
    }

    /// The bytes of each range, requested together.
    pub fn read_ranges(
        &self,
        ranges: impl Iterator<Item = Range<u64>>,
    ) -> Result<Vec<Cow<'_, [u8]>>> {
        let mut located = Vec::with_capacity(ranges.size_hint().0);
        for range in ranges {
            located.push(self.locate(range)?);
        }
        self.backend.read(&located)
    }

    /// Hints that these will be read soon.
    pub fn will_read(&self, ranges: impl Iterator<Item = Range<u64>>) {
        let ranges =
            ranges.filter_map(|range| self.locate(range).ok()).filter(|range| !range.is_empty());
        self.backend.will_read(&ranges.collect::<Vec<_>>());
    }

    pub fn read_into(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let range = self.locate(offset..offset.saturating_add(out.len() as u64))?;
        self.backend.read_into(range.start, out)
    }

    /// A copy in memory.
    pub fn load(&self, job: &Job) -> Result<Self> {
        const STEP: usize = 4 << 20;
        let mut copy = arbitrary::<u8>(self.len as usize)?;
        job.run("loading", self.len, copy.chunks_mut(STEP).map(Ok), |i, out| {
            self.read_into((i * STEP) as u64, out).map(|()| out.len() as u64)
        })?;
        Ok(Self::in_memory(&self.path, copy))
    }

    pub fn reader(&self) -> BlobReader {
        BlobReader { blob: self.clone(), at: 0 }
    }

    /// Reads from start to end.
    pub fn stream(&self) -> io::BufReader<BlobReader> {
        io::BufReader::with_capacity(self.len.min(1 << 16) as usize, self.reader())
    }

    fn locate(&self, Range { start, end }: Range<u64>) -> Result<Range<u64>> {
        if start > end || end > self.len {
            let len = self.len;
            return Err(self.damaged(format!("cut short: no bytes {start}..{end} among its {len}")));
        }
        Ok(self.start + start..self.start + end)
    }
}

/// A blob, read as a file is.
#[derive(Clone)]
pub(crate) struct BlobReader {
    blob: Blob,
    at: u64,
}

impl BlobReader {
    pub fn position(&self) -> u64 {
        self.at
    }
}

impl io::Read for BlobReader {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.blob.len.saturating_sub(self.at).min(out.len() as u64) as usize;
        if len > 0 {
            self.blob.read_into(self.at, &mut out[..len]).map_err(io::Error::other)?;
        }
        self.at += len as u64;
        Ok(len)
    }
}

impl io::Seek for BlobReader {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        let at = match to {
            io::SeekFrom::Start(at) => Some(at),
            io::SeekFrom::End(offset) => self.blob.len.checked_add_signed(offset),
            io::SeekFrom::Current(offset) => self.at.checked_add_signed(offset),
        };
        self.at = at.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.at)
    }
}
