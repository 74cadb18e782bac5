//! Sparse entries in groups of eight. Each group has its own widths for the gaps between its
//! indices and for its values, in one control byte.
//!
//! Eight integers of `w` bits fill `w` bytes, so no group needs aligning, and a rare large value
//! widens only seven others. That packs about as well as patched blocks of 128, and has no
//! exceptions to branch on. `docs/dataset-format.md` gives the bytes.
//!
//! ```
//! use bpmat::codec::octets;
//!
//! let (indices, values) = ([2, 3, 7], [1, 1, 4]);
//! let mut packed = vec![0; octets::room_for(3)];
//! assert_eq!(octets::pack(&indices, &values, &mut packed), 3);
//!
//! let mut unpacked = ([0; 3], [0; 3]);
//! assert_eq!(octets::unpack(&packed, &mut unpacked.0, &mut unpacked.1), Some(3));
//! assert_eq!(unpacked, (indices, values));
//! ```

#[cfg(target_arch = "x86_64")]
mod avx2;
mod portable;

/// Bytes after the packed entries that the kernels may read, or write to, and so must exist.
pub const SLACK: usize = 64;

type Octet = [u32; 8];

/// The width that each half of a control byte stands for.
const WIDTHS: [u8; 16] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 15, 20, 32];

/// The narrowest of [`WIDTHS`] for each number of bits.
const CODES: [u8; 33] = {
    let (mut codes, mut bits) = ([0; 33], 1);
    while bits < codes.len() {
        codes[bits] = codes[bits - 1] + (WIDTHS[codes[bits - 1] as usize] < bits as u8) as u8;
        bits += 1;
    }
    codes
};

/// The bytes that [`pack`] needs for some number of entries.
pub fn room_for(entries: usize) -> usize {
    entries.div_ceil(8) * (1 + 2 * size_of::<Octet>()) + SLACK
}

/// Packs entries into the start of `out`, and returns the number of bytes. Any integers survive,
/// and they are small if `indices` increase and `values` start from 1.
///
/// # Panics
///
/// If the lists differ in length, or `out` is shorter than [`room_for`] them.
pub fn pack(indices: &[u32], values: &[u32], out: &mut [u8]) -> usize {
    assert_eq!(indices.len(), values.len());
    let (controls, data) = out[..room_for(indices.len())].split_at_mut(indices.len().div_ceil(8));
    let (groups, len) = pack_fast(indices, values, controls, data);
    let (rest, last) = (8 * groups, last_of(indices, groups));
    let (indices, values) = (&indices[rest..], &values[rest..]);
    let tail = portable::pack(indices, values, last, &mut controls[groups..], &mut data[len..]);
    controls.len() + len + tail
}

/// Fills two lists of one length from the start of `packed`, and returns the number of bytes that
/// they took. Fails if those, and [`SLACK`] more, might not be there.
pub fn unpack(packed: &[u8], indices: &mut [u32], values: &mut [u32]) -> Option<usize> {
    assert_eq!(indices.len(), values.len());
    let (controls, data) = packed.split_at_checked(indices.len().div_ceil(8))?;
    let (groups, len) = unpack_fast(controls, data, indices, values)?;
    let (rest, last) = (8 * groups, last_of(indices, groups));
    let (indices, values) = (&mut indices[rest..], &mut values[rest..]);
    let tail = portable::unpack(&controls[groups..], data.get(len..)?, last, indices, values)?;
    Some(controls.len() + len + tail)
}

/// The index before a group. The first gap counts from -1.
fn last_of(indices: &[u32], groups: usize) -> u32 {
    indices[..8 * groups].last().copied().unwrap_or(u32::MAX)
}

/// The number of whole groups that a vector kernel packed, and of their bytes.
fn pack_fast(
    indices: &[u32],
    values: &[u32],
    controls: &mut [u8],
    data: &mut [u8],
) -> (usize, usize) {
    #[cfg(target_arch = "x86_64")]
    if avx2::is_available() {
        let (indices, values) = (indices.as_chunks().0, values.as_chunks().0);
        // SAFETY: the processor has the features.
        return (indices.len(), unsafe { avx2::pack(indices, values, controls, data) });
    }
    _ = (indices, values, controls, data);
    (0, 0)
}

