//! Any format to any other, by way of a [`Dataset`].

use std::path::Path;
use std::str::FromStr;

#[cfg(feature = "hdf5")]
use super::h5ad;
use crate::bpcells::{self, Directory};
use crate::dataset::{Dataset, StoredDataset};
use crate::fragment::is_store;
use crate::{Axis, DType, Error, Job, Order, Result};

/// A format that datasets are written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]

pub enum Format {
    /// bpmat's own.
    Bpmat,
    /// AnnData's HDF5 file.
    #[cfg(feature = "hdf5")]
    H5ad,
    /// A BPCells directory, which holds `X` and its names alone.
    Bpcells,
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "bpmat" => Ok(Self::Bpmat),
            #[cfg(feature = "hdf5")]
            "h5ad" => Ok(Self::H5ad),
            "bpcells" => Ok(Self::Bpcells),
            _ => Err(Error::Invalid(format!(
                "the format must be bpmat, h5ad or bpcells, not {name:?}"
            ))),
        }
    }
}

impl Format {
    /// The format that a path's suffix names, if it names one. The suffix of a format that bpmat
    /// doesn't write is an error.
    pub fn of(path: &Path) -> Result<Option<Self>> {
        const OTHERS: [&str; 9] = ["csv", "gz", "h5", "h5mu", "loom", "mtx", "rds", "tsv", "zarr"];
        let suffix = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        match OTHERS.contains(&suffix.as_str()) {
            true => Err(Error::Invalid(format!(
                "{}: bpmat doesn't write .{suffix} files; use .bpmat or .h5ad, or name a format",
                path.display()
            ))),
            false => Ok(suffix.parse().ok()),
        }
    }
}

/// How [`open`] reads.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The axis that has the cells, for a BPCells directory, which doesn't say.
    pub cells: Option<Axis>,
    /// Where the AnnData is in an HDF5 file, if not at its top.
    pub group: Option<String>,
}

/// Opens a dataset, an h5ad file or a BPCells directory. Nothing is read in bulk.
pub fn open(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Dataset> {
    open_any(path.as_ref(), options).map(|data| data.known_as(path.as_ref()))
}

fn open_any(path: &Path, options: &ReadOptions) -> Result<Dataset> {
    #[cfg(feature = "hdf5")]
    if !path.is_dir() {
        return h5ad::open(path, options.group.as_deref());
    }
    if let Some(group) = &options.group {
        return Err(Error::Name(format!(
            "{}: only an HDF5 file has groups, so there is no {group:?}",
            path.display()
        )));
    }
    if is_store(path) {
        return StoredDataset::open(path).map(|stored| Dataset::clone(&stored));
    }
    let directory = Directory::open(path)?;
    Ok(from_matrix(directory.matrix(), options.cells)?.read_from(directory.path()))
}

/// A bare matrix as a dataset, once it is known which axis has its `cells`.
pub fn from_matrix(matrix: &crate::Matrix, cells: Option<Axis>) -> Result<Dataset> {
    let ([rows, cols], name) =
        (matrix.shape(), matrix.inputs().first().map(|path| format!("{}: ", path.display())));
    match cells {
        Some(Axis::Row) => Dataset::from_matrix(matrix.clone()),
        Some(Axis::Col) => Dataset::from_matrix(matrix.t()),
        None => Err(Error::Invalid(format!(
            "{}a bare matrix doesn't say whether its {rows} rows or its {cols} columns are the cells; \
             pass cells=\"rows\" or \"cols\", or --cells. Seurat's have them as columns",
            name.unwrap_or_default()
        ))),
    }
}

/// How [`write()`] writes.
#[derive(Clone, Copy, Debug, Default)]
pub struct WriteOptions {
    /// By default, the one that the path's suffix names, or else bpmat's own.
    pub format: Option<Format>,
    /// Replace an earlier output of that format. Nothing else is ever replaced, nor an input.
    pub overwrite: bool,
    /// For an h5ad file.
    #[cfg(feature = "hdf5")]
    pub compression: h5ad::Compression,
    /// For a BPCells directory, the axis that is to have the cells. The default is rows, and Seurat
    /// expects columns.
    pub cells: Option<Axis>,
    /// For a BPCells directory, the storage order.
    pub order: Option<Order>,
    /// For a BPCells directory, as in [`bpcells::WriteOptions`].
    pub dtype: Option<DType>,
}

/// What [`write()`] wrote.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Written {
    Bpmat(StoredDataset),
    H5ad,
    Bpcells(Directory),
}

/// Streams a dataset into any format. A failure, or a crash, leaves what was there.
///
/// ```
/// use bpmat::Job;
/// use bpmat::formats::{self, ReadOptions, WriteOptions};
///
/// # let tmp = tempfile::tempdir().unwrap();
/// # let (input, output) = ("../fixtures/cells.h5ad", tmp.path().join("cells.bpmat"));
/// let cells = formats::open(input, &ReadOptions::default())?;
/// formats::write(&cells.select(..100, ..)?, &output, &WriteOptions::default(), &Job::new())?;
/// assert_eq!(formats::open(output, &ReadOptions::default())?.shape(), [100, 60]);
/// # Ok::<(), bpmat::Error>(())
/// ```
pub fn write(
    data: &Dataset,
    path: impl AsRef<Path>,
    options: &WriteOptions,
    job: &Job,
) -> Result<Written> {
    let (path, WriteOptions { overwrite, order, dtype, .. }) = (path.as_ref(), *options);
    let format = options
        .format
        .map_or_else(|| Format::of(path), |format| Ok(Some(format)))?
        .unwrap_or(Format::Bpmat);
    if format != Format::Bpcells && (order.is_some() || dtype.is_some()) {
        return Err(Error::Invalid("only a BPCells directory takes an order or a dtype".into()));
    }
    #[cfg(feature = "hdf5")]
    if format != Format::H5ad && options.compression != h5ad::Compression::None {
        return Err(Error::Invalid("only an h5ad file takes a compression".into()));
    }
    match format {
        Format::Bpmat => StoredDataset::create(data, path, overwrite, job).map(Written::Bpmat),
        #[cfg(feature = "hdf5")]
        Format::H5ad => {
            h5ad::write(data, path, overwrite, options.compression, job).map(|()| Written::H5ad)
        }
        Format::Bpcells => {
            let x = data.matrix(&["X"])?;
            let x = if options.cells == Some(Axis::Col) { x.t() } else { x.clone() };
            let options = bpcells::WriteOptions { overwrite, dtype };
            Directory::write(&x.with_order(order.unwrap_or(x.order())), path, options, job)
                .map(Written::Bpcells)
        }
    }
}
