//! Local files, mapped into memory. A mapping holds no descriptor, and outlives the file's name.

use std::borrow::Cow;
use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::time::{Duration, Instant};

use memmap2::{Advice, Mmap};

use super::blob::{Backend, Blob, borrow};
use crate::Result;
use crate::error::At;

/// Touching a page takes longer than this only if it comes from the disk.
const DISK_LATENCY: Duration = Duration::from_micros(50);
/// Reads that must find their page in the cache before the whole file is taken to be there.
const TRUST: u8 = 8;
/// Longer ranges are left to the kernel's read-ahead.
const SHORT_RANGE: u64 = 64 << 10;

struct Mapped {
    map: Mmap,
    /// Counts down to zero while reads are warm.
    doubt: AtomicU8,
}

pub(super) fn map(file: &File, path: &Path) -> Result<Blob> {
    // SAFETY: stored files are replaced by renaming, never changed in place, and whoever reads the
    // bytes checks each offset that they take from them.
    let map = unsafe { Mmap::map(file) }.at(path)?;
    Ok(Blob::new(path, map.len() as u64, Mapped { map, doubt: TRUST.into() }))
}

impl Mapped {
    /// Page faults fetch ranges one at a time, each with much that lies around it. Asking for them
    /// all first avoids both, but costs as much as decoding a range that is cached. So it is done
    /// only while the file seems cold, which the time to touch one page tells.
    fn prefetch_if_cold(&self, ranges: &[Range<u64>]) {
        let Some(last) = ranges.last() else { return };
        let doubt = self.doubt.load(Relaxed);
        if doubt > 0 {
            self.prefetch(ranges);
        } else if ranges.len() == 1 {
            return;
        }
        let start = Instant::now();
        std::hint::black_box(self.map.get(last.start as usize).copied());
        let is_cold = start.elapsed() > DISK_LATENCY;
        if is_cold && doubt == 0 {
            self.prefetch(ranges);
        }
        if is_cold || doubt > 0 {
            self.doubt.store(if is_cold { TRUST } else { doubt - 1 }, Relaxed);
        }
    }

    fn prefetch(&self, ranges: &[Range<u64>]) {
        for Range { start, end } in ranges.iter().filter(|r| r.end - r.start <= SHORT_RANGE) {
            _ = self.map.advise_range(Advice::WillNeed, *start as usize, (end - start) as usize);
        }
    }
}

impl Backend for Mapped {
    fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Cow<'_, [u8]>>> {
        self.prefetch_if_cold(ranges);
        Ok(borrow(&self.map, ranges))
    }

    fn will_read(&self, ranges: &[Range<u64>]) {
        self.prefetch(ranges);
    }
}
