//! AnnData's h5ad files.

use std::path::Path;

use super::anndata;
use super::hdf5::Node;
use crate::{Matrix, Result};

/// Opens one matrix of an h5ad file, with its cell and gene names. Nothing is read in bulk until
/// the matrix is read or written.
///
/// `group` is a path in the file, such as `X`, `layers/counts` or `raw/X`. CSC gives a col-major
/// matrix, and CSR and dense arrays a row-major one.
///
/// ```
/// use bpmat::bpcells::{Directory, WriteOptions};
/// use bpmat::formats::h5ad;
/// use bpmat::{DType, Job};
///
/// # let tmp = tempfile::tempdir().unwrap();
/// # let (input, output) = ("../fixtures/cells.h5ad", tmp.path().join("cells"));
/// let counts = h5ad::open_matrix(input, "X")?;
/// let stored = Directory::write(&counts, output, WriteOptions::default(), &Job::new())?;
/// assert_eq!((counts.dtype(), stored.matrix().dtype()), (DType::F32, DType::U32));
/// # Ok::<(), bpmat::Error>(())
/// ```
pub fn open_matrix(path: impl AsRef<Path>, group: &str) -> Result<Matrix> {
    anndata::open_matrix(&Node::open(path.as_ref())?, group)
}
