//! Putting a store in place with all that it first holds, or not at all.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Content, Fragment, Snapshot, Version, file, log};
use crate::error::At;
use crate::runtime::side_by_side;
use crate::storage::{LocalStore, Location, MemoryStore, Staging, Store, open_store};
use crate::{Error, Job, Result};

/// The store at `location`, or a place that is free for one.
pub(crate) fn create_store(location: &Location) -> Result<Arc<dyn Store>> {
    if !location.is_remote() {
        return Ok(Arc::new(LocalStore::create(location.path(), &log::name(0))?));
    }
    let store = open_store(location)?;
    let names = Vec::from_iter(store.list("")?.into_iter().map(|listed| listed.name));
    // A write that was cut short leaves fragments that no version names.
    let is_leftover = |name: &str| {
        matches!(
            name.strip_suffix('/'),
            Some(file::FRAGMENTS | crate::storage::TMP | log::VERSIONS)
        )
    };
    match names.iter().find(|name| !is_leftover(name)) {
        Some(name) if store.get(&log::name(0))?.is_none() => Err(Error::Exists {
            path: location.path().into(),
            reason: format!("it holds {name:?}, so it is never overwritten"),
        }),
        _ => Ok(store),
    }
}

/// Where a store is being made. On a disk that is beside its place, and dropping it removes all. In
/// a bucket it is in its place, where it is nothing until its first version appears.
pub(crate) struct Site {
    store: Arc<dyn Store>,
    path: PathBuf,
    staging: Option<Staging>,
    may_replace: bool,
}

impl Site {
    /// An empty store that is in its place already.
    pub fn of(store: Arc<dyn Store>) -> Self {
        Self { path: store.root().into(), store, staging: None, may_replace: false }
    }

    /// If there is a store of this `kind` already, it gets a new version, unless there is a
    /// `refusal` for its absolute path.
    pub fn claim(
        location: &Location,
        kind: &str,
        refusal: impl FnOnce(&Path) -> Option<&'static str>,
    ) -> Result<Self> {
        let staging =
            (!location.is_remote()).then(|| Staging::begin(location.path())).transpose()?;
        let target = staging.as_ref().map_or(location.clone(), |staging| staging.target().into());
        let (path, refusal) = (target.path(), refusal(target.path()));
        let refuse = |reason: &str| Err(Error::Exists { path: path.into(), reason: reason.into() });
        let article = if kind.starts_with(['a', 'e']) { "an" } else { "a" };
        let foreign = format!("it is not {article} {kind}, so it is never overwritten");
        let is_free = || {
            let is_empty = path.is_dir() && path.read_dir().at(path)?.next().is_none();
            Ok::<_, Error>(is_empty || path.symlink_metadata().is_err())
        };
        let store = match (Snapshot::find(&target, &Version::Latest)?, refusal, &staging) {
            (Some(old), ..) if old.kind() != kind => return refuse(&foreign),
            (Some(_), Some(reason), _) => return refuse(reason),
            (Some(old), None, _) => old.store,
            (None, _, Some(staging)) if is_free()? => create_store(&staging.new_dir().into())?,
            (None, _, Some(_)) => return refuse(&foreign),
            (None, _, None) => create_store(&target)?,
        };
        Ok(Self { store, path: path.into(), staging, may_replace: refusal.is_none() })
    }

    /// Where its fragments go.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.store
    }

    /// The absolute path that it is to have.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// `job`, spilling beside it if that is on a disk.
    pub fn job(&self, job: &Job) -> Job {
        self.staging.as_ref().map_or_else(|| job.clone(), |beside| job.spilling_in(beside.parent()))
    }

    /// Fails unless what other processes say that they have written is here.
    pub fn check<'a>(&self, fragments: impl IntoIterator<Item = &'a Fragment>) -> Result<()> {
        let is_here = |fragment: &Fragment| {
            Ok(self.store.get(&fragment.name())?.is_some_and(|file| file.len() == fragment.bytes))
        };
        match side_by_side(fragments, is_here)?.contains(&false) {
            false => Ok(()),
            true => Err(Error::Conflict {
                path: self.path.clone(),
                cause: "what a worker wrote is not here; all must see the same storage".into(),
            }),
        }
    }

    pub fn publish(self, content: Content) -> Result<Snapshot> {
        let snapshot = Snapshot::create(self.store, content, self.may_replace)?;
        match self.staging {
            Some(staging) if snapshot.path() != self.path => {
                staging.commit(false)?;
                Snapshot::open(open_store(&self.path.into())?, &Version::Number(0))
            }
            _ => Ok(snapshot),
        }
    }
}

impl Snapshot {
    /// A store in memory that starts as this version, and shares its bytes.
    pub(crate) fn fork(&self) -> Result<Self> {
        let names = self.content().fragments.iter().map(|fragment| fragment.name());
        let objects = names.map(|name| Ok(self.store.get(&name)?.map(|object| (name, object))));
        let store = objects.filter_map(Result::transpose).collect::<Result<MemoryStore>>()?;
        Self::create(Arc::new(store), self.content().clone(), false)
    }
}
