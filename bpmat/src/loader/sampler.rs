//! Which cells are in which batch.
//!
//! An epoch is one sequence of cells, which the ranks take in turns, as cards are dealt. If it
//! is made of blocks, each takes a stretch of it instead, so that no two fetch the same block.

use std::ops::Range;
use std::sync::Arc;

use super::Options;
use super::shuffle::{BlockShuffle, random};
use super::weights::CellWeights;
use crate::{Error, Result};

/// Keeps the order of a split apart from that of any epoch with the same seed.
const SPLIT: u64 = u64::MAX;

#[derive(Clone)]
pub(super) struct Sampler {
    /// How many cells it draws from.
    cells: usize,
    /// The splits that chose those, the first first: each an order, and where in it they start.
    splits: Vec<(BlockShuffle, usize)>,
    /// The weight of every cell of the data, and the running sums over those that it draws from.
    weights: Option<(CellWeights, Arc<[f64]>)>,
    batch_size: usize,
    block_size: usize,
    shuffle: bool,
    seed: u64,
    drop_last: bool,
    rank: usize,
    world_size: usize,
}

impl Sampler {
    pub fn new(cells: usize, weights: Option<CellWeights>, options: &Options) -> Result<Self> {
        let Options { batch_size, block_size, shuffle, seed, drop_last, .. } = *options;
        if batch_size == 0 || block_size == 0 {
            return Err(Error::Invalid("batch_size and block_size must be at least 1".into()));
        }
        if weights.is_some() && block_size > 1 {
            return Err(Error::Invalid("weights draw cells one by one, and not in blocks".into()));
        }
        if weights.is_some() && !shuffle {
            return Err(Error::Invalid(
                "weights draw cells at random, so they need shuffle".into(),
            ));
        }
        let splits = Vec::new();
        Self {
            cells,
            splits,
            weights: None,
            batch_size,
            block_size,
            shuffle,
            seed,
            drop_last,
            rank: 0,
            world_size: 1,
        }
        .weighing(weights)
    }

    fn weighing(self, weights: Option<CellWeights>) -> Result<Self> {
        let Some(weights) = weights else { return Ok(Self { weights: None, ..self }) };
        let sums = weights.sums((0..self.cells).map(|member| self.cell(member)));
        let total = sums.last().copied().unwrap_or(1.0);
        match total.is_normal() {
            true => Ok(Self { weights: Some((weights, sums)), ..self }),
            false => Err(Error::Invalid(format!("the weights add up to {total}"))),
        }
    }

    pub fn shard(&self, rank: usize, world_size: usize) -> Result<Self> {
        if rank >= world_size {
            return Err(Error::Invalid(format!(
                "there is no rank {rank} in a world of {world_size}"
            )));
        }
        let shard = Self { rank, world_size, ..self.clone() };
        // The rank with the fewest cells needs one for each batch.
        match self.cells / world_size >= shard.batches() {
            true => Ok(shard),
            false => Err(Error::Invalid(format!(
                "{} cells can't give {world_size} ranks the same number of batches of {}; \
                 use larger batches or, except for validation, drop_last",
                self.cells, self.batch_size
            ))),
        }
    }

    pub fn split(&self, fraction: f64, seed: u64) -> Result<[Self; 2]> {
        let held_out = (fraction * self.cells as f64).round() as usize;
        if held_out == 0 || held_out >= self.cells {
            return Err(Error::Invalid(format!(
                "a fraction of {fraction} leaves one side none of {} cells",
                self.cells
            )));
        }
        let order = BlockShuffle::new(
            self.cells,
            self.block_size,
            random(seed, SPLIT - self.splits.len() as u64),
        );
        let side = |members: Range<usize>| {
            let splits = [&self.splits[..], &[(order.clone(), members.start)]].concat();
            Self { cells: members.len(), splits, weights: None, ..self.clone() }
        };
        let train = side(held_out..self.cells)
            .weighing(self.weights.clone().map(|(weights, _)| weights))?;
        let validation = Self { shuffle: false, drop_last: false, ..side(0..held_out) };
        Ok([
            train.shard(self.rank, self.world_size)?,
            validation.shard(self.rank, self.world_size)?,
        ])
    }

    pub fn batches(&self) -> usize {
        match self.drop_last {
            true => self.cells / self.world_size / self.batch_size,
            false => self.cells.div_ceil(self.world_size).div_ceil(self.batch_size),
        }
    }

    /// The positions in the data of a batch's cells. There are none past the last batch.
    pub fn batch(&self, epoch: u64, number: usize) -> Vec<u32> {
        let (batches, own) =
            (self.batches(), self.cells.saturating_sub(self.rank).div_ceil(self.world_size));
        // A rank that is one cell short of a last batch takes that cell from the batch before.
        let start =
            |number: usize| number.saturating_mul(self.batch_size).min(own - (batches - number));
        let turns = if number < batches { start(number)..start(number + 1) } else { 0..0 };

        let key = random(self.seed, epoch);
        let order = BlockShuffle::new(self.cells, self.block_size, key);
        let member = |place: usize| match &self.weights {
            Some((_, sums)) => {
                let (share, total) = (
                    (random(key, place as u64) >> 11) as f64 / (1u64 << 53) as f64,
                    sums[sums.len() - 1],
                );
                sums.partition_point(|&sum| sum <= share * total && sum < total)
            }
            None if self.shuffle => order.get(place),
            None => place,
        };
        let (each, spare) = (self.cells / self.world_size, self.cells % self.world_size);
        let place = |turn| match self.block_size {
            1 => turn * self.world_size + self.rank,
            _ => self.rank * each + self.rank.min(spare) + turn,
        };
        turns.map(|turn| self.cell(member(place(turn))) as u32).collect()
    }

    /// The position in the data of one of the cells that it draws from.
    fn cell(&self, member: usize) -> usize {
        self.splits.iter().rfold(member, |member, (order, start)| order.get(start + member))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(512))]

        #[test]
        fn ranks_have_as_many_batches_and_share_the_cells(
            (cells, batch_size, world_size) in (0..100usize, 1..12usize, 1..6usize),
            (shuffle, drop_last) in any::<(bool, bool)>(),
            block_size in prop_oneof![Just(1), 2..20usize],
        ) {
            let options = Options { batch_size, block_size, shuffle, drop_last, ..Options::default() };
            let (whole, mut seen) = (Sampler::new(cells, None, &options).unwrap(), Vec::new());
            let Ok(first) = whole.shard(0, world_size) else {
                prop_assert!(!drop_last && cells % world_size != 0 && (batch_size == 1 || cells < world_size));
                return Ok(());
            };
            for shard in (0..world_size).map(|rank| whole.shard(rank, world_size).unwrap()) {
                prop_assert_eq!(shard.batches(), first.batches());
                for number in 0..shard.batches() {
                    let batch = shard.batch(3, number);
                    let least = if drop_last || number + 2 < shard.batches() { batch_size } else { 1 };
                    prop_assert!((least..=batch_size).contains(&batch.len()));
                    seen.extend(batch);
                }
            }
            let expected = cells - if drop_last { cells % (batch_size * world_size) } else { 0 };
            prop_assert_eq!(seen.len(), expected);
            seen.sort_unstable();
            prop_assert!(seen.is_sorted_by(|a, b| a < b) && seen.iter().all(|&cell| (cell as usize) < cells));
        }
    }
}
