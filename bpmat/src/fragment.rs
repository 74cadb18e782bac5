//! Storage that changes over time: immutable fragments, and numbered manifests that list them.
//!
//! The layer knows nothing of what its clients keep in a fragment. `docs/store-format.md` gives the
//! bytes.

mod file;
mod log;
mod manifest;
mod place;
mod vacuum;

use std::path::Path;
use std::sync::Arc;

pub(crate) use file::{Extent, FragmentReader, FragmentWriter, Sealed};
pub use manifest::Commit;
pub(crate) use manifest::{Content, Fragment, Id, decode, encode};
use manifest::{Manifest, State};
pub(crate) use place::{Site, create_store};
pub use vacuum::{DEFAULT_RETENTION, Vacuumed};

use crate::runtime::side_by_side;
use crate::storage::{Location, Store, absent, open_store};
use crate::{Error, Job, Result};

/// Which version of a store to open.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Version {
    /// The newest.
    #[default]
    Latest,
    /// The one with this number. Creating the store is version 0.
    Number(u64),
    /// The one with this tag.
    Tag(String),
}

/// Whether the directory `path` is a store, of whatever kind. [`Snapshot::find`] takes URLs too.
pub fn is_store(path: impl AsRef<Path>) -> bool {
    path.as_ref().join(log::VERSIONS).is_dir()
}

/// One version of a store, of whatever kind. Nothing that happens to the store changes it.
#[derive(Clone)]
pub struct Snapshot {
    store: Arc<dyn Store>,
    commit: Commit,
    state: Arc<State>,
}

impl Snapshot {
    /// Starts a store or, with `overwrite`, commits `content` over one of the same kind.
    pub(crate) fn create(store: Arc<dyn Store>, content: Content, overwrite: bool) -> Result<Self> {
        let state = State { store_id: Id::random()?, content: content.clone(), ..State::default() };
        let first = Manifest::new(0, "create", state)?;
        if log::publish(&*store, &first)? {
            return Self::new(store, first);
        }
        let old = Self::open(store, &Version::Latest)?;
        let reason = match (old.content().kind == content.kind, overwrite) {
            (true, true) => {
                return old.commit("overwrite", &content.fragments, |_| Ok(content.clone()));
            }
            (true, false) => "to replace it, pass overwrite=True".into(),
            (false, _) => format!(
                "it holds another kind of store ({}), so it is never overwritten",
                old.content().kind
            ),
        };
        Err(Error::Exists { path: old.path().into(), reason })
    }

    /// Opens the newest version of an array or a dataset.
    pub fn newest(location: impl Into<Location>) -> Result<Self> {
        Self::at(location, &Version::Latest)
    }

    /// Opens any version that has not been vacuumed.
    pub fn at(location: impl Into<Location>, version: &Version) -> Result<Self> {
        Self::open(open_store(&location.into())?, version)
    }

    /// As [`Snapshot::at`], but `None` if what is there, if anything, is not a store.
    pub fn find(location: impl Into<Location>, version: &Version) -> Result<Option<Self>> {
        match location.into() {
            url if url.is_remote() => Self::find_in(open_store(&url)?, version),
            local => is_store(local.path()).then(|| Self::at(local, version)).transpose(),
        }
    }

    pub(crate) fn open(store: Arc<dyn Store>, version: &Version) -> Result<Self> {
        Self::find_in(store.clone(), version)?.ok_or_else(|| match store.location().is_remote() {
            true => absent(store.root(), "bpmat store"),
            false => Error::format(store.root(), "not a bpmat store: it has no versions"),
        })
    }

    fn find_in(store: Arc<dyn Store>, version: &Version) -> Result<Option<Self>> {
        let missing = |what| Error::Name(format!("{}: there is no {what}", store.root().display()));
        let manifest = match version {
            Version::Latest => log::latest(&*store)?,
            Version::Number(n) => match log::read(&*store, *n)? {
                None if log::read(&*store, 0)?.is_some() => Err(missing(format!("version {n}")))?,
                found => found,
            },
            Version::Tag(tag) => {
                let Some(latest) = Self::find_in(store.clone(), &Version::Latest)? else {
                    return Ok(None);
                };
                let number =
                    latest.state.tags.get(tag).ok_or_else(|| missing(format!("tag {tag:?}")))?;
                Some(log::require(&*store, *number)?)
            }
        };
        manifest.map(|manifest| Self::new(store, manifest)).transpose()
    }

    fn new(store: Arc<dyn Store>, Manifest { commit, state }: Manifest) -> Result<Self> {
        match state {
            Some(state) => Ok(Self { store, commit, state: state.into() }),
            None => Err(vacuumed(&*store, commit.version)),
        }
    }

    /// What the store holds: `array`, `dataset` or `expression`.
    pub fn kind(&self) -> &str {
        &self.content().kind
    }

    /// The absolute path of the store, or its URL.
    pub fn path(&self) -> &Path {
        self.store.root()
    }

    /// What opens the store again.
    pub fn location(&self) -> Location {
        self.store.location()
    }

