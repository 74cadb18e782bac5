//! Reading and writing HDF5 files quickly.
//!
//! libhdf5 runs on one thread, so it is asked only where things are. Numbers are then read and
//! inflated by whichever thread wants them, and compressed by whichever has them.

mod attributes;
mod chunk_cache;
mod chunks;
mod ffi;
mod filters;
mod heap;
mod numbers;
mod output;
mod stream;
mod strings;
mod values;

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(super) use output::{Attribute, Output};
pub(super) use stream::Cursor;

use crate::error::At;
use crate::storage::{self, Blob, Identity};
use crate::{Error, Result};

/// An open group or dataset.
#[derive(Clone)]
pub(super) struct Node {
    library: hdf5::File,
    place: Place,
}

/// Where a node is. It holds nothing of libhdf5's open, so that thousands of files can be stacked.
#[derive(Clone)]
struct Place {
    file: Arc<File>,
    /// Without a leading slash.
    name: String,
}

struct File {
    blob: Blob,
    path: PathBuf,
    identity: Identity,
}

impl Place {
    fn open(&self) -> Result<Node> {
        let File { blob, path, identity } = &*self.file;
        ffi::prepare();
        // Many cluster file systems have no locks, and reading needs none.
        let library =
            hdf5::File::with_options().with_fapl(|access| access.file_locking(false)).open(path);
        identity.check(&path.metadata().at(path)?, path)?;
        let library =
            library.map_err(|error| blob.damaged(format!("not a readable HDF5 file: {error}")))?;
        Ok(Node { library, place: self.clone() })
    }

    fn damaged(&self, cause: impl Display) -> Error {
        self.file.blob.damaged(format!("/{}: {cause}", self.name))
    }
}

impl Node {
    /// The root group of a file.
    pub fn open(path: &Path) -> Result<Self> {
        let path = path.canonicalize().at(path)?;
        let identity = Identity::of(&path.metadata().at(&path)?);
        let file = Arc::new(File { blob: storage::open_file(&path)?, path, identity });
        Place { file, name: String::new() }.open()
    }

    /// The absolute path of the file.
    pub fn path(&self) -> &Path {
        &self.place.file.path
    }

    pub fn name(&self) -> &str {
        &self.place.name
    }

    pub fn damaged(&self, cause: impl Display) -> Error {
        self.place.damaged(cause)
    }

    /// The last step of its path.
    pub fn own_name(&self) -> &str {
        self.name().rsplit('/').next().unwrap_or_default()
    }

    /// [`Node::damaged`], for after it is closed.
    pub fn blame(&self) -> impl Fn(String) -> Error + Send + Sync + use<> {
        let place = self.place.clone();
        move |cause| place.damaged(cause)
    }

    fn check<T>(&self, result: hdf5::Result<T>) -> Result<T> {
        result.map_err(|error| self.damaged(error))
    }

    /// What is at a relative path, if anything. Damage on the way is an error, not an absence.
    pub fn find(&self, path: &str) -> Result<Option<Self>> {
        let mut node = self.clone();
        for step in path.split('/').filter(|step| !step.is_empty()) {
            // libhdf5 gives the same answer for a link that is absent as for one that it can't
            // read.
            let exists = step != "." && node.group().is_ok_and(|group| group.link_exists(step));
            if !exists && node.members()?.iter().all(|member| member.own_name() != step) {
                return Ok(None);
            }
            node = node.child(step);
        }
        Ok(Some(node))
    }

    pub fn get(&self, path: &str) -> Result<Self> {
        self.find(path)?.ok_or_else(|| self.damaged(format!("has no member {path:?}")))
    }

    /// The bytes of the file that `object` is in, which a link may have made another one.
    fn blob_of(&self, object: &hdf5::Location) -> Result<Blob> {
        match object.filename() {
            name if name == self.library.filename() => Ok(self.place.file.blob.clone()),
            name => storage::open_file(name.as_ref()),
        }
    }

    fn child(&self, name: &str) -> Self {
        let name =
            if self.name().is_empty() { name.into() } else { format!("{}/{name}", self.name()) };
        Self { library: self.library.clone(), place: Place { file: self.place.file.clone(), name } }
    }

    fn group(&self) -> hdf5::Result<hdf5::Group> {
        self.library.group(&format!("/{}", self.name()))
    }

    fn dataset(&self) -> Result<hdf5::Dataset> {
        self.check(self.library.dataset(&self.place.name))
    }

    pub fn is_group(&self) -> bool {
        self.group().is_ok()
    }

    /// The members of a group. A dataset has none.
    pub fn members(&self) -> Result<Vec<Self>> {
        let Ok(group) = self.group() else { return self.dataset().map(|_| Vec::new()) };
        Ok(self.check(group.member_names())?.iter().map(|name| self.child(name)).collect())
    }

    /// The shape of a dataset.
    pub fn shape(&self) -> Result<Vec<usize>> {
        self.check(self.dataset()?.get_shape())
    }
}
