//! What the fragment layer asks of a directory or a bucket. Reading takes only `get`, which is all
//! that plain HTTP has.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use super::{Appender, Blob, LocalStore, Location};
use crate::{Error, Result};

/// The folder of what is on its way to another name, or only there for a moment.
pub(crate) const TMP: &str = "tmp";
pub(super) const TMP_PREFIX: &str = "bpmat-";

pub(crate) const MISSING: &str = "missing: it is lost, or its version has been vacuumed";

/// The directory, which must exist, or the prefix in a bucket.
pub(crate) fn open_store(location: &Location) -> Result<Arc<dyn Store>> {
    match location.is_remote() {
        false => Ok(Arc::new(LocalStore::open(location.path())?)),
        #[cfg(feature = "remote")]
        true => Ok(Arc::new(super::remote::RemoteStore::open(location)?)),
        #[cfg(not(feature = "remote"))]
        true => Err(Error::Invalid(format!("{location:?}: URLs need the feature `remote`"))),
    }
}

/// The error for a URL at which there is no such thing as `wanted`.
pub(crate) fn absent(url: &Path, wanted: &str) -> Error {
    let cause = format!("there is no {wanted} here, or it is private and no keys were given");
    Error::Io { path: url.into(), cause: io::Error::new(io::ErrorKind::NotFound, cause) }
}

/// Objects with names such as `versions/7`.
pub(crate) trait Store: Send + Sync {
    /// What errors call the store.
    fn root(&self) -> &Path;

    /// What opens it again.
    fn location(&self) -> Location {
        self.root().into()
    }

    fn get(&self, name: &str) -> Result<Option<Blob>>;

    /// As `get`, for a small object that is about to be read.
    fn get_whole(&self, name: &str) -> Result<Option<Blob>> {
        self.get(name)
    }

    /// As `get`, for an object that never changes and should have `len` bytes. That it is missing,
    /// or has others, may show only when it is read.
    fn get_known(&self, name: &str, _len: u64) -> Result<Option<Blob>> {
        self.get(name)
    }

    /// Starts an object whose name is nobody else's. Until it is synced it may not be seen, and a
    /// crash may lose or tear it.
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
    fn sweep(&self, before: SystemTime) -> Result<()> {
        let is_stale = |file: &Listed| file.modified < before && file.name.starts_with(TMP_PREFIX);
        let mut stale = self.list(TMP)?.into_iter().filter(is_stale);
        stale.try_for_each(|file| self.delete(&format!("{TMP}/{}", file.name)))
    }
}

pub(crate) struct Listed {
    pub name: String,
    pub bytes: u64,
    pub modified: SystemTime,
}
