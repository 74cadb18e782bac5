//! Changing the storage order, out of core.
//!
//! The matrix is cut into slabs that fit in memory. Each is transposed and spilled, and the result
//! is the lazy stack of them all. A slab costs a step for each position along its uncut axis, so
//! the cuts cross the longer axis: between cells, whichever way the matrix is stored.

use std::ops::Range;

use super::batch::{Batch, Slots};
use super::selection::Picks;
use super::source::{Run, Source};
use super::spill::{Put, spill};
use super::subset::Subset;
use super::{SharedSource, plan, view};
use crate::dtype::with_dtype;
use crate::runtime::{Scratch, prefetch};
use crate::{Job, Result, Value};

/// The size of slab, in entries, that transposes fastest. Larger ones miss the cache more.
const GOOD_SLAB: u64 = 1 << 21;

/// The source whose vectors are the minor positions of `source`.
pub(super) fn reorder(source: SharedSource, job: &Job) -> Result<SharedSource> {
    let info = source.info();
    let (major, minor) = (info.major as u64, info.minor as u64);
    let entries = source.capacity(&[0..info.major])?;

    // An entry is held as read, as transposed and as packed.
    let bytes_per_entry = 4 * (4 + info.dtype.size() as u64);
    let job = &job.within_memory(GOOD_SLAB * bytes_per_entry);
    let affordable = job.memory() / job.threads() as u64 / bytes_per_entry;
    let wanted = GOOD_SLAB.max(64 * major.min(minor)).max(entries / 512);
    // Below this, whatever the budget, the slabs' offsets would outweigh their entries.
    let least = (16 * major.min(minor)).clamp(1 << 10, GOOD_SLAB);
    let slab = wanted.min(affordable).clamp(least, 1 << 30);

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
        let transposed = with_dtype!(info.dtype, T => transpose::<T>(&batch, width))?;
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

/// A counting sort by index.
fn transpose<T: Value>(batch: &Batch, minor: usize) -> Result<Batch> {
    let mut cursors = Scratch::<u32>::new(minor)?;
    let mut transposed = Batch::with_capacity(minor, batch.entries(), T::DTYPE)?;
    transposed.append(minor, |Slots { lens, indices, values, .. }| {
        lens.fill(0);
        batch.indices().iter().for_each(|&index| lens[index as usize] += 1);
        let mut start = 0;
        for (cursor, len) in cursors.iter_mut().zip(lens) {
            *cursor = start;
            start += *len;
        }
        scatter::<T>(batch, &mut cursors, indices, bytemuck::cast_slice_mut(values));
        Ok(batch.entries())
    })?;
    Ok(transposed)
}

/// Moves each entry to the cursor of its index. It takes one band of indices from every vector
/// before the next, so that the places being written to stay in the cache.
fn scatter<T: Value>(batch: &Batch, cursors: &mut [u32], indices: &mut [u32], values: &mut [T]) {
    /// Fewer entries than this are not worth a visit to a vector.
    const MIN_VISIT: usize = 48;
    let nonempty = batch.iter::<T>().zip(0..).filter(|((indices, _), _)| !indices.is_empty());
    let bands = (batch.entries() / batch.lens().len().max(1) / MIN_VISIT).max(1);
    let band = cursors.len().div_ceil(bands).max(64);
    let mut move_below = |end: usize, ((from, with), vector): &mut ((&[u32], &[T]), u32)| {
        let mut moved = 0;
        for (&index, &value) in from.iter().zip(*with).take_while(|&(&i, _)| (i as usize) < end) {
            let cursor = &mut cursors[index as usize];
            (indices[*cursor as usize], values[*cursor as usize]) = (*vector, value);
            (*cursor, moved) = (*cursor + 1, moved + 1);
        }
        (*from, *with) = (&from[moved..], &with[moved..]);
    };
    if bands == 1 {
        return nonempty.for_each(|mut vector| move_below(usize::MAX, &mut vector));
    }
    let mut rests: Vec<_> = nonempty.collect();
    for end in (1..=bands).map(|i| i * band) {
        for i in 0..rests.len() {
            if let Some(((indices, values), _)) = rests.get(i + 2) {
                prefetch(indices, 256);
                prefetch(values, 256);
            }
            move_below(end, &mut rests[i]);
        }
    }
}
