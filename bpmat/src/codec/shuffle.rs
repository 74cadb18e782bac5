//! Byte shuffling: the first byte of every value, then the second of every value, and so on.

use multiversion::multiversion;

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
        values[i] = planes.map(|plane| plane[i]);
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
