//! A store in memory.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;
use std::time::SystemTime;

use super::blob::Backend;
use super::store::{Listed, Store};
use super::{Appender, Blob};
use crate::Result;
use crate::runtime::{arbitrary, lock};

/// An object grows by this much, which gets huge pages and is never moved.
const PIECE: usize = 16 << 20;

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
        Ok(Box::new(Growing {
            store: self,
            name: name.into(),
            pieces: Vec::new(),
            last: Vec::new(),
        }))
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
}

/// An object's bytes. All pieces but the last are full.
struct Pieces(Vec<Vec<u8>>);

struct Growing<'a> {
    store: &'a MemoryStore,
    name: String,
    pieces: Vec<Vec<u8>>,
    last: Vec<u8>,
}

impl Appender for Growing<'_> {
    fn append(&mut self, mut bytes: &[u8]) -> Result<()> {
        while let Some((head, rest)) = bytes.split_at_checked(PIECE - self.last.len()) {
            self.last.extend_from_slice(head);
            self.pieces.push(std::mem::replace(&mut self.last, arbitrary(PIECE)?));
            self.last.clear();
            bytes = rest;
        }
        self.last.extend_from_slice(bytes);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let Self { store, name, mut pieces, mut last } = *self;
        let len = pieces.len() * PIECE + last.len();
        last.shrink_to_fit();
        pieces.push(last);
        lock(&store.0).insert(name, Blob::new(store.root(), len as u64, Pieces(pieces)));
        Ok(())
    }
}

impl Backend for Pieces {
    fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Cow<'_, [u8]>>> {
        let read = |range: &Range<u64>| {
            let (start, end) = (range.start as usize, range.end as usize);
            let part =
                |i: usize| &self.0[i][start.saturating_sub(i * PIECE)..PIECE.min(end - i * PIECE)];
            match [start / PIECE, end / PIECE] {
                [first, last] if first == last => part(first).into(),
                [first, last] => Vec::from_iter((first..=last).map(part)).concat().into(),
            }
        };
        Ok(ranges.iter().map(read).collect())
    }
}
