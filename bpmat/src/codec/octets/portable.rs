//! Kernels for any processor, any width, and a last group of fewer than eight.

use super::{CODES, SLACK, WIDTHS};

/// `last` is the index before the first. Returns the bytes of `data` used.
pub(super) fn pack(
    indices: &[u32],
    values: &[u32],
    mut last: u32,
    controls: &mut [u8],
    data: &mut [u8],
) -> usize {
    let mut at = 0;
    for ((indices, values), control) in indices.chunks(8).zip(values.chunks(8)).zip(controls) {
        let mut stored = [[0; 8]; 2];
        for (i, (&index, value)) in indices.iter().zip(values).enumerate() {
            stored[0][i] = index.wrapping_sub(last).wrapping_sub(1);
            stored[1][i] = value.wrapping_sub(1);
            last = index;
        }
        let [low, high] = stored.map(|group| {
            let code = code_for(group.iter().fold(0, |all, one| all | one));
            at += put(&group[..indices.len()], WIDTHS[usize::from(code)], &mut data[at..]);
            code
        });
        *control = high << 4 | low;
    }
    at
}

/// The code of the narrowest width that holds `bits`.
#[inline(always)]
pub(super) fn code_for(bits: u32) -> u8 {
    CODES[bits.bit_width() as usize]
}

#[inline(always)]
fn put(group: &[u32], width: u8, out: &mut [u8]) -> usize {
    let (mut pending, mut bits, mut at) = (0u64, 0, 0);
    for &integer in group {
        pending |= u64::from(integer) << bits;
        bits += usize::from(width);
        out[at..at + 8].copy_from_slice(&pending.to_le_bytes());
        (pending, at, bits) = (pending >> (bits & !7), at + bits / 8, bits % 8);
    }
    at + bits.div_ceil(8)
}

/// `last` is the index before the first. Returns the bytes of `data` used.
pub(super) fn unpack(
    controls: &[u8],
    data: &[u8],
    mut last: u32,
    indices: &mut [u32],
    values: &mut [u32],
) -> Option<usize> {
    let mut at = 0;
    let groups = indices.chunks_mut(8).zip(values.chunks_mut(8));
    for ((indices, values), control) in groups.zip(controls) {
        // One loop, since the length of a last group can't be predicted.
        let widths =
            [control & 15, control >> 4].map(|code| usize::from(WIDTHS[usize::from(code)]));
        let middle = at + (indices.len() * widths[0]).div_ceil(8);
        let (gaps, stored) = (data.get(at..)?.first_chunk()?, data.get(middle..)?.first_chunk()?);
        at = middle + (indices.len() * widths[1]).div_ceil(8);
        for (i, (index, value)) in indices.iter_mut().zip(values).enumerate() {
            last = last.wrapping_add(get(gaps, widths[0], i)).wrapping_add(1);
            (*index, *value) = (last, get(stored, widths[1], i).wrapping_add(1));
        }
    }
    Some(at)
}

#[inline(always)]
fn get(bytes: &[u8; SLACK], width: usize, i: usize) -> u32 {
    let word: u64 = bytemuck::pod_read_unaligned(&bytes[i * width / 8..][..8]);
    (word >> (i * width % 8) & ((1 << width) - 1)) as u32
}
