//! Undoing the filters that a chunk went through.

use super::{Node, ffi};
use crate::Result;
use crate::codec::shuffle::unshuffle;
use crate::formats::tree::Node as _;
use crate::runtime::Scratch;

#[derive(Clone, Copy, Debug)]
pub(super) enum Filter {
    Gzip,
    Shuffle,
    Fletcher32,
    Lzf,
    Blosc,
    Zstd,
}

/// The filters of a dataset, in the order that they were applied, or `None` if only libhdf5 has one
/// of them. A filter that nobody has is an error.
pub(super) fn pipeline(node: &Node, dataset: &hdf5::Dataset) -> Result<Option<Vec<Filter>>> {
    let known = |(id, name): (i32, String)| match id {
        1 => Ok(Some(Filter::Gzip)),
        2 => Ok(Some(Filter::Shuffle)),
        3 => Ok(Some(Filter::Fletcher32)),
        // N-bit and scale-offset.
        5 | 6 => Ok(None),
        32000 => Ok(Some(Filter::Lzf)),
        32001 => Ok(Some(Filter::Blosc)),
        ffi::ZSTD_FILTER => Ok(Some(Filter::Zstd)),
        _ => Err(node.damaged(format!(
            "needs the HDF5 filter {id} ({name:?}), which bpmat lacks; \
             it reads gzip, LZF, Blosc and Zstandard"
        ))),
    };
    let filters = node.check(ffi::filters(dataset))?.into_iter().map(known);
    Ok(filters.collect::<Result<Vec<_>>>()?.into_iter().collect())
}

/// Undoes `filters`, the last first. Tells whether that went well and filled `out` exactly.
pub(super) fn undo(filters: &[Filter], bytes: &[u8], size: usize, out: &mut [u8]) -> Result<bool> {
    match filters {
        [] => Ok(bytes.len() == out.len() && {
            out.copy_from_slice(bytes);
            true
        }),
        [only] => Ok(only.undo(bytes, size, out) == Some(out.len())),
        [earlier @ .., last] => {
            // The earlier ones may have added a checksum, or failed to compress.
            let mut between = Scratch::new(out.len() + out.len() / 8 + 1024)?;
            let len = last.undo(bytes, size, &mut between);
            len.map_or(Ok(false), |len| undo(earlier, &between[..len], size, out))
        }
    }
}

impl Filter {
    /// Decodes `bytes`, which hold values of `size` bytes, into `out`. Returns the length, or
    /// `None` if they are damaged or don't fit.
    fn undo(self, bytes: &[u8], size: usize, out: &mut [u8]) -> Option<usize> {
        match self {
            Self::Gzip => libdeflater::Decompressor::new().zlib_decompress(bytes, out).ok(),
            Self::Shuffle => {
                unshuffle(bytes, size, out.get_mut(..bytes.len())?);
                Some(bytes.len())
            }
            Self::Fletcher32 => {
                let (bytes, stored) = bytes.split_last_chunk()?;
                out.get_mut(..bytes.len())?.copy_from_slice(bytes);
                has_fletcher32(bytes, *stored).then_some(bytes.len())
            }
            Self::Lzf => ffi::inflate_lzf(bytes, out),
            Self::Blosc => ffi::inflate_blosc(bytes, out),
            Self::Zstd => zstd::bulk::decompress_to_buffer(bytes, out).ok(),
        }
    }
}

/// HDF5 sums big-endian pairs of bytes, and stores the two sums little-endian.
fn has_fletcher32(bytes: &[u8], [a, b, c, d]: [u8; 4]) -> bool {
    let mut sums = [0u64; 2];
    for stretch in bytes.chunks(1 << 16) {
        let (pairs, odd) = stretch.as_chunks();
        for pair in pairs.iter().copied().chain(odd.iter().map(|&byte| [byte, 0])) {
            sums[0] += u64::from(u16::from_be_bytes(pair));
            sums[1] += sums[0];
        }
        sums = sums.map(|sum| sum % 0xffff);
    }
    sums == [[a, b], [c, d]].map(|stored| u64::from(u16::from_le_bytes(stored)) % 0xffff)
}
