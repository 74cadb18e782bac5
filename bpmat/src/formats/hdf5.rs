//! Reading and writing HDF5 files quickly.
//!
//! libhdf5 runs on one thread, so it is asked only where things are. Numbers are then read and
//! inflated by whichever thread wants them, and compressed by whichever has them.

mod attributes;
mod chunk_writer;
mod chunks;
mod ffi;
mod filters;
mod heap;
mod numbers;
mod output;

mod strings;
mod values;

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(super) use output::{Output, is_name};

use super::tree::{self, Content, Node as _};
use crate::dataset::Series;
use crate::error::At;
use crate::matrix::foreign::Elements;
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
        ffi::prepare().at(path)?;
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

    fn check<T>(&self, result: hdf5::Result<T>) -> Result<T> {
        result.map_err(|error| self.damaged(error))
    }

    /// The bytes of the file that `object` is in, which a link may have made another one.
    fn blob_of(&self, object: &hdf5::Location) -> Result<Blob> {
        match object.filename() {
            name if name == self.library.filename() => Ok(self.place.file.blob.clone()),
            name => storage::open_file(name.as_ref()),
        }
    }

    fn child(&self, name: &str) -> Self {
        let place = Place { file: self.place.file.clone(), name: tree::child(self.name(), name) };
        Self { library: self.library.clone(), place }
    }

    fn group(&self) -> hdf5::Result<hdf5::Group> {
        self.library.group(&format!("/{}", self.name()))
    }

    fn dataset(&self) -> Result<hdf5::Dataset> {
        self.check(self.library.dataset(&self.place.name))
    }
}

impl tree::Node for Node {
    fn path(&self) -> &Path {
        &self.place.file.path
    }

    fn name(&self) -> &str {
        &self.place.name
    }

    fn find(&self, path: &str) -> Result<Option<Self>> {
        let mut node = self.clone();
        for step in path.split('/').filter(|step| !step.is_empty()) {
            // libhdf5 says the same of a link that is absent as of one that it can't read.
            let exists = step != "." && node.group().is_ok_and(|group| group.link_exists(step));
            if !exists && node.members()?.iter().all(|member| member.own_name() != step) {
                return Ok(None);
            }
            node = node.child(step);
        }
        Ok(Some(node))
    }

    fn is_group(&self) -> bool {
        self.group().is_ok()
    }

    fn members(&self) -> Result<Vec<Self>> {
        let Ok(group) = self.group() else { return self.dataset().map(|_| Vec::new()) };
        Ok(self.check(group.member_names())?.iter().map(|name| self.child(name)).collect())
    }

    fn shape(&self) -> Result<Vec<usize>> {
        self.check(self.dataset()?.get_shape())
    }

    fn content(&self) -> Result<Content> {
        values::content(self)
    }

    fn series(&self, field: Option<&str>) -> Result<Series> {
        values::series(self, field)
    }

    fn numbers(&self, rank: usize) -> Result<Arc<dyn Elements>> {
        numbers::open(self, rank)
    }

    fn has_attribute(&self, name: &str) -> Result<bool> {
        Ok(self.attribute(name)?.is_some())
    }

    fn texts_attribute(&self, name: &str) -> Result<Option<Vec<String>>> {
        let texts = self.attribute(name)?.map(|attribute| self.texts(&attribute)).transpose()?;
        Ok(texts.map(|texts| (0..texts.len()).map(|i| texts.label(i).into()).collect()))
    }

    fn integers_attribute(&self, name: &str) -> Result<Option<Vec<i64>>> {
        self.attribute(name)?.map(|attribute| self.integers(&attribute)).transpose()
    }
}
