//! Kernels for any processor. `bitpacking` still picks SSE or NEON for the packing itself.

use bitpacking::{BitPacker, BitPacker4x};

use super::{BLOCK, Block, MAX_BYTES, Transform};

#[inline(always)]
pub(super) fn pack(block: &Block, transform: Transform, out: &mut [u8]) -> usize {
    let mut stored = [0; BLOCK];
    match transform {
        Transform::MinusOne => {
            for (stored, value) in stored.iter_mut().zip(block) {
                *stored = value.wrapping_sub(1);
            }
        }
        Transform::ZigzagDelta => {
            for i in 1..BLOCK {
                let delta = block[i].wrapping_sub(block[i - 1]) as i32;
                stored[i] = ((delta << 1) ^ (delta >> 31)) as u32;
            }
        }
    }
    let width = stored.iter().fold(0, |bits, value| bits | value).bit_width();
    BitPacker4x::new().compress(if width == 32 { block } else { &stored }, out, width as u8)
}

#[inline(always)]
pub(super) fn unpack(packed: &[u8], transform: Transform, first: u32, out: &mut Block) {
    BitPacker4x::new().decompress(packed, out, (packed.len() / 16) as u8);
    match transform {
        _ if packed.len() == MAX_BYTES => {}
        Transform::MinusOne => out.iter_mut().for_each(|value| *value = value.wrapping_add(1)),
        Transform::ZigzagDelta => {
            let mut sum = first;
            for value in out {
                sum = sum.wrapping_add((*value >> 1) ^ (*value & 1).wrapping_neg());
                *value = sum;
            }
        }
    }
}
