//! A store in memory.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Mutex;
use std::time::SystemTime;

use super::store::{Listed, Store};
use super::{Appender, Blob};
use crate::runtime::lock;
use crate::{Error, Result};

#[derive(Default)]
pub(crate) struct MemoryStore(Mutex<BTreeMap<String, Blob>>);

/// Shares the bytes of the objects.
impl FromIterator<(String, Blob)> for MemoryStore {
    fn from_iter<I: IntoIterator<Item = (String, Blob)>>(objects: I) -> Self {
        Self(Mutex::new(objects.into_iter().collect()))
    }
}

impl Store for MemoryStore {
    fn root(&self) -> &Path {
        "(memory)".as_ref()
    }

    fn get(&self, name: &str) -> Result<Option<Blob>> {
        Ok(lock(&self.0).get(name).cloned())
    }

    fn create(&self, name: &str) -> Result<Box<dyn Appender + '_>> {
        Ok(Box::new(Growing { store: self, name: name.into(), bytes: Vec::new() }))
    }

    fn sync(&self, _: &str) -> Result<()> {
        Ok(())
    }

    fn put(&self, name: &str, bytes: &[u8], replace: bool) -> Result<bool> {
        let mut objects = lock(&self.0);
        let is_free = replace || !objects.contains_key(name);
        objects.extend(is_free.then(|| (name.into(), Blob::in_memory(self.root(), bytes.into()))));
        Ok(is_free)
    }

    fn copy(&self, from: &str, to: &str) -> Result<()> {
        let found = self.get(from)?;
        lock(&self.0).extend(found.map(|object| (to.into(), object)));
        Ok(())
    }

    fn list(&self, folder: &str) -> Result<Vec<Listed>> {
        let describe = |(name, object): (&String, &Blob)| {
            let name = name.strip_prefix(folder)?.strip_prefix('/')?.into();
            Some(Listed { name, bytes: object.len(), modified: SystemTime::UNIX_EPOCH })
        };
        Ok(lock(&self.0).iter().filter_map(describe).collect())
    }

    fn delete(&self, name: &str) -> Result<()> {
        lock(&self.0).remove(name);
        Ok(())
    }

    fn sweep(&self, _: SystemTime) -> Result<()> {
        Ok(())
    }
}

struct Growing<'a> {
    store: &'a MemoryStore,
    name: String,
    bytes: Vec<u8>,
}

impl Appender for Growing<'_> {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let all = self.bytes.len() + bytes.len();
        self.bytes.try_reserve(bytes.len()).map_err(|_| Error::OutOfMemory { bytes: all as u128 })?;
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.bytes.shrink_to_fit();
        lock(&self.store.0).insert(self.name, Blob::in_memory(self.store.root(), self.bytes));
        Ok(())
    }
}
