//! One matrix of a file, without the rest.

use super::read::open_as;
use super::{Format, ReadOptions};
use crate::bpcells::Directory;
use crate::{Error, Job, Location, Matrix, Result};

/// A matrix in a file of any format.
#[derive(Clone, Debug)]
pub enum Input {
    /// A BPCells directory.
    Directory(Directory),
    /// One matrix of any other.
    Other(Format, Matrix),
}

impl Input {
    /// Opens whatever is at `location`. `group` picks a matrix of those that have several; the default
    /// is `X`. Cells are its rows, unless the format doesn't say, and then it lies as in the file.
    pub fn open(location: impl Into<Location>, group: Option<&str>, job: &Job) -> Result<Self> {
        let location = &location.into();
        let (path, address) = (location.path(), group.unwrap_or("X"));
        // In these the groups are a dataset's parts, and not the file's own.
        let is_loom = group.is_some() && matches!(Format::detect(location, None), Ok(Format::Loom));
        let format = if is_loom { Format::Loom } else { Format::detect(location, group)? };
        let whole = |group: Option<&str>| {
            let options =
                ReadOptions { cells: None, group: group.map(String::from), as_stored: true };
            open_as(format, location, &options, job)
        };
        let matrix = match (format, group) {
            (Format::Bpcells, None) => return Directory::open(location).map(Self::Directory),
            (Format::Bpcells, Some(group)) => Err(Error::Name(format!(
                "{}: a BPCells directory holds a single matrix, and so no {group:?}",
                path.display()
            ))),
            #[cfg(feature = "hdf5")]
            (Format::H5ad, _) => super::h5ad::open_matrix(path, address),
            #[cfg(feature = "zarr")]
            (Format::Zarr, _) => {
                super::anndata::open_matrix(&super::zarr::Node::open(path)?, address)
            }
            (Format::Bpmat | Format::Loom, _) => {
                whole(None)?.matrix(&address.splitn(2, '/').collect::<Vec<_>>()).cloned()
            }
            _ => whole(group)?.matrix(&["X"]).cloned(),
        };
        matrix.map(|matrix| Self::Other(format, matrix))
    }

    /// The format of the file.
    pub fn format(&self) -> Format {
        if let Self::Other(format, _) = self { *format } else { Format::Bpcells }
    }

    /// The matrix.
    pub fn matrix(&self) -> &Matrix {
        match self {
            Self::Directory(directory) => directory.matrix(),
            Self::Other(_, matrix) => matrix,
        }
    }
}
