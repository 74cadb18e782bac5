//! Changing the storage order, out of core.
//!
//! The matrix is cut into slabs that fit in memory. Each is transposed and spilled, and the result
//! is the lazy stack of them all. A slab costs a step for each position along its uncut axis, so
//! the cuts cross the longer axis: between cells, whichever way the matrix is stored.

use std::ops::Range;

use super::batch::Batch;
use super::selection::Picks;
use super::source::{Run, Source};
use super::spill::{Put, spill};
use super::subset::Subset;
use super::{SharedSource, plan, view};
use crate::{Job, Result};

/// The size of slab, in entries, that transposes fastest. Larger ones miss the cache more.
const GOOD_SLAB: u64 = 1 << 21;

/// The entries in a slab of `source`, and the job with as many threads as have room for one.
pub(super) fn plan_slabs(source: &dyn Source, job: &Job) -> Result<(Job, u64)> {
    let info = source.info();
    let (shorter, entries) =
        (info.major.min(info.minor) as u64, source.capacity(&[0..info.major])?);
    // An entry is held as read, as transposed and as packed.
    let bytes_per_entry = 4 * (4 + info.dtype.size() as u64);
    let job = job.within_memory(GOOD_SLAB * bytes_per_entry);
    let affordable = job.memory() / job.threads() as u64 / bytes_per_entry;
    let wanted = GOOD_SLAB.max(64 * shorter).max(entries / 512);
    // Below this, whatever the budget, the slabs' offsets would outweigh their entries.
    let least = (16 * shorter).clamp(1 << 10, GOOD_SLAB);
    Ok((job, wanted.min(affordable).clamp(least, 1 << 30)))
}

/// The source whose vectors are the minor positions of `source`.
pub(super) fn reorder(source: SharedSource, job: &Job) -> Result<SharedSource> {
    let info = source.info();
    let (major, minor) = (info.major as u64, info.minor as u64);
    let entries = source.capacity(&[0..info.major])?;
    let (ref job, slab) = plan_slabs(&*source, job)?;

    if minor <= major || minor <= slab / 32 {
        let slabs = plan::spans(&*source, 0..info.major, slab).map(|span| Ok(span?.vectors));
        // An empty slab still gives the result its vectors.
        let slabs = slabs.chain((major == 0).then_some(Ok(0..0)));
        let parts = spill(job, "reordering", major, slabs, |vectors, put| {
            transpose_region(&*source, vectors.clone(), 0..info.minor, slab, put)?;
            Ok(vectors.len() as u64)
        })?;
        return Ok(view::splice(parts.concat()));
    }

    // Every strip visits every vector, and must not decode all of it.
    let count = (entries.saturating_add(minor) / (slab * 3 / 4) + 1).min(minor) as usize;
    let source = if info.seeks || count == 1 { source } else { pack(&*source, slab, job)? };
    let width = info.minor.div_ceil(count);
    let strips = plan::steps(0..info.minor, width).map(Ok);
    let parts = spill(job, "reordering", minor, strips, |strip, put| {
        transpose_region(&*source, 0..info.major, strip.clone(), slab, put)?;
        Ok(strip.len() as u64)
    })?;
    Ok(view::chain(parts.into_iter().map(view::splice).collect()))
}

/// A copy of `source` that can seek.
fn pack(source: &dyn Source, slab: u64, job: &Job) -> Result<SharedSource> {
    let info = source.info();
    let spans = plan::spans(source, 0..info.major, slab);
    let spans =
        spans.chain((info.major == 0).then_some(Ok(plan::Span { vectors: 0..0, capacity: 0 })));
    let parts = spill(job, "reading", info.major as u64, spans, |span, put| {
        put(&Batch::read(source, &span)?, info.minor)?;
        Ok(span.vectors.len() as u64)
    })?;
    Ok(view::chain(parts.concat()))
}

/// Puts the transpose of the positions `strip` of `vectors`, in as many slabs as it turns out to
/// need, which is at least one.
fn transpose_region(
    source: &dyn Source,
    vectors: Run,
    strip: Range<usize>,
    slab: u64,
    put: Put,
) -> Result<()> {
    let (info, width) = (source.info(), strip.len());
    let subset = (width < info.minor).then(|| Subset::new(Picks::Range(strip)));
    let capacity = |run: Run| match subset {
        Some(_) => Ok(source.capacity(std::slice::from_ref(&run))?.min((run.len() * width) as u64)),
        None => source.capacity(&[run]),
    };
    let empty = |entries: usize| {
        let (vectors, entries) = (vectors.len().min(slab as usize), entries.max(slab as usize));
        Batch::with_capacity(vectors, entries, info.dtype)
    };
    let mut flush = |batch: Batch| {
        let transposed = batch.transposed(width)?;
        let minor = batch.lens().len();
        drop(batch);
        put(&transposed, minor)
    };

    let mut batch = empty(0)?;
    for span in plan::cut(vectors.clone(), info.grain.min(slab / 4), info.vector_cost, capacity) {
        let span = span?;
        if !batch.has_room(&span) {
            flush(batch)?;
            batch = empty(span.capacity)?;
        }
        batch.append(span.vectors.len(), |out| match &subset {
            Some(subset) => source.read_subset(&[span.vectors], subset, out),
            None => source.read(&[span.vectors], out),
        })?;
    }
    flush(batch)
}