/// The number of whole groups that a vector kernel unpacked, and of their bytes.
fn unpack_fast(
    controls: &[u8],
    data: &[u8],
    indices: &mut [u32],
    values: &mut [u32],
) -> Option<(usize, usize)> {
    #[cfg(target_arch = "x86_64")]
    if avx2::is_available() {
        let (indices, values) = (indices.as_chunks_mut().0, values.as_chunks_mut().0);
        // SAFETY: the processor has the features.
        return Some((indices.len(), unsafe { avx2::unpack(controls, data, indices, values) }?));
    }
    _ = (controls, data, indices, values);
    Some((0, 0))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The format's definition, a bit at a time.
    fn by_definition(gaps: &[u32], values: &[u32]) -> Vec<u8> {
        let (mut controls, mut data) = (Vec::new(), Vec::new());
        for (gaps, values) in gaps.chunks(8).zip(values.chunks(8)) {
            let [low, high] = [gaps, values].map(|group| {
                let fits = |&width: &u8| group.iter().all(|&n| u64::from(n) >> width == 0);
                let code = WIDTHS.iter().position(fits).unwrap();
                let bits = group.iter().flat_map(|n| (0..WIDTHS[code]).map(move |i| n >> i & 1));
                let byte =
                    |bits: &[u32]| bits.iter().rev().fold(0, |all, &bit| all << 1 | bit as u8);
                data.extend(bits.collect::<Vec<_>>().chunks(8).map(byte));
                code as u8
            });
            controls.push(high << 4 | low);
        }
        [controls, data].concat()
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(512))]

        #[test]
        fn every_kernel_follows_the_definition(
            noise in prop::collection::vec(any::<(u32, u32)>(), 0..100),
            shifts in prop::collection::vec((0..=32u32, 0..=32u32), 13),
        ) {
            let narrow = |(i, &(a, b)): (usize, &(u32, u32))| {
                (a.unbounded_shr(shifts[i / 8].0), b.unbounded_shr(shifts[i / 8].1))
            };
            let (gaps, stored): (Vec<_>, Vec<_>) = noise.iter().enumerate().map(narrow).unzip();
            let step = |last: &mut u32, gap: &u32| {
                *last = last.wrapping_add(*gap).wrapping_add(1);
                Some(*last)
            };
            let indices: Vec<_> = gaps.iter().scan(u32::MAX, step).collect();
            let values: Vec<_> = stored.iter().map(|value| value.wrapping_add(1)).collect();
            let (expected, len) = (by_definition(&gaps, &stored), gaps.len());

            let mut packed = vec![0xa5; room_for(len)];
            let bytes = pack(&indices, &values, &mut packed);
            prop_assert_eq!(&packed[..bytes], &expected);
            let mut plain = vec![0xa5; room_for(len)];
            let (controls, data) = plain.split_at_mut(len.div_ceil(8));
            portable::pack(&indices, &values, u32::MAX, controls, data);
            prop_assert_eq!(&plain[..bytes], &expected);

            let (mut found, packed) = ((vec![7; len], vec![7; len]), &packed[..bytes + SLACK]);
            prop_assert_eq!(unpack(packed, &mut found.0, &mut found.1), Some(bytes));
            prop_assert_eq!((&found.0, &found.1), (&indices, &values));
            let (mut found, (controls, data)) =
                ((vec![7; len], vec![7; len]), packed.split_at(len.div_ceil(8)));
            portable::unpack(controls, data, u32::MAX, &mut found.0, &mut found.1);
            prop_assert_eq!((&found.0, &found.1), (&indices, &values));
            prop_assert!(len == 0 || unpack(&packed[..bytes - 1], &mut found.0, &mut found.1).is_none());
        }
    }
}
