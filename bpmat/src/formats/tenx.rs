//! 10x Genomics' HDF5 files, from Cell Ranger 1 on, and CellBender's.

mod extras;
mod read;
mod write;

pub(super) use read::{matrices, open};
pub(super) use write::{has_place, write};

use super::features::{SYMBOLS, TYPES};

/// The arrays of `matrix/features` that every file has, and their places in `var`.
const FEATURES: [(&str, &str); 3] =
    [("id", crate::dataset::INDEX), ("name", SYMBOLS), ("feature_type", TYPES)];
/// The list of the others.
const TAG_KEYS: &str = "_all_tag_keys";
