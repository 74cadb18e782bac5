//! A store in a directory.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::file_appender::FileAppender;
use super::folder::{is_local, open_blob};
use super::staging::sync;
use super::store::{Listed, Store, TMP, TMP_PREFIX};
use super::{Appender, Blob};
use crate::error::At;
use crate::{Error, Result};

pub(crate) struct LocalStore {
    root: PathBuf,
    mappable: bool,
}

impl LocalStore {
    pub fn open(path: &Path) -> Result<Self> {
        let root = path.canonicalize().at(path)?;
        if !root.is_dir() {
            return Err(Error::format(root, "a file, not a bpmat store; convert it to one first"));
        }
        Ok(Self { mappable: is_local(&File::open(&root).at(&root)?), root })
    }

    /// Makes the directory. If it is there, it must hold the object `first`, which every store
    /// has, or no more than an attempt to store that could have left.
    pub fn create(path: &Path, first: &str) -> Result<Self> {
        let refuse = |reason: String| Err(Error::Exists { path: path.into(), reason });
        if path.exists() && !path.is_dir() {
            return refuse("it is not a bpmat store, so it is never overwritten".into());
        }
        fs::create_dir_all(path).at(path)?;
        let store = Self::open(path)?;
        for entry in fs::read_dir(path).at(path)? {
            let entry = entry.at(path)?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_leftover = entry.path().is_dir()
                && (name == TMP || Path::new(first).starts_with(&name))
                && store.list(&name)?.iter().all(|file| file.name.starts_with(TMP_PREFIX));
            if !is_leftover && !path.join(first).exists() {
                return refuse(format!("it holds {name:?}, so it is never overwritten"));
            }
        }
        store.root.parent().map_or(Ok(()), sync).at(path)?;
        Ok(store)
    }

    /// A folder of the store. It is made on demand, since archives and git drop empty ones.
    fn folder_of(&self, path: &Path) -> Result<PathBuf> {
        let folder = path.parent().unwrap_or(&self.root);
        match fs::create_dir(folder) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            created => created.and_then(|()| sync(&self.root)).at(folder)?,
        }
        Ok(folder.into())
    }

    fn tmp(&self) -> Result<PathBuf> {
        self.folder_of(&self.root.join(TMP).join("file"))
    }
}

fn temporary() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(TMP_PREFIX);
    builder
}

impl Store for LocalStore {
    fn root(&self) -> &Path {
        &self.root
    }

    fn get(&self, name: &str) -> Result<Option<Blob>> {
        let path = self.root.join(name);
        open_blob(rustix::fs::CWD, &path, &path, self.mappable)
    }

    fn create(&self, name: &str) -> Result<Box<dyn Appender + '_>> {
        let path = self.root.join(name);
        self.folder_of(&path)?;
        Ok(Box::new(FileAppender::new(File::create_new(&path).at(&path)?, path)))
    }

    fn sync(&self, name: &str) -> Result<()> {
        let path = self.root.join(name);
        sync(&path).and_then(|()| path.parent().map_or(Ok(()), sync)).at(&path)
    }

    fn put(&self, name: &str, bytes: &[u8], replace: bool) -> Result<bool> {
        let path = self.root.join(name);
        let folder = self.folder_of(&path)?;
        // As for any new file, so that the umask decides who can read the store.
        let mode = fs::Permissions::from_mode(0o666);
        let mut file = temporary().permissions(mode).tempfile_in(self.tmp()?).at(&path)?;
        file.write_all(bytes).and_then(|()| file.as_file().sync_data()).at(&path)?;
        match if replace { file.persist(&path) } else { file.persist_noclobber(&path) } {
            Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => Ok(false),
            named => named.at(&path).and_then(|_| sync(&folder).at(&path)).map(|()| true),
        }
    }

    fn copy(&self, from: &str, to: &str) -> Result<()> {
        // A link to what is durable already needs no sync of its own.
        let (from, to) = (self.root.join(from), self.root.join(to));
        let link = temporary().make_in(self.tmp()?, |link| fs::hard_link(&from, link));
        link.at(&to)?.persist(&to).at(&to)
    }

    fn list(&self, folder: &str) -> Result<Vec<Listed>> {
        let path = &self.root.join(folder);
        let entries = match fs::read_dir(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.at(path)?,
        };
        let mut listed = Vec::new();
        for entry in entries {
            let entry = entry.at(path)?;
            // One that has just gone is simply not listed.
            if let (Ok(name), Ok(about)) = (entry.file_name().into_string(), entry.metadata()) {
                listed.push(Listed {
                    name,
                    bytes: about.len(),
                    modified: about.modified().at(path)?,
                });
            }
        }
        Ok(listed)
    }

    fn delete(&self, name: &str) -> Result<()> {
        let path = self.root.join(name);
        match fs::remove_file(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.at(&path),
        }
    }
}
