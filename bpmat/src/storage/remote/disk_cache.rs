//! Keeping what is read of a remote object on a local disk, where any process finds it again.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use twox_hash::XxHash3_64;

use super::object::{Object, cut};
use crate::Result;
use crate::runtime::arbitrary;
use crate::storage::blob::Backend;

/// A folder with a file for each block of one object.
pub(super) struct Blocks(PathBuf);

impl Blocks {
    pub const BYTES: u64 = 1 << 20;

    fn path(&self, offset: u64) -> PathBuf {
        self.0.join((offset / Self::BYTES).to_string())
    }

    /// Gives the block back. A full disk only means that it is fetched again.
    pub fn keep(&self, offset: u64, block: Vec<u8>) -> Vec<u8> {
        let save = || -> io::Result<()> {
            fs::create_dir_all(&self.0)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
            file.write_all(&block)?;
            file.as_file().sync_data()?;
            file.persist(self.path(offset))?;
            Ok(())
        };
        _ = save();
        block
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        File::open(self.path(offset))?.read_exact_at(out, offset % Self::BYTES)
    }
}

pub(super) struct OnDisk {
    object: Object,
    blocks: std::sync::Arc<Blocks>,
}

impl OnDisk {
    /// `version` tells the object from any other that has had its URL.
    pub fn new(mut object: Object, folder: &Path, version: &str) -> Self {
        let identity = format!("{:?} {} {version}", object.url(), object.len());
        let blocks =
            Blocks(folder.join(format!("{:016x}", XxHash3_64::oneshot(identity.as_bytes()))));
        Self { blocks: object.blocks.insert(blocks.into()).clone(), object }
    }

    /// The blocks that have some of `ranges`, and are not on the disk.
    fn missing(&self, ranges: &[Range<u64>]) -> Vec<Range<u64>> {
        let parts = ranges.iter().flat_map(|range| cut(range.clone(), Blocks::BYTES));
        let starts =
            BTreeSet::from_iter(parts.map(|part| part.start / Blocks::BYTES * Blocks::BYTES));
        let missing = starts.into_iter().filter(|&start| !self.blocks.path(start).exists());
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
                if self.blocks.read(part.start, out).is_err() {
                    self.will_read(&ranges[i..ranges.len().min(i + AT_ONCE)]);
                    let block = self.object.widened(&part, Blocks::BYTES);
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
