//! A store in a bucket, or on a web server.

mod binary;
mod cache;
mod disk_cache;
mod failure;
mod network;
mod object;
mod probe;
mod service;
mod upload;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use bytes::Bytes;
use disk_cache::OnDisk;
use failure::Failure;
use object::Object;
use object_store::path::Path as Key;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use service::{Client, Service};
use upload::Upload;

use super::store::{Listed, Store, TMP, TMP_PREFIX};
use super::{Appender, Blob, Location};
use crate::runtime::lock;
use crate::{Error, Result};

pub(super) struct RemoteStore {
    location: Location,
    service: Arc<Service>,
    prefix: Key,
    /// Those that are finished, and appear when they are synced.
    uploads: Mutex<HashMap<String, Upload>>,
}

/// One object, whether or not it exists.
#[derive(Clone)]
struct Target {
    service: Arc<Service>,
    key: Key,
    url: PathBuf,
}

impl Target {
    /// Makes a request and waits for it. It is made again if the connection breaks.
    fn ask<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send>(
        &self,
        request: impl Fn(Arc<dyn ObjectStore>, Key) -> F + Send + Sync + 'static,
    ) -> Result<Result<T, Failure>> {
        let (client, key) = (self.client()?, self.key.clone());
        let asked = async move { client.persist(|store| request(store, key.clone())).await };
        Ok(network::get()?.start(asked).wait())
    }

    fn client(&self) -> Result<Arc<Client>> {
        network::get()?.client(&self.service).map_err(|failure| failure.at(&self.url))
    }

    /// `None` if there is no such object.
    fn found<T>(&self, answer: Result<T, Failure>) -> Result<Option<T>> {
        match answer {
            Err(failure) if failure.means_absence(&self.service) => Ok(None),
            answer => self.done(answer).map(Some),
        }
    }

    fn done<T>(&self, answer: Result<T, Failure>) -> Result<T> {
        answer.map_err(|failure| failure.at(&self.url))
    }
}

impl RemoteStore {
    /// Makes no request.
    pub fn open(location: &Location) -> Result<Self> {
        let (service, prefix) = Service::of(location)
            .map_err(|cause| Error::Invalid(format!("{}: {cause}", location.path().display())))?;
        let (location, service) = (location.clone(), service.into());
        Ok(Self { location, service, prefix, uploads: Mutex::default() })
    }

    fn target(&self, name: &str) -> Target {
        let key =
            name.split('/').filter(|step| !step.is_empty()).fold(self.prefix.clone(), Key::join);
        Target { service: self.service.clone(), key, url: self.root().join(name) }
    }

    /// Each server is probed before the first write to it.
    fn check_writable(&self) -> Result<()> {
        let refuse = |cause| Err(Error::Invalid(format!("{}: {cause}", self.root().display())));
        if self.service.is_read_only() {
            return refuse("plain HTTP is only read; write to s3://, gs://, az:// or a path");
        }
        let whole = Target { url: self.root().into(), ..self.target("") };
        let client = whole.client()?;
        if client.has_conditional_puts.get().is_none() {
            let id = getrandom::u64().unwrap_or_default();
            let keys = [0, 1].map(|i| self.target(&format!("{TMP}/{TMP_PREFIX}{id:016x}-{i}")).key);
            let verdict = network::get()?.start(probe::is_sound(client.clone(), keys)).wait();
            _ = client.has_conditional_puts.set(whole.done(verdict)?);
        }
        match client.has_conditional_puts.get() {
            Some(true) => Ok(()),
            _ => refuse(
                "this server lacks sound conditional puts, so two writers could undo each other's \
                 commits; nothing is written to it",
            ),
        }
    }

    fn blob(&self, object: Object, version: Option<&str>) -> Blob {
        let (url, len) = (object.url().to_owned(), object.len());
        match (self.service.cache_dir(), version) {
            (Some(folder), Some(version)) => {
                Blob::new(&url, len, OnDisk::new(object, folder, version))
            }
            _ => Blob::new(&url, len, object),
        }
    }
}

