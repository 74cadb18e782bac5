//! A directory that is built beside its target, and takes its place whole or not at all.
//!
//! For the target `out`, the work area is `.out.partial`. It holds `lock`, the directory `new`,
//! and, where directories can't be swapped in one step, for a moment the `old` target. The lock
//! dies with its process, which tells a killed writer's leavings from a live writer's work.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use super::file_appender::FileAppender;
use super::{Appender, Sink};
use crate::error::At;
use crate::{Error, Job, Progress, Result};

/// Dropping it removes all that it wrote.
pub(crate) struct Staging {
    target: PathBuf,
    area: PathBuf,
    lock: Option<File>,
}

impl Staging {
    /// Claims `target`, and makes its parents.
    pub fn begin(target: &Path) -> Result<Self> {
        let target = resolve(target).at(target)?;
        let (Some(parent), Some(name)) = (target.parent(), target.file_name()) else {
            return Err(Error::Invalid(format!("cannot write to {}", target.display())));
        };
        let parent = fs::create_dir_all(parent).and_then(|()| parent.canonicalize()).at(parent)?;
        let target = parent.join(name);
        let area = parent.join(OsString::from_iter([".".as_ref(), name, ".partial".as_ref()]));
        let lock = claim(&area)
            .at(&target)?
            .map_err(|reason| Error::Exists { path: area.clone(), reason: reason.into() })?;
        let staging = Self { target, area, lock: Some(lock) };
        staging.restore_old();
        staging.clear()?;
        Ok(staging)
    }

    /// The absolute path of the target, with links resolved.
    pub fn target(&self) -> &Path {
        &self.target
    }

    /// The directory that holds the target.
    pub fn parent(&self) -> &Path {
        self.area.parent().unwrap_or(&self.area)
    }

    /// The directory that is being built.
    pub fn new_dir(&self) -> PathBuf {
        self.area.join("new")
    }

    /// Forgets all that has been written.
    pub fn clear(&self) -> Result<()> {
        self.discard();
        fs::create_dir(self.new_dir()).at(&self.target)
    }

    /// Removes all but the lock. NFS won't remove files that are still open, so what is left of
    /// them is moved out of the way, for a later writer to try again.
    fn discard(&self) {
        for entry in fs::read_dir(&self.area).into_iter().flatten().flatten() {
            let (name, path) = (entry.file_name(), entry.path());
            if name != "lock" && fs::remove_dir_all(&path).is_err() {
                _ = fs::rename(&path, self.area.join(format!("trash-{}", entry.ino())));
            }
        }
    }

    /// Makes all that was written durable. This can take a while, and committing can't.
    pub fn sync(&self, job: &Job) -> Result<()> {
        /// Syncs that wait together share the commits of a file system's journal.
        const AT_ONCE: usize = 16;
        let (new, mut paths, mut listed) = (self.new_dir(), vec![self.new_dir()], 0);
        while let Some(path) = paths.get(listed).cloned() {
            if path.is_dir() {
                for entry in fs::read_dir(path).at(&self.target)? {
                    paths.push(entry.at(&self.target)?.path());
                }
            }
            listed += 1;
        }
        let (total, job) = (paths.len() as u64, job.clone().with_threads(AT_ONCE));
        job.report(Progress { stage: "syncing", done: 0, total })?;
        job.run("syncing", total, paths.into_iter().map(Ok), |_, path| {
            sync(&path).at(&self.target.join(path.strip_prefix(&new).unwrap_or(&path))).map(|()| 1)
        })
    }

    /// Moves what was synced to the target, which must be absent or an empty directory unless
    /// `replace` is set.
    pub fn commit(self, replace: bool) -> Result<()> {
        let new = self.new_dir();
        let moved = if replace { self.swap(&new) } else { fs::rename(&new, &self.target) };
        moved.at(&self.target)?;
        sync(self.parent()).at(self.parent())
    }

    /// Moves one synced file to the target, and with `replace` over any file there.
    pub fn commit_file(self, name: &str, replace: bool) -> Result<()> {
        let file = tempfile::TempPath::try_from_path(self.new_dir().join(name)).at(&self.target)?;
        let moved =
            if replace { file.persist(&self.target) } else { file.persist_noclobber(&self.target) };
        moved.at(&self.target)?;
        sync(self.parent()).at(self.parent())
    }

