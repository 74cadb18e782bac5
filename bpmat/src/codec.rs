//! Integers and bytes in, bytes out. Nothing here knows of files or matrices.

#[cfg(target_arch = "x86_64")]
mod avx2;
pub mod bp128;
pub(crate) mod digits;
mod frames;
pub mod octets;
pub mod shuffle;
pub mod tile;
