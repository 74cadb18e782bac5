//! Kernels for AVX2, for whole groups. A width picks a row of a table, so nothing branches on it.

use std::arch::x86_64::*;

use bytemuck::{cast, pod_read_unaligned};

use super::{Octet, WIDTHS, portable};
use crate::codec::avx2::running_sums;

/// Eight integers of a width with a greater code don't fit in 16 bytes.
const LAST_NARROW: u8 = 13;

pub(super) fn is_available() -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("lzcnt")
}

/// How to take eight integers of one width out of 16 bytes, and to put them in.
#[derive(Clone, Copy)]
#[repr(C, align(32))]
struct Recipe {
    bytes: [u8; 32],
    shifts: Octet,
    mask: Octet,
    /// The bits in one, two and four integers, and those that four leave of a word.
    joins: [i64; 4],
    width: usize,
}

static RECIPES: [Recipe; 16] = {
    let mut all =
        [Recipe { bytes: [0; 32], shifts: [0; 8], mask: [0; 8], joins: [0; 4], width: 0 }; 16];
    let mut step = 0;
    while step < 32 * (LAST_NARROW as usize + 1) {
        let (recipe, lane, width) =
            (&mut all[step / 32], step % 32 / 4, WIDTHS[step / 32] as usize);
        recipe.bytes[step % 32] = (lane * width / 8 + step % 4) as u8;
        recipe.shifts[lane] = (lane * width % 8) as u32;
        recipe.mask[lane] = (1 << width) - 1;
        recipe.joins = [width as i64, 2 * width as i64, 4 * width as i64, 64 - 4 * width as i64];
        recipe.width = width;
        step += 1;
    }
    all
};

#[target_feature(enable = "avx2,bmi2,lzcnt")]
pub(super) fn unpack(
    controls: &[u8],
    data: &[u8],
    indices: &mut [Octet],
    values: &mut [Octet],
) -> Option<usize> {
    let (one, mut last, mut rest) = (_mm256_set1_epi32(1), _mm256_set1_epi32(-1), data);
    for ((indices, values), &control) in indices.iter_mut().zip(values).zip(controls) {
        let (low, high) = (control & 15, control >> 4);
        if low > LAST_NARROW || high > LAST_NARROW {
            let before = _mm256_cvtsi256_si32(last) as u32;
            rest = &rest[portable::unpack(&[control], rest, before, indices, values)?..];
            last = _mm256_set1_epi32(indices[7] as i32);
            continue;
        }
        let (bytes, [low, high]) =
            (rest.first_chunk::<32>()?, [low, high].map(|code| &RECIPES[usize::from(code)]));
        let (first, second) = (low.width % 16, high.width % 16);
        let (gaps, stored) = (extract(bytes, low), extract(&bytes[first..], high));
        *indices = cast(running_sums(_mm256_add_epi32(gaps, one), &mut last));
        *values = cast(_mm256_add_epi32(stored, one));
        rest = &rest[first + second..];
    }
    Some(data.len() - rest.len())
}

#[inline]
#[target_feature(enable = "avx2")]
fn extract(bytes: &[u8], recipe: &Recipe) -> __m256i {
    let both = _mm256_broadcastsi128_si256(pod_read_unaligned(&bytes[..16]));
    let words = _mm256_shuffle_epi8(both, cast(recipe.bytes));
    _mm256_and_si256(_mm256_srlv_epi32(words, cast(recipe.shifts)), cast(recipe.mask))
}

#[target_feature(enable = "avx2,bmi2,lzcnt")]
pub(super) fn pack(
    indices: &[Octet],
    values: &[Octet],
    controls: &mut [u8],
    data: &mut [u8],
) -> usize {
    // Widths come first, in a loop of their own: one chain from a group to its bytes would be too
    // long for the processor to overlap with the next.
    for (([gaps, stored], _), control) in groups(indices, values).zip(&mut *controls) {
        let [low, high] = unions(gaps, stored).map(portable::code_for);
        *control = high << 4 | low;
    }
    let mut at = 0;
    for (i, (([gaps, stored], before), control)) in
        groups(indices, values).zip(controls).enumerate()
    {
        let (low, high) = (*control & 15, *control >> 4);
        if low > LAST_NARROW || high > LAST_NARROW {
            let (before, control) =
                (_mm256_cvtsi256_si32(before) as u32, std::slice::from_mut(control));
            at += portable::pack(&indices[i], &values[i], before, control, &mut data[at..]);
            continue;
        }
        let (out, [low, high]) =
            (&mut data[at..at + 32], [low, high].map(|code| &RECIPES[usize::from(code)]));
        let (first, second) = (low.width % 16, high.width % 16);
        out[..16].copy_from_slice(&squeeze(gaps, low));
        out[first..][..16].copy_from_slice(&squeeze(stored, high));
        at += first + second;
    }
    at
}

/// What is stored for each group, and the index before each of its own.
#[inline]
#[target_feature(enable = "avx2")]
fn groups(indices: &[Octet], values: &[Octet]) -> impl Iterator<Item = ([__m256i; 2], __m256i)> {
    let (minus_one, rotation) = (_mm256_set1_epi32(-1), _mm256_setr_epi32(7, 0, 1, 2, 3, 4, 5, 6));
    // Its first element is the last index of the group before.
    let mut earlier = minus_one;
    indices.iter().zip(values).map(move |(&indices, &values)| {
        let rotated = _mm256_permutevar8x32_epi32(cast(indices), rotation);
        let before = _mm256_blend_epi32::<1>(rotated, std::mem::replace(&mut earlier, rotated));
        let steps = [_mm256_sub_epi32(cast(indices), before), cast(values)];
        ([_mm256_add_epi32(steps[0], minus_one), _mm256_add_epi32(steps[1], minus_one)], before)
    })
}

/// The bits that are set in any element of `a`, and in any of `b`.
#[inline]
#[target_feature(enable = "avx2")]
fn unions(a: __m256i, b: __m256i) -> [u32; 2] {
    let both = _mm256_or_si256(_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
    let both = _mm_or_si128(_mm256_castsi256_si128(both), _mm256_extracti128_si256::<1>(both));
    cast(_mm_cvtsi128_si64(_mm_or_si128(both, _mm_bsrli_si128::<8>(both))))
}

/// Joins neighbours three times over.
#[inline]
#[target_feature(enable = "avx2")]
fn squeeze(integers: __m256i, recipe: &Recipe) -> [u8; 16] {
    let [one, two, four, rest] = recipe.joins.map(|bits| _mm256_set1_epi64x(bits));
    let evens = _mm256_blend_epi32::<0xaa>(integers, _mm256_setzero_si256());
    let pairs = _mm256_or_si256(evens, _mm256_sllv_epi64(_mm256_srli_epi64::<32>(integers), one));
    let fours = _mm256_or_si256(pairs, _mm256_sllv_epi64(_mm256_bsrli_epi128::<8>(pairs), two));
    let (low, high) = (_mm256_castsi256_si128(fours), _mm256_extracti128_si256::<1>(fours));
    let first = _mm_or_si128(low, _mm_sllv_epi64(high, _mm256_castsi256_si128(four)));
    cast(_mm_unpacklo_epi64(first, _mm_srlv_epi64(high, _mm256_castsi256_si128(rest))))
}