    fn swap(&self, new: &Path) -> io::Result<()> {
        match renameat_with(CWD, new, CWD, &self.target, RenameFlags::EXCHANGE) {
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {
                fs::rename(&self.target, self.area.join("old"))?;
                fs::rename(new, &self.target)
            }
            swapped => Ok(swapped?),
        }
    }

    /// Undoes a swap that stopped between its two renames, and tells whether all is well.
    fn restore_old(&self) -> bool {
        let old = self.area.join("old");
        self.target.exists() || !old.exists() || fs::rename(old, &self.target).is_ok()
    }
}

impl Sink for Staging {
    fn create(&self, name: &str) -> Result<Box<dyn Appender + '_>> {
        let shown = self.target.join(name);
        let file = File::create_new(self.new_dir().join(name)).at(&shown)?;
        Ok(Box::new(FileAppender::new(file, shown)))
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if self.restore_old() {
            // The lock goes last: once it has, the area may be another writer's.
            self.discard();
            _ = fs::remove_file(self.area.join("lock"));
            // NFS keeps a stand-in for an unlinked file until it is closed.
            self.lock = None;
            _ = fs::remove_dir(&self.area);
        }
    }
}

pub(super) fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

fn resolve(path: &Path) -> io::Result<PathBuf> {
    match path.canonicalize() {
        Err(error) if error.kind() == ErrorKind::NotFound => std::path::absolute(path),
        resolved => resolved,
    }
}

/// Makes and locks a work area, or tells why it can't be had.
fn claim(area: &Path) -> io::Result<Result<File, &'static str>> {
    let is_fresh = match fs::create_dir(area) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => false,
        created => created.map(|()| true)?,
    };
    if !area.symlink_metadata()?.is_dir() {
        return Ok(Err("the name is needed for a write in progress"));
    }
    let path = area.join("lock");
    let lock = File::options().create(true).append(true).open(&path).inspect_err(|_| {
        _ = fs::remove_dir(area);
    })?;
    // The last holder may have unlinked the file between our opening and locking it.
    let is_linked = || path.metadata().is_ok_and(|now| Some(now.ino()) == inode(&lock));
    Ok(match lock.try_lock() {
        Ok(()) if is_linked() => Ok(lock),
        Ok(()) | Err(TryLockError::WouldBlock) => {
            Err("another write to the same place is under way")
        }
        // Without locks, only making the directory can show that it is ours.
        Err(TryLockError::Error(_)) if is_fresh => Ok(lock),
        Err(TryLockError::Error(_)) => Err(
            "another write is under way or was killed, and this file system has no locks to tell \
             which; if none is running, remove it, once you have taken back any `old` matrix in it",
        ),
    })
}

fn inode(file: &File) -> Option<u64> {
    file.metadata().ok().map(|metadata| metadata.ino())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(dir: &Path) -> Vec<OsString> {
        fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().file_name()).collect()
    }

    #[test]
    fn one_writer_at_a_time_and_nothing_left_behind() {
        let dir = tempfile::tempdir().unwrap();
        let target = dir.path().join("out");
        let first = Staging::begin(&target).unwrap();
        first.put("file", b"first").unwrap();
        assert!(matches!(Staging::begin(&target), Err(Error::Exists { .. })));
        first.commit(false).unwrap();

        let abandoned = Staging::begin(&target).unwrap();
        abandoned.put("file", b"second").unwrap();
        assert!(abandoned.commit(false).is_err());
        assert_eq!(fs::read(target.join("file")).unwrap(), b"first");
        assert_eq!(entries(dir.path()), ["out"]);
    }

    #[test]
    fn a_swap_killed_half_way_is_undone() {
        let dir = tempfile::tempdir().unwrap();
        for (part, bytes) in [("old", "kept"), ("new", "lost")] {
            let part = dir.path().join(".out.partial").join(part);
            fs::create_dir_all(&part).unwrap();
            fs::write(part.join("file"), bytes).unwrap();
        }
        drop(Staging::begin(&dir.path().join("out")).unwrap());
        assert_eq!(fs::read(dir.path().join("out/file")).unwrap(), b"kept");
        assert_eq!(entries(dir.path()), ["out"]);
    }
}
