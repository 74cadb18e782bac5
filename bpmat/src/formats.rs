//! Other programs' files.

#[cfg(feature = "hdf5")]
pub mod h5ad;
#[cfg(feature = "hdf5")]
mod hdf5;

use std::path::Path;

use crate::bpcells::Directory;
use crate::{Error, Matrix, Result};

/// A matrix in a file of any format.
#[derive(Clone, Debug)]
pub enum Input {
    /// A BPCells directory.
    Directory(Directory),
    /// One matrix of an h5ad file.
    H5ad(Matrix),
}

impl Input {
    /// Opens whatever is at `path`. `group` picks a matrix of an h5ad file; the default is `X`.
    pub fn open(path: impl AsRef<Path>, group: Option<&str>) -> Result<Self> {
        let path = path.as_ref();
        #[cfg(feature = "hdf5")]
        if !path.is_dir() {
            return h5ad::open_matrix(path, group.unwrap_or("X")).map(Self::H5ad);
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
            Self::H5ad(matrix) => matrix,
        }
    }
}
