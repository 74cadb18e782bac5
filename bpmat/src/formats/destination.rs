//! Putting another program's file or folder in its place, whole or not at all.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::{Format, mtx};
use crate::error::At;
use crate::storage::Staging;
use crate::{Error, Job, Progress, Result};

const FILE: &str = "file";

pub(super) struct Destination<'a> {
    pub format: Format,
    pub overwrite: bool,
    /// What is being read, and so must stay.
    pub inputs: &'a [PathBuf],
}

/// Whether a Zarr store at this path is a zip file.
pub(super) fn is_zip(path: &Path) -> bool {
    path.extension().is_some_and(|suffix| suffix.eq_ignore_ascii_case("zip"))
}

impl Destination<'_> {
    fn is_folder(&self, path: &Path) -> bool {
        match self.format {
            Format::Zarr => !is_zip(path),
            format => matches!(format, Format::Bpmat | Format::Bpcells | Format::Mtx),
        }
    }

    /// Has `fill` write the path that it is given, which becomes `path` once it is on disk.
    pub fn publish(
        &self,
        path: &Path,
        job: &Job,
        fill: impl FnOnce(&Staging, &Path, &Job) -> Result<()>,
    ) -> Result<()> {
        let (staging, is_folder) = (Staging::begin(path)?, self.is_folder(path));
        let (target, job) = (staging.target().to_owned(), &job.spilling_in(staging.parent()));
        self.must_replace(&target)?;
        fill(&staging, &staging.new_dir().join(if is_folder { "" } else { FILE }), job)?;
        staging.sync(job)?;
        // The last chance to stop.
        job.report(Progress { stage: "syncing", done: 1, total: 1 })?;
        let replace = self.must_replace(&target)?;
        if is_folder { staging.commit(replace) } else { staging.commit_file(FILE, replace) }
    }

    /// Whether an earlier output is in the way that may be replaced. Anything else is an error.
    pub fn must_replace(&self, target: &Path) -> Result<bool> {
        let found = match target.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            found => found.at(target)?,
        };
        let is_folder = self.is_folder(target);
        if is_folder && target.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
            return Ok(false);
        }
        let is_same_kind = match is_folder {
            true => found.is_dir() && self.is_output(target),
            false => found.is_file() && (found.len() == 0 || self.is_output(target)),
        };
        let reason = match is_same_kind {
            false => format!(
                "it is not {}, or holds more than that, so it is never overwritten",
                self.format.noun()
            ),
            true if self.inputs.iter().any(|input| input.starts_with(target)) => {
                Error::IS_INPUT.into()
            }
            true if self.overwrite => return Ok(true),
            true => Error::NEEDS_OVERWRITE.into(),
        };
        Err(Error::Exists { path: target.into(), reason })
    }

    fn is_output(&self, path: &Path) -> bool {
        Format::detect(path, None).is_ok_and(|found| found == self.format)
            && match self.format {
                Format::Mtx => mtx::is_only_matrix(path),
                #[cfg(feature = "hdf5")]
                Format::H5ad => super::hdf5::Node::open(path).is_ok_and(is_anndata),
                #[cfg(feature = "zarr")]
                Format::Zarr => {
                    super::zarr::Node::open(path).is_ok_and(is_anndata) && has_only_parts(path)
                }
                _ => true,
            }
    }
}

/// A MuData file has the like of `obs` too, and much more.
fn is_anndata(root: impl super::tree::Node) -> bool {
    matches!([root.has("obs"), root.has("mod")], [Ok(true), Ok(false)])
}

/// Whether a store's folder has nothing that someone else put there.
fn has_only_parts(store: &Path) -> bool {
    const PARTS: [&str; 11] =
        ["X", "layers", "obs", "obsm", "obsp", "raw", "uns", "var", "varm", "varp", "zarr.json"];
    let is_own =
        |name: &str| PARTS.contains(&name) || name.starts_with(".z") || name == ".DS_Store";
    let mut entries = store.read_dir().into_iter().flatten();
    entries.all(|entry| entry.is_ok_and(|entry| is_own(&entry.file_name().to_string_lossy())))
}
