//! Integers and bytes in, bytes out. Nothing here knows of files or matrices.

pub mod bp128;
mod frames;
pub mod shuffle;
pub mod tile;
