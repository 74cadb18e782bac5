//! A fragment's file: blocks, each with its length before it and its checksum after.

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::{Fragment, Id, Snapshot};
use crate::storage::{Appender, Blob, MISSING, Store};
use crate::{Error, Job, Result};

pub(super) const FRAGMENTS: &str = "fragments";
/// The bytes around each block.
const FRAME: u64 = 16;

/// Where a block is, frame included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Extent {
    offset: u64,
    pub bytes: u64,
}

impl Extent {
    pub fn range(self) -> Range<u64> {
        self.offset..self.offset.saturating_add(self.bytes)
    }

    /// Where the block's content starts in its file.
    pub fn content_offset(self) -> u64 {
        self.offset + FRAME / 2
    }

    /// The `n`th block from this one on, among neighbours of the same size.
    pub fn nth(self, n: usize) -> Self {
        Self { offset: self.offset.saturating_add(self.bytes.saturating_mul(n as u64)), ..self }
    }
}

/// A block and its hash, which can be taken on any thread before the block has a place.
pub(crate) struct Sealed<B>(B, u64);

impl<B: AsRef<[u8]>> Sealed<B> {
    pub fn new(block: B) -> Self {
        let hash = XxHash3_64::oneshot(block.as_ref());
        Self(block, hash)
    }
}

/// Ties a block to its place, so that a sound block in another one is noticed too.
fn checksum(hash: u64, id: Id, offset: u64) -> [u8; 8] {
    (hash ^ offset ^ u128::from_le_bytes(id.0) as u64).to_le_bytes()
}

pub(super) fn name(id: Id) -> String {
    format!("{FRAGMENTS}/{id}")
}

impl Snapshot {
    pub(crate) fn read(&self, fragment: &Fragment) -> Result<FragmentReader> {
        fragment.open(&*self.store)
    }
}

impl Fragment {
    /// Deletes a fragment that is known never to have been committed.
    pub fn discard(&self, store: &dyn Store) {
        _ = store.delete(&self.name());
    }

    pub fn open(&self, store: &dyn Store) -> Result<FragmentReader> {
        let Some(file) = store.get_known(&self.name(), self.bytes)? else {
            return Err(Error::format(store.root().join(self.name()), MISSING));
        };
        match file.len() == self.bytes {
            true => Ok(FragmentReader { file, id: self.id }),
            false => Err(file.damaged(format!("has {} bytes, not {}", file.len(), self.bytes))),
        }
    }

    pub(super) fn name(&self) -> String {
        name(self.id)
    }
}

/// Dropping it unfinished removes what it wrote.
pub(crate) struct FragmentWriter<'a> {
    file: Option<Box<dyn Appender + 'a>>,
    store: &'a dyn Store,
    id: Id,
    bytes: u64,
    is_kept: bool,
}

impl<'a> FragmentWriter<'a> {
    pub fn create(store: &'a dyn Store) -> Result<Self> {
        let id = Id::random()?;
        Ok(Self { file: Some(store.create(&name(id))?), store, id, bytes: 0, is_kept: false })
    }

    pub fn append(&mut self, Sealed(block, hash): &Sealed<impl AsRef<[u8]>>) -> Result<Extent> {
        let block = block.as_ref();
        let extent = Extent { offset: self.bytes, bytes: block.len() as u64 + FRAME };
        let parts = [&extent.bytes.to_le_bytes(), block, &checksum(*hash, self.id, extent.offset)];
        self.file
            .iter_mut()
            .try_for_each(|file| parts.iter().try_for_each(|part| file.append(part)))?;
        self.bytes += extent.bytes;
        Ok(extent)
    }

    /// Adds the last block and makes all durable. No reader sees it until it is committed.
    pub fn finish(mut self, root: &[u8], summary: Vec<u8>) -> Result<Fragment> {
        let root = self.append(&Sealed::new(root))?;
        self.file.take().map_or(Ok(()), Appender::finish)?;
        self.store.sync(&name(self.id))?;
        self.is_kept = true;
        Ok(Fragment { id: self.id, bytes: self.bytes, root, summary })
    }
}

impl Drop for FragmentWriter<'_> {
    fn drop(&mut self) {
        self.file = None;
        if !self.is_kept {
            _ = self.store.delete(&name(self.id));
        }
    }
}

#[derive(Clone)]
pub(crate) struct FragmentReader {
    file: Blob,
    id: Id,
}

impl FragmentReader {
    pub fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        self.file.damaged(cause)
    }

    /// The checked content of each block, requested together.
    pub fn read(&self, extents: &[Extent]) -> Result<Vec<Cow<'_, [u8]>>> {
        let mut blocks = self.file.read_ranges(extents.iter().map(|extent| extent.range()))?;
        for (framed, &Extent { offset, bytes }) in blocks.iter_mut().zip(extents) {
            let unframed =
                framed.strip_prefix(&bytes.to_le_bytes()).and_then(<[u8]>::split_last_chunk);
            if unframed.is_none_or(|(block, sum)| {
                *sum != checksum(XxHash3_64::oneshot(block), self.id, offset)
            }) {
                return Err(self.damaged(format!("the block at byte {offset} is damaged")));
            }
            let inner = 8..framed.len() - 8;
            *framed = match framed {
                Cow::Borrowed(framed) => Cow::Borrowed(&framed[inner]),
                Cow::Owned(framed) => Cow::Owned(framed[inner].into()),
            };
        }
        Ok(blocks)
    }

    /// Parts of blocks, for a caller that has checksums of its own in them.
    pub fn read_unchecked(
        &self,
        ranges: impl Iterator<Item = Range<u64>>,
    ) -> Result<Vec<Cow<'_, [u8]>>> {
        self.file.read_ranges(ranges)
    }

    pub fn is_remote(&self) -> bool {
        self.file.is_remote()
    }

    /// Hints that these will be read soon.
    pub fn will_read(&self, ranges: impl Iterator<Item = Range<u64>>) {
        self.file.will_read(ranges);
    }

    /// A copy in memory.
    pub fn load(&self, job: &Job) -> Result<Self> {
        Ok(Self { file: self.file.load(job)?, id: self.id })
    }

    pub(super) fn verify(&self, job: &Job) -> Result<()> {
        let mut offset = 0;
        let extents = std::iter::from_fn(|| {
            let mut len = [0; 8];
            let read = (offset < self.file.len()).then(|| self.file.read_into(offset, &mut len))?;
            let extent = Extent { offset, bytes: u64::from_le_bytes(len) };
            offset = offset.saturating_add(extent.bytes.max(FRAME));
            Some(read.map(|()| extent))
        });
        job.run("checking", self.file.len(), extents, |_, extent| {
            self.read(&[extent]).map(|_| extent.bytes)
        })
    }
}
