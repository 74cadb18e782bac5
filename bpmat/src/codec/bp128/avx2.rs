//! Kernels for AVX2. Unpacking and undoing the transform are one pass, compiled for each width.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::{Block, Transform, portable};
use crate::codec::avx2::running_sums;

#[target_feature(enable = "avx2")]
pub(super) fn pack(block: &Block, transform: Transform, out: &mut [u8]) -> usize {
    portable::pack(block, transform, out)
}

#[target_feature(enable = "avx2")]
pub(super) fn unpack(packed: &[u8], transform: Transform, first: u32, out: &mut Block) {
    let (words, _) = packed.as_chunks();
    macro_rules! by_width {
        ($($width:literal)*) => {
            match (words.len(), transform) {
                $(($width, Transform::MinusOne) => unpack_counts::<$width>(words, out),)*
                $(($width, Transform::ZigzagDelta) => unpack_deltas::<$width>(words, first, out),)*
                // Rare in counts and in gaps between genes.
                _ => portable::unpack(packed, transform, first, out),
            }
        };
    }
    by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20)
}

/// One 32-bit word of each of the four lanes.
type Words = [u8; 16];

/// Runs `$body` for each eight integers of a block, with `$i` a constant, so that shifts are too.
macro_rules! unrolled {
    ($i:ident => $body:block) => { unrolled!($i, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15) };
    ($i:ident, $body:block, $($value:literal)*) => { $({ const $i: usize = $value; $body })* };
}

#[target_feature(enable = "avx2")]
fn unpack_counts<const WIDTH: usize>(words: &[Words], out: &mut Block) {
    let (words, (out, _)) = (&words[..WIDTH], out.as_chunks_mut::<8>());
    prefetch(words);
    unrolled!(I => {
        out[I] = cast(_mm256_add_epi32(extract::<WIDTH, I>(words), _mm256_set1_epi32(1)));
    });
}

#[target_feature(enable = "avx2")]
fn unpack_deltas<const WIDTH: usize>(words: &[Words], first: u32, out: &mut Block) {
    let (words, (out, _)) = (&words[..WIDTH], out.as_chunks_mut::<8>());
    prefetch(words);
    let mut carry = _mm256_set1_epi32(first as i32);
    unrolled!(I => { out[I] = cast(integrate(extract::<WIDTH, I>(words), &mut carry)) });
}

/// The stream goes on after this block, and is too short for the processor to notice in time.
#[inline]
#[target_feature(enable = "avx2")]
fn prefetch(words: &[Words]) {
    for line in words.chunks(4) {
        _mm_prefetch::<_MM_HINT_T0>(line.as_ptr().wrapping_byte_add(768).cast());
    }
}

/// The `I`th eight integers of a block: two from each lane.
#[inline]
#[target_feature(enable = "avx2")]
fn extract<const WIDTH: usize, const I: usize>(words: &[Words]) -> __m256i {
    let bits = [2 * I * WIDTH, (2 * I + 1) * WIDTH];
    let load = |[low, high]: [usize; 2]| _mm256_set_m128i(cast(words[high]), cast(words[low]));
    let spread = |[low, high]: [usize; 2]| {
        _mm256_set_m128i(_mm_set1_epi32(high as i32), _mm_set1_epi32(low as i32))
    };
    let firsts = [bits[0] / 32, bits[1] / 32];
    let lasts = [(bits[0] + WIDTH - 1) / 32, (bits[1] + WIDTH - 1) / 32];
    let mut integers = _mm256_srlv_epi32(load(firsts), spread([bits[0] % 32, bits[1] % 32]));
    if firsts[0] != lasts[0] || firsts[1] != lasts[1] {
        // In a half that doesn't run into a second word, this adds only bits that are masked off.
        let rest = _mm256_sllv_epi32(load(lasts), spread([32 - bits[0] % 32, 32 - bits[1] % 32]));
        integers = _mm256_or_si256(integers, rest);
    }
    _mm256_and_si256(integers, _mm256_set1_epi32((1 << WIDTH) - 1))
}

/// The running sums of eight zigzag differences. `carry` holds the sum so far in every element.
#[inline]
#[target_feature(enable = "avx2")]
fn integrate(zigzag: __m256i, carry: &mut __m256i) -> __m256i {
    let one = _mm256_set1_epi32(1);
    let sign = _mm256_cmpeq_epi32(_mm256_and_si256(zigzag, one), one);
    running_sums(_mm256_xor_si256(_mm256_srli_epi32::<1>(zigzag), sign), carry)
}
