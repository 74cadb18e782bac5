//! Files read by `pread`: those on network file systems, where touching the mapping of a file that
//! another host has deleted is a SIGBUS, and those that other programs may rewrite.

use std::borrow::Cow;
use std::fs::{File, Metadata};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustix::process::{Resource, getrlimit};

use super::blob::{Backend, Blob};
use crate::error::At;
use crate::runtime::arbitrary;
use crate::{Error, Result};

/// Descriptors held by all blobs. Past a quarter of the limit, files are opened for each read.
static HELD: AtomicU64 = AtomicU64::new(0);

struct Positioned {
    held: Option<File>,
    path: PathBuf,
    identity: Identity,
}

/// Tells a file from any other that has been at its path.
#[derive(PartialEq)]
pub(crate) struct Identity(u64, u64, i64, i64);

impl Identity {
    pub fn of(metadata: &Metadata) -> Self {
        Self(metadata.ino(), metadata.len(), metadata.mtime(), metadata.mtime_nsec())
    }

    pub fn check(&self, now: &Metadata, path: &Path) -> Result<()> {
        match *self == Self::of(now) {
            true => Ok(()),
            false => Err(Error::format(path, "replaced since it was opened")),
        }
    }
}

pub(super) fn open(file: File, path: &Path) -> Result<Blob> {
    let allowed = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 4;
    open_within(allowed, file, path)
}

fn open_within(allowed: u64, file: File, path: &Path) -> Result<Blob> {
    let metadata = file.metadata().at(path)?;
    let absolute = std::path::absolute(path).at(path)?;
    let has_room = HELD.try_update(Relaxed, Relaxed, |held| (held < allowed).then_some(held + 1));
    let held = has_room.is_ok().then_some(file);
    let backend = Positioned { held, path: absolute, identity: Identity::of(&metadata) };
    Ok(Blob::new(path, metadata.len(), backend))
}

impl Positioned {
    fn with_file<T>(&self, read: impl FnOnce(&File) -> Result<T>) -> Result<T> {
        if let Some(file) = &self.held {
            return read(file);
        }
        let file = File::open(&self.path).at(&self.path)?;
        self.identity.check(&file.metadata().at(&self.path)?, &self.path)?;
        read(&file)
    }
}

impl Backend for Positioned {
    fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Cow<'_, [u8]>>> {
        self.with_file(|file| {
            let read = |range: &Range<u64>| {
                let mut bytes = arbitrary((range.end - range.start) as usize)?;
                file.read_exact_at(&mut bytes, range.start).at(&self.path)?;
                Ok(bytes.into())
            };
            ranges.iter().map(read).collect()
        })
    }

    fn read_into(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        self.with_file(|file| file.read_exact_at(out, offset).at(&self.path))
    }

    #[cfg(target_os = "linux")]
    fn will_read(&self, ranges: &[Range<u64>]) {
        _ = self.with_file(|file| {
            let advice = rustix::fs::Advice::WillNeed;
            let ask = |range: &Range<u64>| {
                rustix::fs::fadvise(
                    file,
                    range.start,
                    (range.end - range.start).try_into().ok(),
                    advice,
                )
            };
            ranges.iter().try_for_each(ask).at(&self.path)
        });
    }

    fn is_lazy(&self) -> bool {
        false
    }
}

impl Drop for Positioned {
    fn drop(&mut self) {
        if self.held.is_some() {
            HELD.fetch_sub(1, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_replaced_file_is_never_read_in_place_of_the_old() {
        let dir = tempfile::tempdir().unwrap();
        let (path, new) = (dir.path().join("file"), dir.path().join("new"));
        fs::write(&path, b"old bytes").unwrap();
        let held = open(File::open(&path).unwrap(), &path).unwrap();
        let reopened = open_within(0, File::open(&path).unwrap(), &path).unwrap();
        assert_eq!(reopened.read_ranges([4..9, 0..3].into_iter()).unwrap().concat(), b"bytesold");

        fs::write(&new, b"new bytes").unwrap();
        fs::rename(&new, &path).unwrap();
        assert_eq!(&*held.read(0..3).unwrap(), b"old");
        assert!(reopened.read(0..3).unwrap_err().to_string().contains("replaced"));
    }
}
