//! Rewriting an array's fragments as one.

use super::index::{IndexWriter, Indexed, cells_in};
use super::merge::Merge;
use super::query::{Query, Region};
use super::{Array, dense, sparse};
use crate::fragment::{Fragment, Snapshot};
use crate::{Job, Progress, Result};

const BATCH_BYTES: u64 = 24 << 20;
const BATCH_CELLS: usize = 1 << 20;

/// Fragments that are only steps on the way, and are deleted when dropped.
struct Temporary<'a>(&'a Snapshot, Vec<Indexed>);

impl Drop for Temporary<'_> {
    fn drop(&mut self) {
        self.1.iter().for_each(|indexed| indexed.fragment.discard(&**self.0.store()));
    }
}

impl Array {
    /// Rewrites all fragments as one, in bounded memory, as a new version with the same cells.
    /// Older versions keep their fragments until they are vacuumed.
    pub fn consolidate(&mut self, job: &Job) -> Result<()> {
        let merged = self.snapshot.content().fragments.clone();
        if merged.len() < 2 {
            return Ok(());
        }
        let added = Vec::from_iter(self.rewrite_in_passes(&self.fragments, job)?);
        self.commit("consolidate", &added, |content| {
            // Later writes stay on top.
            let later = content.fragments.strip_prefix(&merged[..])?;
            content.fragments = [&added, later].concat();
            Some(())
        })
    }

    /// A sparse merge holds a tile of each fragment, so too many are first merged in groups.
    fn rewrite_in_passes(&self, fragments: &[Indexed], job: &Job) -> Result<Option<Fragment>> {
        let fan_in = (BATCH_CELLS / self.schema.capacity).max(16);
        if !self.schema.sparse || fragments.len() <= fan_in {
            return self.rewrite(fragments, job);
        }
        let mut groups = Temporary(&self.snapshot, Vec::new());
        for group in fragments.chunks(fan_in) {
            if let Some(fragment) = self.rewrite(group, job)? {
                groups.1.push(Indexed::new(&fragment, &self.snapshot)?);
            }
        }
        self.rewrite_in_passes(&groups.1, job)
    }

    fn rewrite(&self, fragments: &[Indexed], job: &Job) -> Result<Option<Fragment>> {
        let (schema, mut writer) = (&self.schema, IndexWriter::new(&**self.snapshot.store())?);
        let region = Region::new(Query::default().intervals(schema)?);
        let hits = self.find(fragments, &region, job)?;
        if !schema.sparse {
            dense::consolidate(schema, hits, &mut writer, job)?;
            return writer.finish();
        }
        let (total, mut done) = (hits.len() as u64, 0);
        let batch = cells_in(BATCH_BYTES, &hits).min(BATCH_CELLS);
        let fields = (0..schema.fields().count()).collect();
        let mut merge = Merge::new(schema.clone(), region, fields, hits, job)?;
        while !merge.is_done() {
            job.report(Progress { stage: "consolidating", done, total })?;
            let (columns, len, touched) = merge.next(batch, job)?;
            let in_order: Vec<_> = (0..len as u32).collect();
            sparse::append(schema, &columns, &in_order, &mut writer, job)?;
            done += touched.tiles;
        }
        writer.finish()
    }
}
