//! A dataset in a store.
//!
//! Its catalog, which is in the manifest, has the name and the type of every part, so opening reads
//! nothing else. The values are in pieces, in fragments: an append adds one piece to each part that
//! lies along the cells, and any other change replaces a part whole.

mod append;
mod assembly;
mod catalog;
mod draft;
mod files;
mod open;
mod pages;
#[cfg(test)]
mod tests;
mod update;

use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use assembly::{Assembly, Shard};
use catalog::{Catalog, KIND};
use draft::Draft;
pub(super) use files::Files;

use super::Dataset;
use crate::fragment::{self, Site, Snapshot, Version};
use crate::{Error, Job, Location, Result};

/// One version of a dataset in bpmat's own format. Only its own commits move it on, and views made
/// from it stay where they were. Cloning is cheap.
#[derive(Clone)]
pub struct StoredDataset {
    data: Dataset,
    snapshot: Snapshot,
    catalog: Arc<Catalog>,
    files: Arc<Files>,
}

/// One of the files that a version is made of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FragmentInfo {
    /// The cells that it is about.
    pub cells: Range<usize>,
    /// Its size.
    pub bytes: u64,
    /// Whether it is a part of a gene index.
    pub is_index: bool,
}

impl StoredDataset {
    /// Streams `data` into a new store. With `overwrite`, it becomes a new version of any dataset
    /// that is there, unless that is one of its inputs. A failure, or a crash, leaves what was
    /// there.
    pub fn create(
        data: &Dataset,
        location: impl Into<Location>,
        overwrite: bool,
        job: &Job,
    ) -> Result<Self> {
        data.check()?;
        Self::create_at(claim(&location.into(), overwrite, data.inputs())?, data, job)
    }

    fn create_at(site: Site, data: &Dataset, job: &Job) -> Result<Self> {
        let (mut draft, job) = (Draft::at(&site, data)?, &site.job(job));
        draft.write_whole(data, job)?;
        draft.commit(job, |content, _| site.publish(content))?.try_into()
    }

    /// Opens the newest version.
    pub fn open(location: impl Into<Location>) -> Result<Self> {
        Self::open_at(location, &Version::Latest)
    }

    /// Opens any version that has not been vacuumed. No fragment is opened until it is read.
    pub fn open_at(location: impl Into<Location>, version: &Version) -> Result<Self> {
        Snapshot::at(location, version)?.try_into()
    }

    /// Fragments that an `earlier` version has open stay open.
    fn new(snapshot: Snapshot, earlier: Option<&Self>) -> Result<Self> {
        let content = snapshot.content();
        if content.kind != KIND {
            return Err(snapshot.damaged(format!("it holds an {}, not a dataset", content.kind)));
        }
        let catalog = fragment::decode(&content.schema).map_err(|cause| snapshot.damaged(cause))?;
        let files = Files::new(
            snapshot.store().clone(),
            &content.fragments,
            earlier.map(|earlier| &*earlier.files),
        )?;
        Self::assemble(snapshot, Arc::new(catalog), files)
    }

    fn assemble(snapshot: Snapshot, catalog: Arc<Catalog>, files: Files) -> Result<Self> {
        let files = Arc::new(files);
        let data = open::dataset(&catalog, &files, snapshot.path())?;
        Ok(Self { data, snapshot, catalog, files })
    }

    /// A copy in memory, still packed, which reads without touching the disk.
    pub fn load(&self, job: &Job) -> Result<Self> {
        Self::assemble(self.snapshot.clone(), self.catalog.clone(), self.files.load(job)?)
    }

    /// Commits what `change` makes of the newest version, and moves to the result. If another
    /// writer gets in first, `change` is asked again. It tells whether it changed anything.
    fn revise(
        &mut self,
        operation: &str,
        job: &Job,
        change: impl Fn(&Self, &mut Draft, &Job) -> Result<bool>,
    ) -> Result<()> {
        let job = &job.spilling_in(self.path());
        loop {
            let head = Self::new(self.snapshot.latest()?, Some(self))?;
            if head.catalog.lineage != self.catalog.lineage {
                return Err(self.snapshot.conflict("it has been overwritten since it was opened"));
            }
            let mut draft = Draft::on(&head);
            if !change(&head, &mut draft, job)? {
                *self = head;
                return Ok(());
            }
            let committed = draft.commit(job, |content, added| {
                head.snapshot.commit(operation, added, |newest| {
                    let seen = head.snapshot.content();
                    match (&newest.schema, &newest.fragments) == (&seen.schema, &seen.fragments) {
                        true => Ok(content.clone()),
                        false => Err(head.snapshot.conflict("another writer came first")),
                    }
                })
            });
            if !matches!(committed, Err(Error::Conflict { .. })) {
                *self = Self::new(committed?, Some(&head))?;
                return Ok(());
            }
        }
    }

    /// The absolute path of its store, or its URL.
    pub fn path(&self) -> &Path {
        self.snapshot.path()
    }

    /// For its history, tags, vacuum and checksums.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// The number of this version.
    pub fn version(&self) -> u64 {
        self.snapshot.version()
    }

    /// Its fragments, the oldest first.
    pub fn fragments(&self) -> Vec<FragmentInfo> {
        self.files.describe()
    }

    /// The matrices that have a gene index, such as `X` and `layers/counts`.
    pub fn indexed(&self) -> Vec<String> {
        self.catalog.indexed().iter().map(|address| address.join("/")).collect()
    }
}

/// The place for a new dataset, which is to be made from `inputs`.
fn claim(location: &Location, overwrite: bool, inputs: &[PathBuf]) -> Result<Site> {
    Site::claim(location, KIND, |target| match overwrite {
        _ if inputs.iter().any(|input| input == target) => Some(Error::IS_INPUT),
        true => None,
        false => Some(Error::NEEDS_OVERWRITE),
    })
}

impl TryFrom<Snapshot> for StoredDataset {
    type Error = Error;

    fn try_from(snapshot: Snapshot) -> Result<Self> {
        Self::new(snapshot, None)
    }
}

impl Deref for StoredDataset {
    type Target = Dataset;

    fn deref(&self) -> &Dataset {
        &self.data
    }
}

impl std::fmt::Debug for StoredDataset {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("StoredDataset")
            .field("path", &self.path())
            .field("version", &self.version())
            .finish_non_exhaustive()
    }
}
