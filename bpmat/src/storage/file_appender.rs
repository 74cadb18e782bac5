//! Writing a new file at the speed of the disk.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;

use super::Appender;
use crate::Result;
use crate::error::At;

/// Aligned writes of this size fill the page cache with large pages, which are quicker to write
/// back and, later, to map.
const PAGE: usize = 2 << 20;
/// Syncing starts each time that this much more has been written.
const SYNC_STEP: usize = 16 << 20;

/// Writes a whole new file, and has the disk start on it, so that a later sync has little to do.
pub(crate) fn write_new(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = File::create_new(path)?;
    file.write_all(bytes)?;
    // This advice starts the write-back of dirty pages, and leaves them in the cache.
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed);
    Ok(())
}

pub(super) struct FileAppender {
    file: Arc<File>,
    page: Vec<u8>,
    written: usize,
    syncer: Option<Syncer>,
    path: PathBuf,
}

/// Syncs a large file while it grows, so that the disk works at the same time as the processor and
/// the last sync has little to do.
struct Syncer {
    wake: SyncSender<()>,
    thread: JoinHandle<io::Result<()>>,
}

impl FileAppender {
    /// Errors call the file `path`.
    pub fn new(file: File, path: PathBuf) -> Self {
        Self { file: file.into(), page: Vec::new(), written: 0, syncer: None, path }
    }

    fn write_page(&mut self) -> io::Result<()> {
        self.file.write_all(&self.page)?;
        self.written += self.page.len();
        self.page.clear();
        if self.written.is_multiple_of(SYNC_STEP) && self.written > 0 {
            let syncer = match &self.syncer {
                Some(syncer) => syncer,
                None => self.syncer.insert(Syncer::start(self.file.clone())?),
            };
            _ = syncer.wake.try_send(());
        }
        Ok(())
    }

    /// The system reports a failed write-back only once, so the syncer's result must be heard.
    fn stop_syncer(&mut self) -> io::Result<()> {
        let Some(Syncer { wake, thread }) = self.syncer.take() else { return Ok(()) };
        drop(wake);
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Appender for FileAppender {
    fn append(&mut self, mut bytes: &[u8]) -> Result<()> {
        while let Some((head, rest)) = bytes.split_at_checked(PAGE - self.page.len()) {
            self.page.extend_from_slice(head);
            self.write_page().at(&self.path)?;
            bytes = rest;
        }
        self.page.extend_from_slice(bytes);
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.write_page().and_then(|()| self.stop_syncer()).at(&self.path)
    }
}

impl Drop for FileAppender {
    /// The file must be closed before its directory is removed.
    fn drop(&mut self) {
        _ = self.stop_syncer();
    }
}

impl Syncer {
    fn start(file: Arc<File>) -> io::Result<Self> {
        let (wake, woken) = sync_channel(1);
        let sync = move || woken.into_iter().try_for_each(|()| file.sync_data());
        Ok(Self {
            wake,
            thread: std::thread::Builder::new().name("bpmat-sync".into()).spawn(sync)?,
        })
    }
}