    /// Tells this store from any other that has been at its path.
    pub fn store_id(&self) -> u128 {
        u128::from_le_bytes(self.state.store_id.0)
    }

    /// Tells this version from any other, even one of the same number in a copy of the store.
    pub(crate) fn commit_id(&self) -> u128 {
        u128::from_le_bytes(self.commit.id.0)
    }

    /// The number of this version.
    pub fn version(&self) -> u64 {
        self.commit.version
    }

    pub(crate) fn content(&self) -> &Content {
        &self.state.content
    }

    pub(crate) fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        Error::format(self.path().join(log::name(self.version())), cause)
    }

    pub(crate) fn conflict(&self, cause: &str) -> Error {
        Error::Conflict { path: self.path().into(), cause: cause.into() }
    }

    pub(crate) fn store(&self) -> &Arc<dyn Store> {
        &self.store
    }

    pub(crate) fn latest(&self) -> Result<Self> {
        let latest = Self::open(self.store.clone(), &Version::Latest)?;
        match latest.state.store_id == self.state.store_id {
            true => Ok(latest),
            false => Err(self.conflict("another store has taken the place of the one opened")),
        }
    }

    /// Commits what `change` makes of the newest content, and so publishes the fragments `added`.
    /// If another writer gets in first, `change` is asked again.
    pub(crate) fn commit(
        &self,
        operation: &str,
        added: &[Fragment],
        change: impl Fn(&Content) -> Result<Content>,
    ) -> Result<Self> {
        self.advance(operation, |_, state| {
            // A vacuum dooms files in a commit before it deletes them, so one of these must see it.
            let is_gone = |fragment: &Fragment| {
                Ok(state.doomed.contains(&fragment.id)
                    || self.store.get(&fragment.name())?.is_none())
            };
            if side_by_side(added, is_gone)?.contains(&true) {
                return Err(self.conflict("a vacuum removed what this write had stored"));
            }
            state.content = change(&state.content)?;
            Ok(true)
        })
    }

    /// `change` gets the newest version and its state, and tells whether there is anything to
    /// commit.
    fn advance(
        &self,
        operation: &str,
        mut change: impl FnMut(u64, &mut State) -> Result<bool>,
    ) -> Result<Self> {
        loop {
            let head = self.latest()?;
            let mut state = State::clone(&head.state);
            if !change(head.version(), &mut state)? {
                return Ok(head);
            }
            let manifest = Manifest::new(head.version() + 1, operation, state)?;
            if log::publish(&*self.store, &manifest)? {
                return Self::new(self.store.clone(), manifest);
            }
        }
    }

    /// Names this version, which keeps it from being vacuumed.
    pub fn tag(&self, name: &str) -> Result<()> {
        let version = self.version();
        let tag = |_, state: &mut State| {
            if !state.keeps(version) {
                return Err(vacuumed(&*self.store, version));
            }
            match state.tags.insert(name.into(), version) {
                Some(other) if other != version => {
                    Err(Error::Invalid(format!("the tag {name:?} already names version {other}")))
                }
                before => Ok(before.is_none()),
            }
        };
        self.advance("tag", tag).map(drop)
    }

    /// Removes a tag.
    pub fn untag(&self, name: &str) -> Result<()> {
        let missing =
            || Error::Name(format!("{}: there is no tag {name:?}", self.path().display()));
        self.advance("untag", |_, state| state.tags.remove(name).map(|_| true).ok_or_else(missing))
            .map(drop)
    }

    /// Every commit of the store, from the first to the newest.
    pub fn history(&self) -> Result<Vec<Commit>> {
        let head = self.latest()?;
        let describe = |version| {
            let commit = log::require(&*self.store, version)?.commit;
            let tags = head.state.tags.iter().filter(|(_, tagged)| **tagged == version);
            let tags = tags.map(|(tag, _)| tag.clone()).collect();
            Ok(Commit { tags, is_vacuumed: !head.state.keeps(version), ..commit })
        };
        side_by_side(0..=head.version(), describe)
    }

    /// Checks every byte of every version that is kept, and returns the size of their fragments.
    pub fn verify(&self, job: &Job) -> Result<u64> {
        let head = self.latest()?;
        let mut fragments = std::collections::BTreeMap::new();
        for version in 0..=head.version() {
            let state =
                log::require(&*self.store, version)?.state.filter(|_| head.state.keeps(version));
            fragments
                .extend(state.into_iter().flat_map(|s| s.content.fragments).map(|f| (f.id, f)));
        }
        let bytes = fragments.values().map(|fragment| fragment.bytes).sum();
        // What a cache holds says nothing of the store.
        let store = match self.location().uncached() {
            Some(location) => open_store(&location)?,
            None => self.store.clone(),
        };
        fragments.values().try_for_each(|fragment| fragment.open(&*store)?.verify(job))?;
        Ok(bytes)
    }
}

fn vacuumed(store: &dyn Store, version: u64) -> Error {
    Error::Name(format!("{}: version {version} has been vacuumed", store.root().display()))
}
