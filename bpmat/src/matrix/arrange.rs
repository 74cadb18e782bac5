//! Putting distinct indices in order without comparing them: each marks a bit, and the number of
//! marks below its own is its place.

use multiversion::multiversion;

use crate::Result;
use crate::runtime::Scratch;

/// With more words of marks than this for each entry, sorting is quicker.
const MAX_WORDS_PER_ENTRY: usize = 16;

pub(super) struct Arranger {
    words: usize,
    /// A bit for each position, and for each 64 the number of marks up to their end.
    tables: Option<(Scratch<u64>, Scratch<u32>)>,
    keys: Option<Scratch<u64>>,
}

impl Arranger {
    /// For indices below `bound`.
    pub fn new(bound: usize) -> Self {
        Self { words: bound.div_ceil(64), tables: None, keys: None }
    }

    /// Puts what `rename` makes of each index into `out`, in order, and moves `codes` to match. No
    /// two may get the same name. `indices` are overwritten.
    #[inline]
    pub fn arrange(
        &mut self,
        indices: &mut [u32],
        codes: &mut [u32],
        rename: impl Fn(u32) -> u32,
        out: &mut [u32],
    ) -> Result<()> {
        let len = indices.len();
        let keys = match &mut self.keys {
            Some(keys) if keys.len() >= 2 * len => keys,
            keys => keys.insert(Scratch::new(4 * len)?),
        };
        if self.words > MAX_WORDS_PER_ENTRY * len {
            let keys = &mut keys[..len];
            for (key, (&index, &code)) in keys.iter_mut().zip(indices.iter().zip(&*codes)) {
                *key = u64::from(rename(index)) << 32 | u64::from(code);
            }
            keys.sort_unstable();
            for (&key, (index, code)) in keys.iter().zip(out.iter_mut().zip(codes)) {
                (*index, *code) = ((key >> 32) as u32, key as u32);
            }
            return Ok(());
        }
        let (marks, ends) = match &mut self.tables {
            Some(tables) => tables,
            none => none.insert((Scratch::new(self.words)?, Scratch::new(self.words)?)),
        };
        by_marks(marks, ends, keys, indices, codes, rename, out);
        Ok(())
    }
}

/// An index and its code in one word, so that one store moves both. Loads and stores are what
/// this takes its time for, and the narrower word also keeps more of them in the cache.
trait Key: bytemuck::Pod {
    fn new(index: u32, code: u32) -> Self;
    /// Its word of marks, and its bit there in the lowest six bits.
    fn mark(self) -> (usize, u32);
    fn split(self) -> (u32, u32);
}

/// For indices and codes of 16 bits.
impl Key for u32 {
    #[inline(always)]
    fn new(index: u32, code: u32) -> Self {
        index >> 6 << 22 | code << 6 | index & 63
    }

    #[inline(always)]
    fn mark(self) -> (usize, u32) {
        (self as usize >> 22, self)
    }

    #[inline(always)]
    fn split(self) -> (u32, u32) {
        (self >> 22 << 6 | self & 63, self >> 6 & 0xffff)
    }
}

impl Key for u64 {
    #[inline(always)]
    fn new(index: u32, code: u32) -> Self {
        u64::from(code) << 32 | u64::from(index)
    }

    #[inline(always)]
    fn mark(self) -> (usize, u32) {
        (self as u32 as usize / 64, self as u32)
    }

    #[inline(always)]
    fn split(self) -> (u32, u32) {
        (self as u32, (self >> 32) as u32)
    }
}

#[multiversion(targets("x86_64+avx2+bmi1+bmi2+popcnt"))]
fn by_marks<F: Fn(u32) -> u32>(
    marks: &mut [u64],
    ends: &mut [u32],
    keys: &mut [u64],
    indices: &mut [u32],
    codes: &mut [u32],
    rename: F,
    out: &mut [u32],
) {
    assert!(ends.len() == marks.len() && codes.len() == indices.len());
    marks.fill(0);
    let mut mark = |index: u32| marks[index as usize / 64] |= 1 << (index % 64);
    // In fours, with the loads first: a load that follows a store must wait to learn its address.
    let (fours, rest) = indices.as_chunks_mut::<4>();
    for four in fours {
        let renamed = four.map(&rename);
        *four = renamed;
        renamed.into_iter().for_each(&mut mark);
    }
    for index in rest {
        *index = rename(*index);
        mark(*index);
    }
    let mut total = 0;
    for (end, word) in ends.iter_mut().zip(&*marks) {
        total += word.count_ones();
        *end = total;
    }
    // SAFETY: every index has just been marked, and the marks have been counted.
    unsafe {
        match marks.len() <= 1 << 10 && codes.iter().fold(0, |all, code| all | code) < 1 << 16 {
            true => place::<u32>(marks, ends, bytemuck::cast_slice_mut(keys), indices, codes, out),
            false => place::<u64>(marks, ends, keys, indices, codes, out),
        }
    }
}

/// # Safety
///
/// `marks` must have the bit of each of `indices` set and no other, and `ends` must be their
/// running counts. There must be a code for each index, and each pair must fit in a `K`.
#[inline(always)]
unsafe fn place<K: Key>(
    marks: &[u64],
    ends: &[u32],
    keys: &mut [K],
    indices: &[u32],
    codes: &mut [u32],
    out: &mut [u32],
) {
    let (keys, sorted) = keys[..2 * indices.len()].split_at_mut(indices.len());
    for (key, (&index, &code)) in keys.iter_mut().zip(indices.iter().zip(&*codes)) {
        *key = K::new(index, code);
    }
    let place_of = |key: K| {
        let (word, bit) = key.mark();
        // SAFETY: the key's word was marked, so it is in range.
        unsafe {
            ends.get_unchecked(word) - marks.get_unchecked(word).wrapping_shr(bit).count_ones()
        }
    };
    // SAFETY: a key's own mark is among those subtracted, so its place is below the number of
    // marks, which is at most the number of keys.
    let mut put =
        |(place, key): (u32, K)| unsafe { *sorted.get_unchecked_mut(place as usize) = key };
    let (fours, rest) = keys.as_chunks::<4>();
    fours
        .iter()
        .for_each(|four| four.map(|key| (place_of(key), key)).into_iter().for_each(&mut put));
    rest.iter().for_each(|&key| put((place_of(key), key)));
    for (key, (index, code)) in sorted.iter().zip(out.iter_mut().zip(codes)) {
        (*index, *code) = key.split();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(128))]

        #[test]
        fn all_ways_of_arranging_agree_with_a_sort(
            names in Just((0..300u32).collect::<Vec<_>>()).prop_shuffle(),
            vectors in prop::collection::vec(prop::collection::btree_set(0..300u32, 0..300), 2),
            bound in prop_oneof![Just(300), Just(1 << 17), Just(1 << 30)],
        ) {
            let mut arranger = Arranger::new(bound);
            for vector in vectors {
                let values: Vec<u32> = vector.into_iter().collect();
                let mut expected: Vec<_> = values.iter().map(|&i| (names[i as usize], i)).collect();
                expected.sort_unstable();
                let [mut indices, mut found, mut with] = [(); 3].map(|()| values.clone());
                let rename = |i: u32| names[i as usize];
                arranger.arrange(&mut indices, &mut with, rename, &mut found).unwrap();
                prop_assert!(found.into_iter().zip(with).eq(expected));
            }
        }
    }
}
