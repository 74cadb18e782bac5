//! A random order that takes no memory: any place in it is computed on its own.
//!
//! It is a Feistel network over the fewest bits that hold the positions, applied again to any
//! result that falls past their end. Saved states rely on the order, so it must never change.

/// Small networks have few orders unless they have many rounds.
const ROUNDS: u64 = 12;
const MIN_BITS: u32 = 8;

/// The finaliser of SplitMix64.
fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// Random bits for each pair of numbers.
pub(super) fn random(key: u64, counter: u64) -> u64 {
    mix(mix(key).wrapping_add(counter.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15)))
}

/// A [`Shuffle`] of blocks of neighbours. They start at a random position, and go round the end.
#[derive(Clone)]
pub(super) struct BlockShuffle {
    len: usize,
    size: usize,
    start: usize,
    /// Of the full blocks. The rest comes last.
    blocks: Shuffle,
}

impl BlockShuffle {
    pub fn new(len: usize, size: usize, key: u64) -> Self {
        let start = if size == 1 { 0 } else { random(key, ROUNDS) as usize % len.max(1) };
        Self { len, size, start, blocks: Shuffle::new(len / size, key) }
    }

    pub fn get(&self, place: usize) -> usize {
        let (block, within) = (place / self.size, place % self.size);
        let block = if block < self.len / self.size { self.blocks.get(block) } else { block };
        (self.start + block * self.size + within) % self.len
    }
}

#[derive(Clone)]
struct Shuffle {
    len: u64,
    /// The bits in each half.
    widths: [u32; 2],
    keys: [u64; ROUNDS as usize],
}

impl Shuffle {
    pub fn new(len: usize, key: u64) -> Self {
        let bits = len.next_power_of_two().ilog2().max(MIN_BITS);
        let keys = std::array::from_fn(|round| random(key, round as u64));
        Self { len: len as u64, widths: [bits / 2, bits.div_ceil(2)], keys }
    }

    /// What comes at `place`, which must be below the length.
    pub fn get(&self, place: usize) -> usize {
        let masks = self.widths.map(|width| (1 << width) - 1);
        let mut value = place as u64;
        loop {
            let (mut low, mut high) = (value & masks[0], value >> self.widths[0]);
            for [first, second] in self.keys.as_chunks().0 {
                low ^= mix(high ^ first) & masks[0];
                high ^= mix(low ^ second) & masks[1];
            }
            value = high << self.widths[0] | low;
            if value < self.len {
                return value as usize;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    fn order(len: usize, key: u64) -> Vec<usize> {
        let shuffle = Shuffle::new(len, key);
        (0..len).map(|place| shuffle.get(place)).collect()
    }

    /// How far counts that should be equal are from it, in standard deviations of chi-squared.
    fn surprise(counts: &[u32]) -> f64 {
        let (mean, freedom) = (
            f64::from(counts.iter().sum::<u32>()) / counts.len() as f64,
            counts.len() as f64 - 1.0,
        );
        let chi: f64 = counts.iter().map(|&count| (f64::from(count) - mean).powi(2) / mean).sum();
        (chi - freedom).abs() / (2.0 * freedom).sqrt()
    }

    #[test]
    fn every_position_comes_once() {
        for len in [0, 1, 2, 255, 256, 257, 1000, 70_001] {
            let mut found = order(len, len as u64);
            found.sort_unstable();
            assert!(found.into_iter().eq(0..len));
        }
    }

    #[test]
    fn all_orders_of_a_few_are_equally_likely() {
        let mut counts = HashMap::<_, u32>::new();
        (0..12_000).for_each(|key| *counts.entry(order(5, key)).or_default() += 1);
        assert_eq!(counts.len(), 120);
        assert!(surprise(&counts.into_values().collect::<Vec<_>>()) < 4.0);
    }

    #[test]
    fn a_position_says_nothing_of_the_next_even_among_billions() {
        for len in [100_000, 4_000_000_000] {
            let (shuffle, mut counts) = (Shuffle::new(len, 7), [0; 32 * 32]);
            let bin = |place| shuffle.get(place) * 32 / len;
            (0..40_000).for_each(|pair| counts[32 * bin(2 * pair) + bin(2 * pair + 1)] += 1);
            assert!(surprise(&counts) < 4.0);
        }
    }
}
