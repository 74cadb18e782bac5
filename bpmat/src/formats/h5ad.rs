//! AnnData's h5ad files. Every layout since anndata 0.5 is read, and the present one is written.

mod legacy;
mod matrix;
mod read;
mod write;
mod write_matrix;

pub use matrix::open_matrix;
pub use read::open;
pub use write::{Compression, write};
