//! Where new blobs are written.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::sync::Mutex;

use crate::Result;
use crate::error::At;
use crate::runtime::lock;

/// A place to create named blobs.
pub(crate) trait Sink: Sync {
    fn create(&self, name: &str) -> Result<Box<dyn Appender + '_>>;

    fn put(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let mut blob = self.create(name)?;
        blob.append(bytes)?;
        blob.finish()
    }
}

/// A blob being written from start to end.
pub(crate) trait Appender: Send {
    fn append(&mut self, bytes: &[u8]) -> Result<()>;
    fn finish(self: Box<Self>) -> Result<()>;
}

/// Collects finished blobs in memory.
#[derive(Default)]
pub(crate) struct MemorySink(Mutex<Vec<(String, Vec<u8>)>>);

impl MemorySink {
    pub fn into_files(self) -> Vec<(String, Vec<u8>)> {
        std::mem::take(&mut lock(&self.0))
    }
}

impl Sink for MemorySink {
    fn create(&self, name: &str) -> Result<Box<dyn Appender + '_>> {
        Ok(Box::new(MemoryAppender { sink: self, name: name.into(), bytes: Vec::new() }))
    }
}

struct MemoryAppender<'a> {
    sink: &'a MemorySink,
    name: String,
    bytes: Vec<u8>,
}

impl Appender for MemoryAppender<'_> {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        lock(&self.sink.0).push((self.name, self.bytes));
        Ok(())
    }
}

/// Writes a file, and sends it on to the disk as it grows, so that a later sync has little to do.
pub(super) struct FileAppender {
    file: BufWriter<File>,
    path: PathBuf,
    written: u64,
    sent: u64,
}

const WRITE_BACK_STEP: u64 = 4 << 20;

impl FileAppender {
    /// Errors call the file `path`.
    pub fn new(file: File, path: PathBuf) -> Self {
        Self { file: BufWriter::with_capacity(1 << 16, file), path, written: 0, sent: 0 }
    }

    /// Starts writing the bytes before `end` to the disk, without waiting for it.
    fn write_back(&mut self, end: u64) {
        #[cfg(target_os = "linux")]
        {
            let fd = std::os::fd::AsRawFd::as_raw_fd(self.file.get_ref());
            let (start, len) = (self.sent as _, (end - self.sent) as _);
            // SAFETY: the descriptor is open, and the call touches none of our memory. If it fails,
            // the sync does the work.
            unsafe { libc::sync_file_range(fd, start, len, libc::SYNC_FILE_RANGE_WRITE) };
        }
        self.sent = end;
    }
}

impl Appender for FileAppender {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).at(&self.path)?;
        self.written += bytes.len() as u64;
        let flushed = self.written - self.file.buffer().len() as u64;
        let whole_steps = flushed - flushed % WRITE_BACK_STEP;
        if whole_steps > self.sent {
            self.write_back(whole_steps);
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.file.flush().at(&self.path)?;
        self.write_back(self.written);
        Ok(())
    }
}
