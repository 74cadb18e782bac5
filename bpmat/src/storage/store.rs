//! What the fragment layer asks of a directory or a bucket. Reading takes only `get`, which is all
//! that plain HTTP has.

use std::path::Path;
use std::time::SystemTime;

use super::{Appender, Blob};
use crate::Result;

/// Objects with names such as `versions/7`.
pub(crate) trait Store: Send + Sync {
    /// What errors call the store.
    fn root(&self) -> &Path;

    fn get(&self, name: &str) -> Result<Option<Blob>>;

    /// Starts an object whose name is nobody else's. A crash may lose or tear it until it is
    /// synced.
    fn create(&self, name: &str) -> Result<Box<dyn Appender + '_>>;

    /// Makes a finished object durable.
    fn sync(&self, name: &str) -> Result<()>;

    /// Stores an object whole and durably, and tells whether it did: not if the name is taken and
    /// `replace` is unset. After an error, it may have.
    fn put(&self, name: &str, bytes: &[u8], replace: bool) -> Result<bool>;

    /// Replaces `to`, whole. A crash may undo it.
    fn copy(&self, from: &str, to: &str) -> Result<()>;

    /// The objects in a folder, each with its name there.
    fn list(&self, folder: &str) -> Result<Vec<Listed>>;

    /// Succeeds if there is no such object, too.
    fn delete(&self, name: &str) -> Result<()>;

    /// Removes what calls that were cut short before `before` left behind.
    fn sweep(&self, before: SystemTime) -> Result<()>;
}

pub(crate) struct Listed {
    pub name: String,
    pub bytes: u64,
    pub modified: SystemTime,
}
