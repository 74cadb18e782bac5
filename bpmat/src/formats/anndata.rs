//! How an AnnData is laid out in an HDF5 file or a Zarr store. Every layout since anndata 0.5 is
//! read, and the present one is written.

mod legacy;
mod matrix;
mod read;
mod write;
mod write_matrix;

pub(super) use matrix::{compressed, open_matrix};
pub(super) use read::open;
pub(super) use write::{unwritable_names, write};
pub(super) use write_matrix::write_arrays;
