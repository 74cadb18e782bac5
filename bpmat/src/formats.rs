//! Other programs' files. Each format is opened as a [`Dataset`](crate::dataset::Dataset), and
//! written from one, so any converts to any.

mod convert;

#[cfg(feature = "hdf5")]
pub mod h5ad;
#[cfg(feature = "hdf5")]
mod hdf5;

mod sheet;

use std::path::Path;

pub use convert::{Format, ReadOptions, WriteOptions, Written, from_matrix, open, write};
pub use sheet::{SheetRow, read_sheet};

use crate::bpcells::Directory;
use crate::dataset::StoredDataset;
use crate::fragment::is_store;
use crate::{Error, Matrix, Result};

/// A matrix in a file of any format.
#[derive(Clone, Debug)]
pub enum Input {
    /// A BPCells directory.
    Directory(Directory),
    /// One matrix of an h5ad file.
    H5ad(Matrix),
    /// One matrix of a dataset.
    Dataset(Matrix),
}

impl Input {
    /// Opens whatever is at `path`. `group` picks a matrix of an h5ad file or a dataset; the
    /// default is `X`.
    pub fn open(path: impl AsRef<Path>, group: Option<&str>) -> Result<Self> {
        let path = path.as_ref();
        #[cfg(feature = "hdf5")]
        if !path.is_dir() {
            return h5ad::open_matrix(path, group.unwrap_or("X")).map(Self::H5ad);
        }
        if is_store(path) {
            let address: Vec<_> = group.unwrap_or("X").splitn(2, '/').collect();
            return StoredDataset::open(path)?.matrix(&address).cloned().map(Self::Dataset);
        }
        let directory = Directory::open(path)?;
        match group {
            None => Ok(Self::Directory(directory)),
            Some(group) => Err(Error::Name(format!(
                "{}: a BPCells directory holds a single matrix, and so no {group:?}",
                path.display()
            ))),
        }
    }

    /// The matrix.
    pub fn matrix(&self) -> &Matrix {
        match self {
            Self::Directory(directory) => directory.matrix(),
            Self::H5ad(matrix) | Self::Dataset(matrix) => matrix,
        }
    }
}
