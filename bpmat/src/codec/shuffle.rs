//! Byte shuffling: the first byte of every value, then the second of every value, and so on.

use multiversion::multiversion;

/// Takes apart values of `size` bytes, which must be all of `values`.
pub(super) fn shuffle(values: &[u8], size: usize, planes: &mut [u8]) {
    match size {
        2 => separate::<2>(values, planes),
        4 => separate::<4>(values, planes),
        8 => separate::<8>(values, planes),
        _ => planes.copy_from_slice(values),
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn separate<const SIZE: usize>(values: &[u8], planes: &mut [u8]) {
    let (values, _) = values.as_chunks::<SIZE>();
    for (byte, plane) in planes.chunks_mut(values.len().max(1)).enumerate() {
        let widen =
            |value: &[u8; SIZE]| (0..SIZE).fold(0, |all, i| all | u64::from(value[i]) << (8 * i));
        plane
            .iter_mut()
            .zip(values)
            .for_each(|(out, value)| *out = (widen(value) >> (8 * byte)) as u8);
    }
}

/// Gives the lowest bit of every byte, then the next bit of every byte, and so on, or undoes that.
/// Bytes past the last eight are copied.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn transpose_bits(from: &[u8], to: &mut [u8], undo: bool) {
    let transpose_squares = |bytes: &mut [u8]| {
        for square in bytes.as_chunks_mut().0 {
            let mut bits = u64::from_le_bytes(*square);
            for (shift, mask) in
                [(7, 0x00aa_00aa_00aa_00aa), (14, 0x0000_cccc_0000_cccc), (28, 0xf0f0_f0f0)]
            {
                let swapped = (bits ^ bits >> shift) & mask;
                bits ^= swapped ^ swapped << shift;
            }
            *square = bits.to_le_bytes();
        }
    };
    if undo {
        unshuffle(from, 8, to);
        transpose_squares(to);
    } else {
        let (mut squares, whole) = (from.to_vec(), from.len() / 8 * 8);
        transpose_squares(&mut squares);
        separate::<8>(&squares[..whole], &mut to[..whole]);
        to[whole..].copy_from_slice(&from[whole..]);
    }
}

/// Puts values of `size` bytes together again. Bytes past the last whole value are copied.
///
/// # Panics
///
/// If the lengths differ, or `size` is zero.
pub fn unshuffle(shuffled: &[u8], size: usize, out: &mut [u8]) {
    let count = shuffled.len() / size;
    let ((planes, rest), (values, out_rest)) =
        (shuffled.split_at(count * size), out.split_at_mut(count * size));
    out_rest.copy_from_slice(rest);
    match size {
        1 => values.copy_from_slice(planes),
        2 => interleave::<2>(planes, values),
        4 => interleave::<4>(planes, values),
        8 => interleave::<8>(planes, values),
        _ => (0..values.len()).for_each(|i| values[i] = planes[i % size * count + i / size]),
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn interleave<const SIZE: usize>(planes: &[u8], out: &mut [u8]) {
    let (values, _) = out.as_chunks_mut::<SIZE>();
    let count = values.len();
    let planes: [&[u8]; SIZE] = std::array::from_fn(|byte| &planes[byte * count..][..count]);
    for i in 0..count {
        // Not `map`, which is vectorised only where the compiler happens to inline it.
        for byte in 0..SIZE {
            values[i][byte] = planes[byte][i];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_return_to_their_values() {
        let bytes: Vec<u8> = (0..1003u32).map(|i| (i * 7) as u8).collect();
        for size in 1..=9 {
            let (values, rest) = bytes.split_at(bytes.len() / size * size);
            let planes = (0..size).flat_map(|byte| values.iter().skip(byte).step_by(size));
            let shuffled: Vec<u8> = planes.chain(rest).copied().collect();
            let mut out = vec![0; bytes.len()];
            unshuffle(&shuffled, size, &mut out);
            assert_eq!(out, bytes, "size {size}");
        }
    }
}
