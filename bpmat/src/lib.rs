//! Bitpacked sparse matrices for single-cell data.
//!
//! A [`Matrix`] is a cheap handle: selecting, transposing and stacking make lazy views. Reading it
//! into memory or writing it to a [`bpcells`] directory does the work, in parallel and in bounded
//! memory, with the resources of a [`Job`].
//!
//! ```
//! use bpmat::bpcells::{Directory, WriteOptions};
//! use bpmat::{Job, Matrix};
//! use ndarray::array;
//!
//! # let tmp = tempfile::tempdir().unwrap();
//! # let path = tmp.path().join("counts");
//! let job = Job::new();
//! let counts = Matrix::try_from(array![[1, 0, 4, 0], [0, 0, 5, 7], [2, 3, 6, 0]])?;
//! Directory::write(&counts, &path, WriteOptions::default(), &job)?;
//!
//! let stored = Matrix::open(&path)?;
//! let corner = stored.select([2, 0], 1..3)?.to_ndarray::<u32>(&job)?;
//! assert_eq!(corner, array![[3, 6], [0, 4]]);
//! # Ok::<(), bpmat::Error>(())
//! ```
//!
//! Matrices with their annotations are in [`dataset`], shuffled batches of them in [`loader`],
//! their statistics and PCA in [`analysis`],
//! dense and sparse arrays of any rank in [`mod@array`], and lazy expressions over those in [`nd`].
//!
//! There are three default features. `hdf5` is for h5ad, 10x and loom files: it builds libhdf5 from
//! source and links it statically, which needs cmake. `zarr` is for Zarr stores. `remote` lets a
//! [`Location`] be a URL.

#![allow(clippy::single_range_in_vec_init, reason = "a list of one run is common, and meant")]
#![cfg_attr(
    not(all(feature = "hdf5", feature = "remote", feature = "zarr")),
    allow(unused, reason = "formats share their parts in too many ways to mark each")
)]

#[cfg(not(all(unix, target_endian = "little", target_pointer_width = "64")))]
compile_error!("bpmat needs a 64-bit little-endian Unix");

pub mod analysis;
pub mod array;
pub mod codec;
mod column;
pub mod dataset;
mod dtype;
mod error;
mod expr;
pub mod formats;
pub mod fragment;
pub mod loader;
mod matrix;
pub mod nd;
mod runtime;
mod storage;
mod stride;
#[cfg(test)]
mod testing;

pub use column::{Column, Kind, Scalar};
pub use dtype::{Bool, DType, Value, f16};
pub use error::{Error, Result};
pub use matrix::{Axis, Buffer, Compressed, Matrix, Names, Order, Selection, bpcells};
pub use runtime::{Job, Progress};
pub use storage::Location;
