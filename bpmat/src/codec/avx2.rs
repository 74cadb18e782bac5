//! What the AVX2 kernels of several codecs share.

use std::arch::x86_64::*;

/// The running sums of eight steps. `carry` holds the sum so far in every element.
#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn running_sums(mut sums: __m256i, carry: &mut __m256i) -> __m256i {
    // Sum within each half, then add the low half's total to the high half.
    sums = _mm256_add_epi32(sums, _mm256_slli_si256::<4>(sums));
    sums = _mm256_add_epi32(sums, _mm256_slli_si256::<8>(sums));
    let totals = _mm256_shuffle_epi32::<0xff>(sums);
    let swapped = _mm256_permute2x128_si256::<0x01>(totals, totals);
    let low_total = _mm256_blend_epi32::<0x0f>(swapped, _mm256_setzero_si256());
    sums = _mm256_add_epi32(_mm256_add_epi32(sums, low_total), *carry);
    *carry = _mm256_add_epi32(*carry, _mm256_add_epi32(totals, swapped));
    sums
}
