//! Batches, packed and set aside on disk, each to be read again as a source of its own.

use std::sync::Arc;

use super::SharedSource;
use super::batch::Batch;
use super::bpcells::{Encoder, Layout, Reader};
use crate::storage::{Folder, MemorySink, Spill};
use crate::{Job, Result};

/// Takes a batch, and the length of its vectors.
pub(super) type Put<'a> = &'a mut dyn FnMut(&Batch, usize) -> Result<()>;

/// As [`Job::run`], and returns the batches that each task put, in order. All share one file.
pub(super) fn spill<T: Send>(
    job: &Job,
    stage: &'static str,
    total: u64,
    tasks: impl Iterator<Item = Result<T>> + Send,
    work: impl Fn(T, Put) -> Result<u64> + Sync,
) -> Result<Vec<Vec<SharedSource>>> {
    let file = Spill::create(job)?;
    let spilled = job.map(stage, total, tasks, |task| {
        let mut pieces = Vec::new();
        let units = work(task, &mut |batch, minor| {
            let sink = MemorySink::default();
            let encoder = Encoder::new(&sink, batch.dtype())?;
            encoder.push(0, || Ok(batch))?;
            encoder.finish()?;
            let mut arrays = Vec::new();
            for (name, bytes) in sink.into_files() {
                arrays.push((name, file.append(&bytes)?));
            }
            pieces.push(([batch.lens().len(), minor], batch.dtype(), arrays));
            Ok(())
        })?;
        Ok((pieces, units))
    })?;

    let (blob, dir) = (file.finish()?, job.tmp_dir());
    let open = |(dims, dtype, arrays): (_, _, Vec<_>)| {
        let blobs = arrays.into_iter().map(|(name, range)| Ok((name, blob.slice(range)?)));
        let folder = Folder::new(&dir, blobs.collect::<Result<Vec<_>>>()?);
        Ok(Arc::new(Reader::open(&folder, Layout::packed(dtype), dims)?) as SharedSource)
    };
    spilled.into_iter().map(|pieces| pieces.into_iter().map(open).collect()).collect()
}
