//! Writing a matrix as a directory.

use std::io::ErrorKind;
use std::path::Path;

use super::header::{DTYPES, Header};
use super::{Directory, Encoder, FILES, Layout, names};
use crate::error::At;
use crate::matrix::batch::Batch;
use crate::matrix::plan;
use crate::storage::{Folder, Sink, Staging};
use crate::{Axis, DType, Error, Job, Matrix, Progress, Result};

/// How [`Directory::write`] writes.
#[derive(Clone, Copy, Debug, Default)]
pub struct WriteOptions {
    /// Replace a matrix directory that is in the way. Nothing else is ever replaced, nor an input.
    pub overwrite: bool,
    /// The type to store: `U32`, `F32` or `F64`. By default, the first of those that holds every
    /// value exactly. A value that would change is an error.
    pub dtype: Option<DType>,
}

impl Directory {
    /// Streams `matrix` into a packed directory, in its own storage order.
    ///
    /// The directory is built beside `path`, synced and renamed, so a failure, or a crash, leaves
    /// what was there.
    pub fn write(
        matrix: &Matrix,
        path: impl AsRef<Path>,
        options: WriteOptions,
        job: &Job,
    ) -> Result<Self> {
        let mut dtypes = DTYPES.map(|(dtype, _)| dtype).to_vec();
        if let Some(chosen) = options.dtype {
            if !dtypes.contains(&chosen) {
                let cause =
                    format!("BPCells' format holds uint32, float32 or float64, not {chosen}");
                return Err(Error::Invalid(cause));
            }
            dtypes = vec![chosen];
        }
        let staging = Staging::begin(path.as_ref())?;
        let target = staging.target().to_owned();
        must_replace(&target, matrix, options.overwrite)?;
        let job = &job.spilling_in(staging.parent());

        // Trying costs less than a pass to choose: a matrix that doesn't fit nearly always shows it
        // in the first batch.
        let mut dtype = dtypes.remove(0);
        while let Err(error) = write_entries(&matrix.cast(dtype), &staging, job) {
            if dtypes.is_empty() || !matches!(error, Error::Inexact { .. }) {
                return Err(error);
            }
            dtype = dtypes.remove(0);
            staging.clear()?;
        }
        for axis in [Axis::Row, Axis::Col] {
            names::write(&staging, axis, matrix.names(axis), job)?;
        }
        Header { layout: Layout::packed(dtype), order: matrix.order, shape: matrix.shape }
            .write(&staging)?;

        staging.sync(job)?;
        // The last chance to stop.
        job.report(Progress { stage: "syncing", done: 1, total: 1 })?;
        staging.commit(must_replace(&target, matrix, options.overwrite)?)?;
        Self::open(target)
    }
}

fn write_entries(matrix: &Matrix, sink: &dyn Sink, job: &Job) -> Result<()> {
    let source = matrix.source.get(job)?;
    let encoder = Encoder::new(sink, matrix.dtype)?;
    let (job, spans) = plan::stream(&*source, job);
    job.run("writing", source.info().major as u64, spans, |number, span| {
        encoder.push(number, || Batch::read(&*source, &span))?;
        Ok(span.vectors.len() as u64)
    })?;
    encoder.finish()
}

/// Whether a matrix is in the way that may be replaced. Anything else in the way is an error.
fn must_replace(target: &Path, matrix: &Matrix, overwrite: bool) -> Result<bool> {
    let refuse = |reason: &str| Err(Error::Exists { path: target.into(), reason: reason.into() });
    match target.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
        Err(error) => return Err(error).at(target),
        Ok(found) if !found.is_dir() => {
            return refuse("it is not a matrix directory, so it is never overwritten");
        }
        Ok(_) => {}
    }
    let mut is_empty = true;
    for entry in target.read_dir().at(target)? {
        let entry = entry.at(target)?;
        let name = entry.file_name();
        if !FILES.iter().any(|known| name == *known) || entry.path().is_dir() {
            return refuse(&format!(
                "it holds {name:?}, which is no part of a matrix, so it is never overwritten"
            ));
        }
        is_empty = false;
    }
    if is_empty {
        Ok(false)
    } else if Folder::open(target, &["version"]).and_then(|folder| Layout::read(&folder)).is_err() {
        refuse("it is not a matrix directory, so it is never overwritten")
    } else if matrix.inputs.iter().any(|input| input == target) {
        refuse(Error::IS_INPUT)
    } else if overwrite {
        Ok(true)
    } else {
        refuse(Error::NEEDS_OVERWRITE)
    }
}
