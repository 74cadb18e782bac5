//! Where new blobs are written.

use std::sync::Mutex;

use crate::Result;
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

impl<S: Sink> Sink for &S {
    fn create(&self, name: &str) -> Result<Box<dyn Appender + '_>> {
        S::create(self, name)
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
