//! Local files, mapped into memory. A mapping holds no descriptor, and outlives the file's name.

use std::borrow::Cow;
use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use memmap2::{Advice, Mmap};

use super::blob::{Backend, Blob, borrow};
use crate::Result;
use crate::error::At;

/// Touching a page takes longer than this only if it comes from the disk.
const DISK_LATENCY: Duration = Duration::from_micros(80);

struct Mapped(Mmap);

pub(super) fn map(file: &File, path: &Path) -> Result<Blob> {
    // SAFETY: stored files are replaced by renaming, never changed in place, and whoever reads the
    // bytes checks each offset that they take from them.
    let map = unsafe { Mmap::map(file) }.at(path)?;
    Ok(Blob::new(path, map.len() as u64, Mapped(map)))
}

impl Mapped {
    /// Asks for all of `ranges` at once if the last seems not to be cached. Page faults would
    /// fetch them one by one, but asking for a cached range takes as long as decoding it.
    fn prefetch_if_cold(&self, ranges: &[Range<u64>]) {
        let [rest @ .., _, last] = ranges else { return };
        let start = Instant::now();
        std::hint::black_box(self.0.get(last.start as usize).copied());
        if start.elapsed() > DISK_LATENCY {
            for range in &ranges[..=rest.len()] {
                let len = (range.end - range.start) as usize;
                _ = self.0.advise_range(Advice::WillNeed, range.start as usize, len);
            }
        }
    }
}

impl Backend for Mapped {
    fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Cow<'_, [u8]>>> {
        self.prefetch_if_cold(ranges);
        Ok(borrow(&self.0, ranges))
    }
}
