//! The matrix directory of [BPCells](https://github.com/bnprks/BPCells), byte for byte.
//!
//! The format has no checksums, so every offset, width and index is checked as it is used.

mod array;
mod directory;
mod encoder;
mod header;
mod lists;
mod names;
mod packed_reader;
mod packed_writer;
mod reader;
mod write;

pub use directory::Directory;
pub(super) use encoder::Encoder;
pub(super) use header::Layout;
pub(crate) use lists::from_lists;
pub(super) use reader::Reader;
pub use write::WriteOptions;

/// Every file that a matrix directory can have. Without the first, it is none.
const FILES: [&str; 15] = [
    "version",
    "storage_order",
    "shape",
    "row_names",
    "col_names",
    "idxptr",
    "index",
    "index_data",
    "index_idx",
    "index_idx_offsets",
    "index_starts",
    "val",
    "val_data",
    "val_idx",
    "val_idx_offsets",
];
