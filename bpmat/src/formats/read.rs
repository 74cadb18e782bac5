//! Any format, opened as a [`Dataset`].

use std::path::Path;

#[cfg(feature = "zarr")]
use super::zarr;
use super::{Format, anndata, mtx, table};
#[cfg(feature = "hdf5")]
use super::{bpcells_h5, hdf5, loom, tenx, tree::Node};
use crate::dataset::{Dataset, StoredDataset};
use crate::{Axis, Error, Job, Location, Matrix, Result};

/// How [`open`] reads.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The axis that has the cells, where the format doesn't say: in a BPCells matrix, a table, or
    /// a Matrix Market file with no names.
    pub cells: Option<Axis>,
    /// Where to read in an HDF5 file or a Zarr store, if not at its top: a modality such as
    /// `mod/rna`, a genome, or a BPCells matrix.
    pub group: Option<String>,
    /// Without `cells`, take a bare matrix as it lies, for a use in which it doesn't matter.
    pub as_stored: bool,
}

impl ReadOptions {
    /// The axis that has the cells, in a matrix that has nothing to tell it by.
    pub(super) fn bare_cells(&self) -> Option<Axis> {
        self.cells.or(self.as_stored.then_some(Axis::Row))
    }
}

/// Opens a file or folder of any [`Format`].
///
/// Text is parsed now, into scratch space, as are a loom file's graphs. Of the rest only the
/// structure is read. What bpmat can't hold is [unsupported](crate::dataset::Part::Unsupported),
/// so that it can be left out.
pub fn open(location: impl Into<Location>, options: &ReadOptions, job: &Job) -> Result<Dataset> {
    let location = &location.into();
    open_as(Format::detect(location, options.group.as_deref())?, location, options, job)
}

/// Opens many samples, side by side.
pub fn open_all(
    locations: &[impl Into<Location> + Clone],
    options: &ReadOptions,
    job: &Job,
) -> Result<Vec<Dataset>> {
    // A mistyped path is better found before hours of parsing than after.
    let locations = Vec::from_iter(locations.iter().cloned().map(Into::into));
    let detect = |location: &Location, _: &Job| Format::detect(location, options.group.as_deref());
    let formats = job.map_jobs("finding samples", &locations, detect)?;
    let samples: Vec<_> = formats.into_iter().zip(locations).collect();
    job.map_jobs("reading samples", &samples, |(format, location), job| {
        open_as(*format, location, options, job)
    })
}

pub(super) fn open_as(
    format: Format,
    location: &Location,
    options: &ReadOptions,
    job: &Job,
) -> Result<Dataset> {
    let (path, cells, group) = (location.path(), options.bare_cells(), options.group.as_deref());
    #[cfg(feature = "hdf5")]
    let home = || hdf5::Node::open(path)?.get(group.unwrap_or_default());
    let data = match (format, group) {
        (Format::Bpmat, None) => {
            StoredDataset::open(location).map(|stored| Dataset::clone(&stored))
        }
        (Format::Bpcells, None) => from_matrix(&Matrix::open(location)?, cells),
        (Format::Mtx, None) => mtx::open(path, options, job),
        (Format::Table, None) => table::open(path, cells, job),
        (Format::Bpmat | Format::Bpcells | Format::Mtx | Format::Table, Some(group)) => {
            let (path, noun) = (path.display(), format.noun());
            Err(Error::Name(format!("{path}: {noun} has no groups, so there is no {group:?}")))
        }
        #[cfg(feature = "zarr")]
        (Format::Zarr, _) => anndata::open(&zarr::Node::open(path)?, group),
        #[cfg(feature = "hdf5")]
        (Format::H5ad, _) => anndata::open(&hdf5::Node::open(path)?, group),
        #[cfg(feature = "hdf5")]
        (Format::TenxH5, _) => tenx::open(&home()?, job),
        #[cfg(feature = "hdf5")]
        (Format::Loom, _) => loom::open(&home()?, job),
        #[cfg(feature = "hdf5")]
        (Format::BpcellsH5, _) => from_matrix(&bpcells_h5::open(&home()?)?, cells),
        #[allow(unreachable_patterns, reason = "it depends on the features")]
        _ => Err(format.not_built(path)),
    };
    data.map(|data| data.known_as(path))
}

/// A bare matrix as a dataset, once it is known which axis has its `cells`.
pub fn from_matrix(matrix: &Matrix, cells: Option<Axis>) -> Result<Dataset> {
    match cells {
        Some(Axis::Row) => Dataset::from_matrix(matrix.clone()),
        Some(Axis::Col) => Dataset::from_matrix(matrix.t()),
        None => {
            Err(unknown_orientation(matrix.inputs().first().map(AsRef::as_ref), matrix.shape()))
        }
    }
}

pub(super) fn unknown_orientation(path: Option<&Path>, [rows, cols]: [usize; 2]) -> Error {
    Error::Invalid(format!(
        "{}a bare matrix doesn't say whether its {rows} rows or its {cols} columns are the cells; \
         pass cells=\"rows\" or \"cols\", or --cells. Seurat's and 10x's have them as columns",
        path.map(|path| format!("{}: ", path.display())).unwrap_or_default()
    ))
}
