//! Keeping what is read of a remote object on a local disk, where any process finds it again.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, RwLock};

use twox_hash::XxHash3_64;

use super::object::{Object, cut};
use crate::Result;
use crate::runtime::arbitrary;
use crate::storage::blob::{Backend, Blob};
use crate::storage::folder::is_local;
use crate::storage::mapped::map;

/// Opening a block costs more than reading a cell of it, so a process keeps some mapped. Linux
/// allows it 65,530 mappings in all.
const MOST_MAPPED: usize = 16 << 10;
static MAPPED: AtomicUsize = AtomicUsize::new(0);

/// A folder with a file for each block of one object.
pub(super) struct Blocks {
    folder: PathBuf,
    /// By their offsets.
    mapped: RwLock<HashMap<u64, Blob>>,
}

impl Drop for Blocks {
    fn drop(&mut self) {
        MAPPED.fetch_sub(self.mapped.get_mut().map_or(0, |mapped| mapped.len()), Relaxed);
    }
}

impl Blocks {
    pub const BYTES: u64 = 1 << 20;

    fn path(&self, offset: u64) -> PathBuf {
        self.folder.join((offset / Self::BYTES).to_string())
    }

    /// Gives the block back. A full disk only means that it is fetched again.
    pub fn keep(&self, offset: u64, block: Vec<u8>) -> Vec<u8> {
        let save = || -> io::Result<()> {
            fs::create_dir_all(&self.folder)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(&block)?;
            file.as_file().sync_data()?;
            file.persist(self.path(offset))?;
            Ok(())
        };
        _ = save();
        block
    }

    fn mapping(&self, start: u64) -> Option<Blob> {
        self.mapped.read().ok()?.get(&start).cloned()
    }

    fn has(&self, start: u64) -> bool {
        self.mapping(start).is_some() || self.path(start).exists()
    }

    /// Fills `out` from `offset` on, within `block`, if that is here and whole.
    fn read(&self, block: &Range<u64>, offset: u64, out: &mut [u8]) -> Option<()> {
        let within = offset - block.start;
        if let Some(blob) = self.mapping(block.start) {
            return blob.read_into(within, out).ok();
        }
        let path = self.path(block.start);
        let file = File::open(&path).ok()?;
        (file.metadata().ok()?.len() == block.end - block.start).then_some(())?;
        if MAPPED.load(Relaxed) < MOST_MAPPED && is_local(&file) {
            let earlier = self.mapped.write().ok()?.insert(block.start, map(&file, &path).ok()?);
            MAPPED.fetch_add(usize::from(earlier.is_none()), Relaxed);
        }
        file.read_exact_at(out, within).ok()
    }
}

pub(super) struct OnDisk {
    object: Object,
    blocks: Arc<Blocks>,
}

impl OnDisk {
    /// `version` tells the object from any other that has had its URL.
    pub fn new(mut object: Object, folder: &Path, version: &str) -> Self {
        let identity = format!("{:?} {} {version}", object.url(), object.len());
        let folder = folder.join(format!("{:016x}", XxHash3_64::oneshot(identity.as_bytes())));
        let blocks = Blocks { folder, mapped: RwLock::default() };
        Self { blocks: object.blocks.insert(blocks.into()).clone(), object }
    }

    /// The blocks that have some of `ranges`, and are not on the disk.
    fn missing(&self, ranges: &[Range<u64>]) -> Vec<Range<u64>> {
        let parts = ranges.iter().flat_map(|range| cut(range.clone(), Blocks::BYTES));
        let starts =
            BTreeSet::from_iter(parts.map(|part| part.start / Blocks::BYTES * Blocks::BYTES));
        let missing = starts.into_iter().filter(|&start| !self.blocks.has(start));
        missing.map(|start| self.object.widened(&(start..start + 1), Blocks::BYTES)).collect()
    }
}

impl Backend for OnDisk {
    fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Cow<'_, [u8]>>> {
        const AT_ONCE: usize = 64;
        let read = |(i, range): (usize, &Range<u64>)| {
            let mut bytes = arbitrary((range.end - range.start) as usize)?;
            for part in cut(range.clone(), Blocks::BYTES) {
                let len = (part.end - part.start) as usize;
                let out = &mut bytes[(part.start - range.start) as usize..][..len];
                let block = self.object.widened(&part, Blocks::BYTES);
                if self.blocks.read(&block, part.start, out).is_none() {
                    self.will_read(&ranges[i..ranges.len().min(i + AT_ONCE)]);
                    let block = self.object.read(&[block])?.swap_remove(0);
                    out.copy_from_slice(&block[(part.start % Blocks::BYTES) as usize..][..len]);
                }
            }
            Ok(bytes.into())
        };
        ranges.iter().enumerate().map(read).collect()
    }

    fn will_read(&self, ranges: &[Range<u64>]) {
        self.object.will_read(&self.missing(ranges));
    }

    fn is_lazy(&self) -> bool {
        false
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn tag(&self) -> Option<&str> {
        self.object.tag()
    }
}
