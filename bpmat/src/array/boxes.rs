//! Writing a dense array by positions, a box at a time, for a client that computes them.

use std::ops::Range;
use std::sync::Arc;

use super::index::IndexWriter;
use super::tile::Encoder;
use super::{Array, KIND, Metadata, Schema, dense};
use crate::column::kind::{Key, Rect};
use crate::fragment::{self, Content, Fragment, Site};
use crate::storage::{MemoryStore, Store};
use crate::{Column, Job, Location, Result};

/// Positions along each axis, counted from the start of its domain.
pub(crate) type Area = Vec<Range<usize>>;

/// Makes one fragment of boxes that don't overlap.
pub(crate) struct BoxWriter<'a> {
    schema: &'a Schema,
    index: IndexWriter<'a>,
}

pub(super) fn rect(schema: &Schema, area: &Area) -> Rect {
    let interval = |(dim, range): (_, &Range<usize>)| {
        let key = |position: usize| Key::Ordinal(dense::tiling(dim).0 + position as u64);
        (key(range.start), key(range.end - 1))
    };
    schema.dims.iter().zip(area).map(interval).collect()
}

impl BoxWriter<'_> {
    pub fn run(
        store: &dyn Store,
        schema: &Schema,
        fill: impl FnOnce(&mut BoxWriter) -> Result<()>,
    ) -> Result<Vec<Fragment>> {
        let mut writer = BoxWriter { schema, index: IndexWriter::new(store)? };
        fill(&mut writer)?;
        Ok(Vec::from_iter(writer.index.finish()?))
    }

    /// Adds a box, on all threads. There is a row-major column for each attribute.
    pub fn write(&mut self, area: &Area, columns: &[Column], job: &Job) -> Result<()> {
        dense::write(self.schema, &rect(self.schema, area), columns, &mut self.index, job)
    }

    /// Has threads `make` a box, or none, of each item of each task.
    pub fn compute<T: IntoIterator + Send>(
        &mut self,
        cells: usize,
        tasks: impl Iterator<Item = T> + Send,
        make: impl Fn(T::Item) -> Result<Option<(Area, Vec<Column>)>> + Sync,
        job: &Job,
    ) -> Result<()> {
        let schema = self.schema;
        self.index.extend(job, cells as u64, tasks, |task| {
            let (mut encoder, mut tiles) = (Encoder::new(schema), Vec::new());
            for made in task.into_iter().filter_map(|item| make(item).transpose()) {
                let (area, columns) = made?;
                let rect = rect(schema, &area);
                for part in dense::parts(schema, &rect) {
                    tiles.push(dense::encode_part(schema, &rect, &columns, part, &mut encoder)?);
                }
            }
            Ok(tiles)
        })
    }
}

impl Array {
    /// Where an array can be created. With no `location`, it is in memory. See [`Site::claim`] for
    /// the `refusal`.
    pub(crate) fn site(location: Option<&Location>, refusal: Option<&'static str>) -> Result<Site> {
        match location {
            Some(location) => Site::claim(location, KIND, |_| refusal),
            None => Ok(Site::of(Arc::new(MemoryStore::default()))),
        }
    }

    /// Creates an array of some fragments that are at `site`, in one commit.
    pub(crate) fn publish(
        site: Site,
        schema: &Schema,
        metadata: Option<(&str, Metadata)>,
        fragments: Vec<Fragment>,
    ) -> Result<Self> {
        let items =
            metadata.iter().map(|(key, value)| Ok(((*key).into(), fragment::encode(value)?)));
        let (schema, metadata) = (fragment::encode(schema)?, items.collect::<Result<_>>()?);
        Self::new(site.publish(Content { kind: KIND.into(), schema, metadata, fragments })?)
    }

    /// Commits what `fill` writes. If that `is_derived` from the cells of this version, it would
    /// undo any other write since, so such a one is a conflict.
    pub(crate) fn write_boxes(
        &mut self,
        is_derived: bool,
        fill: impl FnOnce(&mut BoxWriter) -> Result<()>,
    ) -> Result<()> {
        let added = BoxWriter::run(&**self.snapshot.store(), &self.schema, fill)?;
        let seen = self.snapshot.content().fragments.clone();
        self.commit("write", &added, |content| {
            (!is_derived || content.fragments == seen)
                .then(|| content.fragments.extend_from_slice(&added))
        })
    }

    /// The newest version, unless another array has taken this one's place.
    pub(crate) fn newest(&self) -> Result<Self> {
        match Self::new(self.snapshot.latest()?)? {
            newest if newest.snapshot.content().schema == self.snapshot.content().schema => {
                Ok(newest)
            }
            _ => Err(self.snapshot.conflict("it has been replaced since it was opened")),
        }
    }

    /// See [`Snapshot::fork`].
    pub(crate) fn fork(&self) -> Result<Self> {
        Self::new(self.snapshot.fork()?)
    }
}