async fn delete(store: Arc<dyn ObjectStore>, key: Key) -> object_store::Result<()> {
    store.delete(&key).await
}

impl Store for RemoteStore {
    fn root(&self) -> &Path {
        self.location.path()
    }

    fn location(&self) -> Location {
        self.location.clone()
    }

    fn get(&self, name: &str) -> Result<Option<Blob>> {
        let target = self.target(name);
        let about = target.ask(|store, key| async move { store.head(&key).await })?;
        Ok(target.found(about)?.map(|about| {
            let stamp = about.e_tag.clone();
            self.blob(Object::new(target, about.size, about.e_tag), stamp.as_deref())
        }))
    }

    fn get_whole(&self, name: &str) -> Result<Option<Blob>> {
        let target = self.target(name);
        let bytes = target.ask(|store, key| async move { store.get(&key).await?.bytes().await })?;
        Ok(target.found(bytes)?.map(|bytes| Blob::in_memory(&target.url, bytes.into())))
    }

    fn get_known(&self, name: &str, len: u64) -> Result<Option<Blob>> {
        Ok(Some(self.blob(Object::new(self.target(name), len, None), Some(""))))
    }

    fn create(&self, name: &str) -> Result<Box<dyn Appender + '_>> {
        self.check_writable()?;
        Ok(Box::new(Growing {
            upload: Upload::new(self.target(name)),
            store: self,
            name: name.into(),
        }))
    }

    fn sync(&self, name: &str) -> Result<()> {
        let upload = lock(&self.uploads).remove(name);
        upload.map_or(Ok(()), Upload::complete)
    }

    fn put(&self, name: &str, bytes: &[u8], replace: bool) -> Result<bool> {
        self.check_writable()?;
        let (target, bytes) = (self.target(name), Bytes::copy_from_slice(bytes));
        let (client, key) = (target.client()?, target.key.clone());
        let mode = if replace { PutMode::Overwrite } else { PutMode::Create };
        target
            .done(network::get()?.start(async move { client.put(&key, bytes, mode).await }).wait())
    }

    /// Not by the server, since Azure shows a copy before it is whole.
    fn copy(&self, from: &str, to: &str) -> Result<()> {
        let Some(blob) = self.get_whole(from)? else { return Ok(()) };
        self.put(to, &blob.read(0..blob.len())?, true).map(drop)
    }

    fn list(&self, folder: &str) -> Result<Vec<Listed>> {
        self.check_writable()?;
        let target = self.target(folder);
        let found =
            target.ask(|store, key| async move { store.list_with_delimiter(Some(&key)).await })?;
        let (found, name) = (target.done(found)?, |key: &Key| key.filename().map(String::from));
        let folders = found.common_prefixes.iter().filter_map(|key| {
            Some(Listed { name: name(key)? + "/", bytes: 0, modified: SystemTime::now() })
        });
        // Some consoles mark a folder with an empty object of its own name.
        let objects = found.objects.iter().filter(|about| about.location != target.key);
        let objects = objects.filter_map(|about| {
            let (bytes, modified) = (about.size, about.last_modified.into());
            Some(Listed { name: name(&about.location)?, bytes, modified })
        });
        Ok(objects.chain(folders).collect())
    }

    fn delete(&self, name: &str) -> Result<()> {
        let target = self.target(name);
        match target.ask(delete)? {
            Err(failure) if failure.is_not_found() => Ok(()),
            deleted => target.done(deleted),
        }
    }
}

struct Growing<'a> {
    store: &'a RemoteStore,
    name: String,
    upload: Upload,
}

impl Appender for Growing<'_> {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.upload.append(bytes)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.upload.flush()?;
        lock(&self.store.uploads).insert(self.name, self.upload);
        Ok(())
    }
}
