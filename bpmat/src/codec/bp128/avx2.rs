//! Kernels for AVX2. The compiler vectorises all of the portable ones but the prefix sum.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::{Block, Transform, portable, unpack_raw};

#[target_feature(enable = "avx2")]
pub(super) fn pack(block: &Block, transform: Transform, out: &mut [u8]) -> usize {
    portable::pack(block, transform, out)
}

#[target_feature(enable = "avx2")]
pub(super) fn unpack(packed: &[u8], transform: Transform, first: u32, out: &mut Block) {
    if transform == Transform::MinusOne {
        return portable::unpack(packed, Transform::MinusOne, first, out);
    }
    unpack_raw(packed, out);
    let mut carry = _mm256_set1_epi32(first as i32);
    for lanes in out.as_chunks_mut::<8>().0 {
        let zigzag: __m256i = cast(*lanes);
        let sign = _mm256_srai_epi32::<31>(_mm256_slli_epi32::<31>(zigzag));
        let mut sums = _mm256_xor_si256(_mm256_srli_epi32::<1>(zigzag), sign);
        // Sum within each half, then add the low half's total to the high half.
        sums = _mm256_add_epi32(sums, _mm256_slli_si256::<4>(sums));
        sums = _mm256_add_epi32(sums, _mm256_slli_si256::<8>(sums));
        let totals = _mm256_shuffle_epi32::<0xff>(sums);
        let swapped = _mm256_permute2x128_si256::<0x01>(totals, totals);
        let low_total = _mm256_blend_epi32::<0x0f>(swapped, _mm256_setzero_si256());
        *lanes = cast(_mm256_add_epi32(_mm256_add_epi32(sums, low_total), carry));
        carry = _mm256_add_epi32(carry, _mm256_add_epi32(totals, swapped));
    }
}
