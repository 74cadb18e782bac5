//! Minor positions, renumbered by how often they have an entry. Common genes then have gaps near
//! zero, and their large counts share groups.

use std::cmp::Reverse;
use std::sync::{Arc, Mutex, OnceLock};

use super::vector::Packed;
use crate::matrix::batch::Batch;
use crate::matrix::source::{GRAIN, Source};
use crate::matrix::{Picks, plan};
use crate::runtime::{lock, zeroed};
use crate::{Job, Matrix, Order, Result};

/// Wider matrices, such as graphs of many cells, are never ranked.
const MAX_LEN: usize = 1 << 22;
/// Undoing a ranking takes most of the time of a read, so it must save this share of the bytes.
const MIN_SAVING: f64 = 0.1;
/// What a listed position takes when stored.
const BYTES_PER_POSITION: f64 = 2.0;

pub(crate) struct Ranking {
    /// The position that has each rank.
    positions: Vec<u32>,
    /// How many were ranked. The others follow in their own order, so a ranking serves any longer
    /// axis too.
    listed: usize,
    /// One past the greatest of those.
    reach: usize,
    ranks: OnceLock<Vec<u32>>,
}

impl Ranking {
    /// `None` unless the positions in `list` are distinct, and below `len`.
    pub fn new(mut list: Vec<u32>, len: usize) -> Option<Self> {
        let (listed, mut is_listed) = (list.len(), zeroed::<u8>(len).ok()?);
        for &position in &list {
            (std::mem::replace(is_listed.get_mut(position as usize)?, 1) == 0).then_some(())?;
        }
        let reach = list.iter().max().map_or(0, |&last| last as usize + 1);
        list.extend((0..len as u32).filter(|&position| is_listed[position as usize] == 0));
        Some(Self { positions: list, listed, reach, ranks: OnceLock::new() })
    }

    fn from_counts(counts: &[u32]) -> Option<Self> {
        let mut list: Vec<_> =
            (0..counts.len() as u32).filter(|&i| counts[i as usize] > 0).collect();
        list.sort_by_key(|&i| Reverse(counts[i as usize]));
        Self::new(list, counts.len())
    }

    /// What [`Ranking::new`] takes.
    pub fn list(&self) -> &[u32] {
        &self.positions[..self.listed]
    }

    /// The position that has each rank.
    pub fn positions(&self) -> &[u32] {
        &self.positions
    }

    pub(super) fn len(&self) -> usize {
        self.positions.len()
    }

    #[inline]
    pub(super) fn to_position(&self) -> impl Fn(u32) -> u32 {
        let positions = &self.positions[..];
        move |rank| positions[rank as usize]
    }

    #[inline]
    pub(super) fn to_rank(&self) -> impl Fn(u32) -> u32 {
        let ranks = &self.ranks.get_or_init(|| {
            let mut ranks = vec![0; self.len()];
            self.positions.iter().zip(0..).for_each(|(&at, rank)| ranks[at as usize] = rank);
            ranks
        })[..];
        move |position| ranks[position as usize]
    }

    pub fn ranks_of(&self, positions: &Picks) -> Picks {
        Picks::list(
            positions.positions().map(|position| position as u32).map(self.to_rank()).collect(),
        )
    }

    /// Whether the first `len` ranks are those of the first `len` positions.
    pub(super) fn serves(&self, len: usize) -> bool {
        self.reach <= len && len <= self.len()
    }

    /// What packs the rows of `matrix` best, going by a sample: no ranking, one that is stored
    /// already, or a new one.
    pub fn choose(
        matrix: &Matrix,
        stored: Option<Arc<Self>>,
        job: &Job,
    ) -> Result<Option<Arc<Self>>> {
        let source = &*matrix.with_order(Order::RowMajor).source.get(job)?;
        if source.info().minor > MAX_LEN {
            return Ok(None);
        }
        let Some(Sample { mut counts, trial, scale }) = Sample::take(source, job)? else {
            return Ok(None);
        };
        let bytes = |ranking: Option<&Self>| -> Result<f64> {
            Ok(Packed::new(&trial, 0, ranking)?.bytes().len() as f64 * scale)
        };
        let mut best = (bytes(None)? * (1.0 - MIN_SAVING), None);
        if let Some(stored) = stored
            && let cost = bytes(Some(&stored))?
            && cost < best.0
        {
            best = (cost, Some(stored));
        }
        // It is tried on vectors that it has not seen, or any wide matrix would seem to gain.
        trial.indices().iter().for_each(|&index| counts[index as usize] -= 1);
        let Some(unbiased) = Self::from_counts(&counts) else { return Ok(best.1) };
        if bytes(Some(&unbiased))? + unbiased.listed as f64 * BYTES_PER_POSITION >= best.0 {
            return Ok(best.1);
        }
        trial.indices().iter().for_each(|&index| counts[index as usize] += 1);
        Ok(Self::from_counts(&counts).map(Arc::new))
    }
}

/// Batches from all along a source.
struct Sample {
    /// The entries at each position.
    counts: Vec<u32>,
    /// The largest batch.
    trial: Batch,
    /// How many times its entries the source has, roughly.
    scale: f64,
}

impl Sample {
    fn take(source: &dyn Source, job: &Job) -> Result<Option<Self>> {
        let (info, capacity) = (source.info(), source.capacity(&[0..source.info().major])?);
        let batches = (capacity / 64 / GRAIN).clamp(16, 128) as usize;
        let stretches = plan::steps(0..info.major, info.major.div_ceil(batches).max(1));
        let spans =
            stretches.filter_map(|stretch| plan::quiet_spans(source, stretch, GRAIN).next());
        let found = Mutex::new((zeroed::<u32>(info.minor)?, None::<(Batch, [usize; 2])>));
        job.streaming().run("sampling", batches as u64, spans, |number, span| {
            let (batch, (counts, largest)) = (Batch::read(source, &span)?, &mut *lock(&found));
            batch.indices().iter().for_each(|&index| counts[index as usize] += 1);
            let is_larger = |(old, [at, _]): &(Batch, [usize; 2])| {
                (batch.entries(), number) > (old.entries(), *at)
            };
            if batch.entries() > 0 && largest.as_ref().is_none_or(is_larger) {
                *largest = Some((batch, [number, span.capacity]));
            }
            Ok(1)
        })?;
        let (counts, largest) = std::mem::take(&mut *lock(&found));
        Ok(largest.map(|(trial, [_, room])| Self {
            counts,
            trial,
            scale: capacity as f64 / room as f64,
        }))
    }
}
