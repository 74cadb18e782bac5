//! The formats, their names and their suffixes.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use crate::{Error, Result};

/// A format that datasets are read from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// bpmat's own.
    Bpmat,
    /// AnnData's HDF5 file.
    H5ad,
    /// AnnData's Zarr store, as a folder or zipped.
    Zarr,
    /// A BPCells directory, which holds `X` and its names alone.
    Bpcells,
    /// 10x Genomics' HDF5 file.
    TenxH5,
    /// Matrix Market, with lists of barcodes and features. It is written as a folder.
    Mtx,
    /// A loom file.
    Loom,
    /// A BPCells matrix in an HDF5 group. It is only read.
    BpcellsH5,
    /// A dense CSV or TSV table. It is only read.
    Table,
}

impl Format {
    pub(super) fn can_be_remote(self) -> bool {
        matches!(self, Self::Bpmat | Self::Bpcells)
    }

    pub(super) fn not_remote(url: &Path) -> Error {
        Error::Invalid(format!(
            "{}: only bpmat's own stores and BPCells directories can be at a URL; other files must \
             be on a disk",
            url.display()
        ))
    }

    /// The names of those that are written too.
    pub const WRITTEN: [&str; 7] = ["bpmat", "h5ad", "zarr", "bpcells", "10x-h5", "mtx", "loom"];

    /// The format that a path's suffix names, if it names one. The suffix of a format that bpmat
    /// doesn't write is an error.
    pub fn named_by(path: &Path) -> Result<Option<Self>> {
        const OTHERS: [&str; 8] = ["csv", "gz", "h5mu", "h5seurat", "hdf5", "rds", "tsv", "txt"];
        match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "h5" => Ok(Some(Self::TenxH5)),
            "zip" => Ok(Some(Self::Zarr)),
            suffix if OTHERS.contains(&suffix) => Err(Error::Invalid(format!(
                "{}: bpmat doesn't write .{suffix} files; use .bpmat, .h5ad, .zarr, .h5 or .loom, \
                 or name a format, such as mtx for a 10x folder",
                path.display()
            ))),
            suffix => Ok(suffix.parse().ok()),
        }
    }

    /// What one is called in an error.
    pub(super) fn noun(self) -> &'static str {
        match self {
            Self::Bpmat => "a dataset",
            Self::H5ad => "an h5ad file",
            Self::Zarr => "an AnnData Zarr store",
            Self::Bpcells => "a BPCells directory",
            Self::TenxH5 => "a 10x HDF5 file",
            Self::Mtx => "a Matrix Market folder",
            Self::Loom => "a loom file",
            Self::BpcellsH5 => "a BPCells matrix in HDF5",
            Self::Table => "a table",
        }
    }

    /// The error for one that was left out of this build.
    pub(super) fn not_built(self, path: &Path) -> Error {
        let feature = if self == Self::Zarr { "zarr" } else { "hdf5" };
        Error::format(path, format!("{} needs bpmat's feature {feature:?}", self.noun()))
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::BpcellsH5 => "bpcells-h5",
            Self::Table => "table",
            written => Self::WRITTEN[*written as usize],
        })
    }
}

/// Takes one of [`Format::WRITTEN`].
impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        use Format::*;
        let mut all = [Bpmat, H5ad, Zarr, Bpcells, TenxH5, Mtx, Loom].into_iter();
        all.find(|format| format.to_string() == name).ok_or_else(|| {
            let names = Self::WRITTEN.join(", ");
            Error::Invalid(format!("the format must be one of {names}, not {name:?}"))
        })
    }
}
