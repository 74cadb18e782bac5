//! Writing a matrix as a directory.

use std::io::ErrorKind;
use std::path::Path;

use super::header::{DTYPES, Header};
use super::{Directory, Encoder, FILES, Layout, names};
use crate::error::At;
use crate::matrix::batch::Batch;
use crate::matrix::plan;
use crate::storage::{Folder, Replacement, Sink, Staging};
use crate::{Axis, DType, Error, Job, Location, Matrix, Progress, Result};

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
    /// The directory is built beside its place, synced and renamed, so a failure, or a crash, leaves
    /// what was there. In a bucket, an old one is gone for the moment in which the new files, which
    /// have all been sent by then, are made to appear.
    pub fn write(
        matrix: &Matrix,
        location: impl Into<Location>,
        options: WriteOptions,
        job: &Job,
    ) -> Result<Self> {
        let (location, dtypes) = (location.into(), options.dtypes()?);
        let last_chance = || job.report(Progress { stage: "syncing", done: 1, total: 1 });
        if location.is_remote() {
            let allow =
                |members: &[String]| options.must_replace(&location, members, matrix).map(drop);
            allow(&Replacement::begin(&location)?.members()?)?;
            let files = write_files(matrix, &dtypes, || Replacement::begin(&location), job)?;
            last_chance()?;
            files.commit(FILES[0], allow)?;
            return Self::open(location);
        }
        let staging = Staging::begin(location.path())?;
        let (target, job) = (Location::from(staging.target()), &job.spilling_in(staging.parent()));
        let must_replace = || options.must_replace(&target, &members(target.path())?, matrix);
        must_replace()?;
        write_files(matrix, &dtypes, || staging.clear().map(|()| &staging), job)?;
        staging.sync(job)?;
        last_chance()?;
        staging.commit(must_replace()?)?;
        Self::open(target)
    }
}

/// Writes in the first of `dtypes` that fits, each time into what `start` gives. Trying costs less
/// than a pass to choose: a matrix that doesn't fit nearly always shows it in the first batch.
fn write_files<S: Sink>(
    matrix: &Matrix,
    dtypes: &[DType],
    start: impl Fn() -> Result<S>,
    job: &Job,
) -> Result<S> {
    let (sink, dtype) = (start()?, dtypes[0]);
    match write_entries(&matrix.cast(dtype), &sink, job) {
        Err(Error::Inexact { .. }) if dtypes.len() > 1 => {
            return write_files(matrix, &dtypes[1..], start, job);
        }
        written => written?,
    }
    for axis in [Axis::Row, Axis::Col] {
        names::write(&sink, axis, matrix.names(axis), job)?;
    }
    Header { layout: Layout::packed(dtype), order: matrix.order, shape: matrix.shape }
        .write(&sink)?;
    Ok(sink)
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

const NOT_A_MATRIX: &str = "it is not a matrix directory, so it is never overwritten";

/// What a local directory holds. The names of folders end with a slash.
fn members(target: &Path) -> Result<Vec<String>> {
    let name = |entry: std::fs::DirEntry| {
        format!("{}{}", entry.file_name().display(), if entry.path().is_dir() { "/" } else { "" })
    };
    match target.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        Ok(found) if !found.is_dir() => {
            Err(Error::Exists { path: target.into(), reason: NOT_A_MATRIX.into() })
        }
        _ => {
            target.read_dir().and_then(|all| all.map(|entry| entry.map(name)).collect()).at(target)
        }
    }
}

impl WriteOptions {
    /// Those to try, in turn.
    fn dtypes(&self) -> Result<Vec<DType>> {
        let all = DTYPES.map(|(dtype, _)| dtype);
        match self.dtype {
            None => Ok(all.into()),
            Some(chosen) if all.contains(&chosen) => Ok(vec![chosen]),
            Some(chosen) => Err(Error::Invalid(format!(
                "BPCells' format holds uint32, float32 or float64, not {chosen}"
            ))),
        }
    }

    /// Whether a matrix is in the way that may be replaced. Anything else in the way is an error.
    fn must_replace(&self, target: &Location, members: &[String], matrix: &Matrix) -> Result<bool> {
        let path = target.path();
        let refuse = |reason: &str| Err(Error::Exists { path: path.into(), reason: reason.into() });
        // A bucket may have all but the version, after a write that failed in its last step.
        let has_version =
            || Folder::open(path, &FILES[..1]).and_then(|all| Layout::read(&all)).is_ok();
        if let Some(name) = members.iter().find(|name| !FILES.contains(&name.as_str())) {
            let name = name.trim_end_matches('/');
            refuse(&format!(
                "it holds {name:?}, which is no part of a matrix, so it is never overwritten"
            ))
        } else if members.is_empty() {
            Ok(false)
        } else if !target.is_remote() && !has_version() {
            refuse(NOT_A_MATRIX)
        } else if matrix.inputs.iter().any(|input| input == path) {
            refuse(Error::IS_INPUT)
        } else if self.overwrite {
            Ok(true)
        } else {
            refuse(Error::NEEDS_OVERWRITE)
        }
    }
}
