//! Reading HDF5 files quickly.
//!
//! libhdf5 runs on one thread, so it is asked only where things are. Numbers are then read and
//! inflated by whichever thread wants them.

mod chunks;
mod ffi;
mod filters;
mod numbers;
mod strings;

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::At;
use crate::storage::{self, Blob};
use crate::{Error, Result};

/// A group or a dataset, which knows its file and its place there, for errors.
#[derive(Clone)]
pub(super) struct Node {
    file: Arc<File>,
    /// Without a leading slash.
    name: String,
}

struct File {
    library: hdf5::File,
    blob: Blob,
    path: PathBuf,
}

impl Node {
    /// The root group of a file.
    pub fn open(path: &Path) -> Result<Self> {
        let path = path.canonicalize().at(path)?;
        let blob = storage::open_file(&path)?;
        ffi::register_zstd();
        // Many cluster file systems have no locks, and reading needs none.
        let library =
            hdf5::File::with_options().with_fapl(|access| access.file_locking(false)).open(&path);
        let library =
            library.map_err(|error| blob.damaged(format!("not a readable HDF5 file: {error}")))?;
        Ok(Self { file: Arc::new(File { library, blob, path }), name: String::new() })
    }

    /// The absolute path of the file.
    pub fn path(&self) -> &Path {
        &self.file.path
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn damaged(&self, cause: impl Display) -> Error {
        self.file.blob.damaged(format!("/{}: {cause}", self.name))
    }

    fn check<T>(&self, result: hdf5::Result<T>) -> Result<T> {
        result.map_err(|error| self.damaged(error))
    }

    /// What is at a relative path, if anything. Damage on the way is an error, not an absence.
    pub fn find(&self, path: &str) -> Result<Option<Self>> {
        let mut node = self.clone();
        for step in path.split('/').filter(|step| !step.is_empty()) {
            let name = node.child_name(step);
            match node.members()?.into_iter().find(|member| member.name == name) {
                Some(member) => node = member,
                None => return Ok(None),
            }
        }
        Ok(Some(node))
    }

    pub fn get(&self, path: &str) -> Result<Self> {
        self.find(path)?.ok_or_else(|| self.damaged(format!("has no member {path:?}")))
    }

    fn child_name(&self, name: &str) -> String {
        if self.name.is_empty() { name.into() } else { format!("{}/{name}", self.name) }
    }

    fn group(&self) -> hdf5::Result<hdf5::Group> {
        self.file.library.group(&format!("/{}", self.name))
    }

    fn dataset(&self) -> Result<hdf5::Dataset> {
        self.check(self.file.library.dataset(&self.name))
    }

    pub fn is_group(&self) -> bool {
        self.group().is_ok()
    }

    /// The members of a group. A dataset has none.
    pub fn members(&self) -> Result<Vec<Self>> {
        let Ok(group) = self.group() else { return self.dataset().map(|_| Vec::new()) };
        let member = |name: &String| Self { file: self.file.clone(), name: self.child_name(name) };
        Ok(self.check(group.member_names())?.iter().map(member).collect())
    }

    /// The shape of a dataset.
    pub fn shape(&self) -> Result<Vec<usize>> {
        self.check(self.dataset()?.get_shape())
    }

    /// An attribute of a group, if it has it.
    fn attribute(&self, name: &str) -> Result<Option<hdf5::Attribute>> {
        let group = self.check(self.group())?;
        let exists = self.check(group.attr_names())?.iter().any(|found| found == name);
        exists.then(|| self.check(group.attr(name))).transpose()
    }

    /// An attribute of a group that is a pair of lengths.
    pub fn shape_attribute(&self, name: &str) -> Result<Option<[usize; 2]>> {
        let Some(attribute) = self.attribute(name)? else { return Ok(None) };
        match attribute.size() {
            2 => match self.check(attribute.read_raw::<i64>())?[..] {
                [rows, cols] if rows >= 0 && cols >= 0 => Ok(Some([rows as usize, cols as usize])),
                ref shape => Err(self.damaged(format!("the attribute {name} is {shape:?}"))),
            },
            size => Err(self.damaged(format!("the attribute {name} has {size} numbers, not 2"))),
        }
    }
}
