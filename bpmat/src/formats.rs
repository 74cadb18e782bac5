//! Other programs' files. Each format is opened as a [`Dataset`](crate::dataset::Dataset), and
//! written from one, so any converts to any.

mod anndata;
#[cfg(feature = "hdf5")]
mod bpcells_h5;
mod destination;
mod detect;
mod features;
mod format;
#[cfg(feature = "hdf5")]
pub mod h5ad;
#[cfg(feature = "hdf5")]
mod hdf5;
mod input;
#[cfg(feature = "hdf5")]
mod loom;
mod mtx;
mod read;
mod sheet;
mod table;
#[cfg(feature = "hdf5")]
mod tenx;
mod text;
mod tree;
mod write;
#[cfg(feature = "zarr")]
mod zarr;

pub use format::Format;
pub use input::Input;
pub use read::{ReadOptions, from_matrix, open, open_all};
pub use sheet::{SheetRow, read_sheet};
pub use write::{Compression, WriteOptions, Written, write};
