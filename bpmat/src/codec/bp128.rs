//! Bit packing of 128 integers at one width, in the four-lane layout of Lemire and Boytsov.
//!
//! A block of width `B` takes `16 * B` bytes, so the length of a packed block tells its width.
//! As in BPCells, a block that would need all 32 bits holds its integers untransformed.
//!
//! ```
//! use bpmat::codec::bp128::{self, Block, Transform};
//!
//! let block: Block = std::array::from_fn(|i| 1000 + 3 * i as u32);
//! let mut packed = [0; bp128::MAX_BYTES];
//! let len = bp128::pack(&block, Transform::ZigzagDelta, &mut packed);
//! assert_eq!(len, 16 * 3);
//!
//! let mut unpacked = [0; bp128::BLOCK];
//! bp128::unpack(&packed[..len], Transform::ZigzagDelta, block[0], &mut unpacked);
//! assert_eq!(unpacked, block);
//! ```

#[cfg(target_arch = "x86_64")]
mod avx2;
mod portable;

/// Integers in a block.
pub const BLOCK: usize = 128;
/// Bytes in a block of the greatest width.
pub const MAX_BYTES: usize = 4 * BLOCK;

/// The integers of one block.
pub type Block = [u32; BLOCK];

/// What is stored in place of each integer, to make it small. All arithmetic wraps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transform {
    /// The integer less one. Suits counts, which are mostly 1 and never 0.
    MinusOne,
    /// The difference from the integer before, with its sign in the low bit. The first integer of
    /// the block is not stored. Suits runs of sorted indices.
    ZigzagDelta,
}

/// Whether some block packs into exactly `bytes` bytes.
pub fn is_packed_len(bytes: u64) -> bool {
    bytes <= MAX_BYTES as u64 && bytes.is_multiple_of(16)
}

/// Packs `block` into the start of `out`, and returns the number of bytes.
///
/// # Panics
///
/// If `out` is too short. [`MAX_BYTES`] always suffice.
#[inline]
pub fn pack(block: &Block, transform: Transform, out: &mut [u8]) -> usize {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        return unsafe { avx2::pack(block, transform, out) };
    }
    portable::pack(block, transform, out)
}

/// Unpacks the block that is all of `packed`. Only [`Transform::ZigzagDelta`] uses `first`.
///
/// # Panics
///
/// If `packed` is longer than any block: see [`is_packed_len`].
#[inline]
pub fn unpack(packed: &[u8], transform: Transform, first: u32, out: &mut Block) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        return unsafe { avx2::unpack(packed, transform, first, out) };
    }
    portable::unpack(packed, transform, first, out)
}

/// Unpacks one integer of a [`Transform::MinusOne`] block.
#[inline]
pub fn unpack_one(packed: &[u8], position: usize) -> u32 {
    let (words, _) = packed.as_chunks::<4>();
    let word = |i: usize| u64::from(words.get(i).map_or(0, |word| u32::from_le_bytes(*word)));
    let width = packed.len() / 16;
    let (lane, bit) = (position % 4, position / 4 * width);
    let low = bit / 32 * 4 + lane;
    let bits = (word(low) | word(low + 4) << 32) >> (bit % 32);
    (bits & ((1 << width) - 1)) as u32 + u32::from(width < 32)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The layout as the format describes it, a bit at a time.
    fn pack_by_bits(block: &Block, stored: &Block) -> Vec<u8> {
        let width = stored.iter().map(|v| v.bit_width() as usize).max().unwrap();
        let stored = if width == 32 { block } else { stored };
        let mut words = vec![0u32; 4 * width];
        for (i, value) in stored.iter().enumerate() {
            for bit in 0..width {
                let at = i / 4 * width + bit;
                words[at / 32 * 4 + i % 4] |= (value >> bit & 1) << (at % 32);
            }
        }
        words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    fn blocks() -> impl Strategy<Value = Block> {
        let noise = prop::array::uniform::<_, BLOCK>(any::<u32>());
        (noise, 0..=32u32, prop_oneof![Just(1), any::<u32>()]).prop_map(|(noise, width, base)| {
            noise.map(|v| base.wrapping_add(v.checked_shr(32 - width).unwrap_or(0)))
        })
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(512))]

        #[test]
        fn every_kernel_keeps_to_the_layout(block in blocks()) {
            let minus_one = block.map(|v| v.wrapping_sub(1));
            let zigzag: Block = std::array::from_fn(|i| {
                let delta = i64::from(block[i].wrapping_sub(block[i.saturating_sub(1)]) as i32);
                (if delta < 0 { -2 * delta - 1 } else { 2 * delta }) as u32
            });
            let cases = [(Transform::MinusOne, minus_one), (Transform::ZigzagDelta, zigzag)];
            for (transform, stored) in cases {
                let expected = pack_by_bits(&block, &stored);
                for pack in [pack, portable::pack] {
                    let mut packed = [0; MAX_BYTES];
                    let len = pack(&block, transform, &mut packed);
                    prop_assert_eq!(&packed[..len], &expected[..]);
                }
                for unpack in [unpack, portable::unpack] {
                    let mut unpacked = [7; BLOCK];
                    unpack(&expected, transform, block[0], &mut unpacked);
                    prop_assert_eq!(unpacked, block);
                }
            }
            let packed = pack_by_bits(&block, &minus_one);
            prop_assert!((0..BLOCK).all(|i| unpack_one(&packed, i) == block[i]));
        }
    }
}
