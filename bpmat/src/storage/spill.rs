//! Scratch space on disk.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::folder::is_local;
use super::{Blob, mapped};
use crate::error::At;
use crate::{Job, Result};

/// A file that many threads append to. It has no name, so not even a kill leaves it behind.
pub(crate) struct Spill {
    file: File,
    dir: PathBuf,
    len: AtomicU64,
}

impl Spill {
    pub fn create(job: &Job) -> Result<Self> {
        let dir = job.tmp_dir();
        Ok(Self { file: tempfile::tempfile_in(&dir).at(&dir)?, dir, len: AtomicU64::new(0) })
    }

    /// Adds `bytes`, and tells where they will be in the finished blob.
    pub fn append(&self, bytes: &[u8]) -> Result<Range<u64>> {
        let start = self.len.fetch_add(bytes.len() as u64, Relaxed);
        self.file.write_all_at(bytes, start).at(&self.dir)?;
        Ok(start..start + bytes.len() as u64)
    }

    /// Reads back some of what has been added.
    pub fn read_into(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        self.file.read_exact_at(out, offset).at(&self.dir)
    }

    pub fn finish(self) -> Result<Blob> {
        if !is_local(&self.file) {
            // NFS reports a full disk only now, and may then read back zeros.
            self.file.sync_data().at(&self.dir)?;
        }
        mapped::map(&self.file, &self.dir)
    }
}
