//! Dense and sparse arrays of any rank, with versions.
//!
//! ```
//! use bpmat::array::{Array, Attr, Dim, Query, Schema};
//! use bpmat::fragment::Version;
//! use bpmat::{DType, Job};
//! use ndarray::array;
//!
//! # let tmp = tempfile::tempdir().unwrap();
//! # let path = tmp.path().join("image");
//! let dims = vec![Dim::new("y", DType::I32, 0, 99), Dim::new("x", DType::I32, 0, 99)];
//! let red = Attr { fill: Some(0.into()), ..Attr::new("red", DType::U8) };
//! let mut image = Array::create(&path, Schema::dense(dims, vec![red]), false)?;
//! let job = Job::new();
//!
//! let mut changes = image.transaction();
//! changes.write_dense([10..=11, 20..=21], vec![array![[1, 2], [3, 4]].into()], &job)?;
//! changes.commit()?;
//!
//! let query = Query::new([11..=11, 20..=22]);
//! assert_eq!(image.read(&query, &job)?.view::<u8>("red")?, array![[3, 4, 0]].into_dyn());
//! let before = Array::open_at(&path, &Version::Number(0))?;
//! assert_eq!(before.read(&query, &job)?.view::<u8>("red")?.sum(), 0);
//! # Ok::<(), bpmat::Error>(())
//! ```

mod boxes;
mod consolidate;
mod dense;
mod filter;
mod grid;
mod index;

mod merge;
mod order;
mod query;
mod read;
mod schema;
mod sparse;
#[cfg(test)]
mod tests;
mod tile;
mod window;
mod write;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use index::Indexed;

pub(crate) use boxes::{Area, BoxWriter};
pub(crate) use query::Meter;
pub use query::{Cells, Query, Span, Touched};
pub use read::Batches;
pub use schema::{Attr, Dim, Schema};
use serde::{Deserialize, Serialize};
pub use write::Transaction;

use crate::column::kind;
pub use crate::column::{Column, Kind, Scalar};
use crate::fragment::{self, Commit, Content, Snapshot, Vacuumed, Version};
use crate::storage::Store;
use crate::{Job, Location, Result};

const KIND: &str = "array";

/// The value of an item of metadata.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Metadata {
    One(Scalar),
    Tuple(Vec<Scalar>),
}

/// One version of an array. Only its own commits move it on. Cloning is cheap.
#[derive(Clone)]
pub struct Array {
    snapshot: Snapshot,
    schema: Arc<Schema>,
    fragments: Arc<[Indexed]>,
}

impl Array {
    /// Creates an empty array. With `overwrite`, that is a new version of any array already there.
    pub fn create(location: impl Into<Location>, schema: Schema, overwrite: bool) -> Result<Self> {
        let schema = schema.complete()?;
        Self::create_in(fragment::create_store(&location.into())?, &schema, overwrite)
    }

    fn create_in(store: Arc<dyn Store>, schema: &Schema, overwrite: bool) -> Result<Self> {
        let content =
            Content { kind: KIND.into(), schema: fragment::encode(schema)?, ..Content::default() };
        Self::new(Snapshot::create(store, content, overwrite)?)
    }

    /// Opens the newest version.
    pub fn open(location: impl Into<Location>) -> Result<Self> {
        Self::open_at(location, &Version::Latest)
    }

    /// Opens any version that has not been vacuumed. No fragment is opened until it is read.
    pub fn open_at(location: impl Into<Location>, version: &Version) -> Result<Self> {
        Self::new(Snapshot::at(location, version)?)
    }

    fn new(snapshot: Snapshot) -> Result<Self> {
        let Content { kind, schema, fragments, .. } = snapshot.content();
        if kind != KIND {
            return Err(snapshot.damaged(format!("it holds a {kind}, not an array")));
        }
        let schema: Schema = fragment::decode(schema).map_err(|cause| snapshot.damaged(cause))?;
        let schema = schema.complete().map_err(|cause| snapshot.damaged(cause))?.into();
        let fragments = fragments.iter().map(|fragment| Indexed::new(fragment, &snapshot));
        let fragments = fragments.collect::<Result<_>>()?;
        Ok(Self { snapshot, schema, fragments })
    }

    /// The absolute path of its store.
    pub fn path(&self) -> &Path {
        self.snapshot.path()
    }

    /// Tells its store from any other that has been at the same path.
    pub fn store_id(&self) -> u128 {
        self.snapshot.store_id()
    }

    /// This version, as it is for any kind of store.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// Its schema, with the tiles that were chosen for it.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The number of this version.
    pub fn version(&self) -> u64 {
        self.snapshot.version()
    }

    /// The cells and the bytes of each fragment, the oldest first.
    pub fn fragments(&self) -> impl ExactSizeIterator<Item = (u64, u64)> {
        self.fragments.iter().map(|indexed| (indexed.summary.cells, indexed.fragment.bytes))
    }

    /// The least and the greatest coordinate ever written along each dimension.
    pub fn nonempty_domain(&self) -> Option<Vec<(Scalar, Scalar)>> {
        let rect = kind::enclose(self.fragments.iter().map(|fragment| &fragment.summary.rect))?;
        let ends = |(dim, (low, high)): (&Dim, &kind::Interval)| {
            (low.to_scalar(&dim.kind), high.to_scalar(&dim.kind))
        };
        Some(self.schema.dims.iter().zip(&rect).map(ends).collect())
    }

    /// The metadata of this version.
    pub fn metadata(&self) -> Result<BTreeMap<String, Metadata>> {
        let items = self.snapshot.content().metadata.iter();
        let items = items.map(|(key, value)| Ok((key.clone(), fragment::decode(value)?)));
        items.collect::<Result<_, String>>().map_err(|cause| self.snapshot.damaged(cause))
    }

    /// Every commit of the store, from the first to the newest.
    pub fn history(&self) -> Result<Vec<Commit>> {
        self.snapshot.history()
    }

    /// Names this version, which keeps it from being vacuumed.
    pub fn tag(&self, name: &str) -> Result<()> {
        self.snapshot.tag(name)
    }

    /// Removes a tag.
    pub fn untag(&self, name: &str) -> Result<()> {
        self.snapshot.untag(name)
    }

    /// Frees the versions that were superseded more than `retention` ago and have no tag, and files
    /// as old that no other version needs. A reader or writer that has run longer may then fail.
    pub fn vacuum(&self, retention: Duration, job: &Job) -> Result<Vacuumed> {
        self.snapshot.vacuum(retention, job)
    }

    /// Checks every byte of every version that is kept, and returns the size of their fragments.
    pub fn verify(&self, job: &Job) -> Result<u64> {
        self.snapshot.verify(job)
    }
}

impl TryFrom<Snapshot> for Array {
    type Error = crate::Error;

    fn try_from(snapshot: Snapshot) -> Result<Self> {
        Self::new(snapshot)
    }
}

impl std::fmt::Debug for Array {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Array")
            .field("path", &self.path())
            .field("version", &self.version())
            .finish_non_exhaustive()
    }
}
