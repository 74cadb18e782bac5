//! A sorted set of minor positions, and finding them among a vector's indices.

use multiversion::multiversion;

use super::batch::{Batch, Slots};
use super::compact::RankedSubsets;
use super::plan;
use super::selection::Picks;
use super::source::{Run, Source};
use crate::codec::bp128::BLOCK;
use crate::dtype::with_dtype;
use crate::{Result, Value};

pub(super) struct Subset {
    /// Strictly increasing.
    members: Picks,
    /// For each 32 positions up to the last member, and one more. Empty if it would not pay.
    table: Vec<Word>,
    pub ranked: RankedSubsets,
}

#[derive(Clone, Copy, Default)]
struct Word {
    bits: u32,
    members_before: u32,
}

impl Word {
    #[inline(always)]
    fn rank(self, position: u32) -> u32 {
        self.members_before + (self.bits & ((1 << (position % 32)) - 1)).count_ones()
    }
}

/// The members found among some indices.
pub(super) struct Hits {
    len: usize,
    ranks: [u32; BLOCK],
    places: [u8; BLOCK],
}

impl Hits {
    pub fn new() -> Self {
        Self { len: 0, ranks: [0; BLOCK], places: [0; BLOCK] }
    }

    /// Where each stands in the subset.
    pub fn ranks(&self) -> &[u32] {
        &self.ranks[..self.len]
    }

    /// Where each stands among the indices.
    pub fn places(&self) -> impl ExactSizeIterator<Item = usize> {
        self.places[..self.len].iter().map(|&place| usize::from(place))
    }

    /// Without a branch, since hits can't be predicted.
    #[inline(always)]
    fn push_if(&mut self, len: &mut usize, is_hit: bool, rank: usize, place: usize) {
        if *len < BLOCK {
            (self.ranks[*len], self.places[*len]) = (rank as u32, place as u8);
        }
        *len += usize::from(is_hit);
    }
}

impl Subset {
    pub fn new(members: Picks) -> Self {
        let mut table = Vec::new();
        if let Picks::List(list) = &members
            && let words = list.last().map_or(0, |&last| last as usize / 32) + 2
            && words <= (16 * list.len()).max(1 << 12)
        {
            table.resize(words, Word::default());
            list.iter().for_each(|&member| table[member as usize / 32].bits |= 1 << (member % 32));
            for i in 1..words {
                table[i].members_before =
                    table[i - 1].members_before + table[i - 1].bits.count_ones();
            }
        }
        Self { members, table, ranked: RankedSubsets::default() }
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    #[inline]
    pub fn member(&self, rank: usize) -> usize {
        match &self.members {
            Picks::Range(range) => range.start + rank,
            Picks::List(list) => list[rank] as usize,
        }
    }

    /// The first member at or after `position`.
    #[inline]
    pub fn next(&self, position: u32) -> Option<u32> {
        let (rank, _) = self.locate(position);
        match &self.members {
            Picks::Range(range) => (rank < range.len()).then(|| (range.start + rank) as u32),
            Picks::List(list) => list.get(rank).copied(),
        }
    }

    /// The number of members below `position`, and whether it is one.
    #[inline(always)]
    fn locate(&self, position: u32) -> (usize, bool) {
        let at = position as usize;
        match &self.members {
            Picks::Range(range) => {
                (at.clamp(range.start, range.end) - range.start, range.contains(&at))
            }
            Picks::List(list) if self.table.is_empty() => {
                let rank = list.partition_point(|&member| member < position);
                (rank, list.get(rank) == Some(&position))
            }
            Picks::List(_) => {
                let word = self.table[(at / 32).min(self.table.len() - 1)];
                (word.rank(position) as usize, word.bits >> (at % 32) & 1 == 1)
            }
        }
    }

    /// Finds the members among at most [`BLOCK`] canonical indices.
    #[inline]
    pub fn find(&self, indices: &[u32], hits: &mut Hits) {
        hits.len = find(self, indices, hits);
    }

    /// The members below `bound`.
    pub fn runs_below(&self, bound: usize) -> Vec<Run> {
        self.members.runs(0..self.locate(bound as u32).0).collect()
    }

    /// [`Source::read_subset`] for a source that can only decode whole vectors.
    pub fn filter<S: Source + ?Sized>(
        &self,
        source: &S,
        runs: &[Run],
        mut out: Slots,
    ) -> Result<usize> {
        let (mut vectors, mut entries) = (0, 0);
        for span in
            runs.iter().flat_map(|run| plan::quiet_spans(source, run.clone(), source.info().grain))
        {
            let batch = Batch::read(source, &span?)?;
            let out = out.part(vectors..vectors + batch.lens().len(), entries);
            entries += with_dtype!(batch.dtype(), T => self.filter_batch::<T>(&batch, out))?;
            vectors += batch.lens().len();
        }
        Ok(entries)
    }

    fn filter_batch<T: Value>(&self, batch: &Batch, mut out: Slots) -> Result<usize> {
        let (mut hits, mut entries) = (Hits::new(), 0);
        for (vector, (indices, values)) in batch.iter::<T>().enumerate() {
            let start = entries;
            for (indices, values) in indices.chunks(BLOCK).zip(values.chunks(BLOCK)) {
                self.find(indices, &mut hits);
                let (ranks, kept) = out.entries(entries, hits.len)?;
                ranks.copy_from_slice(hits.ranks());
                let kept = bytemuck::cast_slice_mut::<u8, T>(kept).iter_mut();
                kept.zip(hits.places()).for_each(|(kept, place)| *kept = values[place]);
                entries += hits.len;
            }
            out.lens[vector] = (entries - start) as u32;
        }
        Ok(entries)
    }
}

#[multiversion(targets("x86_64+avx2+bmi1+bmi2+popcnt"))]
fn find(subset: &Subset, indices: &[u32], hits: &mut Hits) -> usize {
    let (Some(&first), Some(&last)) = (indices.first(), indices.last()) else { return 0 };
    let below = |bound: u32| indices.iter().map(|&index| u32::from(index < bound)).sum::<u32>();
    let candidates = subset.locate(first).0..subset.locate(last + 1).0;
    let mut len = 0;
    match &subset.members {
        _ if candidates.is_empty() => {}
        Picks::Range(range) => {
            let places = below(range.start as u32) as usize..below(range.end as u32) as usize;
            len = places.len();
            for (rank, &index) in hits.ranks.iter_mut().zip(&indices[places.clone()]) {
                *rank = index - range.start as u32;
            }
            hits.places.iter_mut().zip(places).for_each(|(to, place)| *to = place as u8);
        }
        Picks::List(list) if candidates.len() * 16 <= indices.len() => {
            for rank in candidates {
                let place = below(list[rank]) as usize;
                hits.push_if(&mut len, indices[place] == list[rank], rank, place);
            }
        }
        Picks::List(_) if !subset.table.is_empty() => {
            // Most indices are not members, so only those that are get ranked.
            let (table, end) = (&subset.table[..], subset.table.len() - 1);
            let word = |index: u32| table[(index as usize / 32).min(end)];
            for (place, &index) in indices.iter().enumerate() {
                hits.places[len % BLOCK] = place as u8;
                len += (word(index).bits >> (index % 32) & 1) as usize;
            }
            for (rank, &place) in hits.ranks.iter_mut().zip(&hits.places[..len]) {
                let index = indices[usize::from(place)];
                *rank = word(index).rank(index);
            }
        }
        Picks::List(_) => {
            for (place, &index) in indices.iter().enumerate() {
                let (rank, is_member) = subset.locate(index);
                hits.push_if(&mut len, is_member, rank, place);
            }
        }
    }
    len
}

#[cfg(test)]
mod tests {
    use proptest::collection::btree_set;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(512))]

        #[test]
        fn every_way_of_finding_agrees_with_a_search(
            members in prop_oneof![
                btree_set(0..600u32, 0..8),
                btree_set(0..600u32, 0..400),
                (0..600u32, 0..600u32).prop_map(|(a, b)| (a..b).collect()),
            ],
            indices in btree_set(0..600u32, 0..=BLOCK),
            offset in prop_oneof![Just(0), Just(u32::MAX - 600)],
        ) {
            let shift = |set: std::collections::BTreeSet<u32>| -> Vec<u32> {
                set.into_iter().map(|position| position + offset).collect()
            };
            let (members, indices) = (shift(members), shift(indices));
            let expected = indices.iter().enumerate().filter_map(|(place, index)| {
                Some((members.binary_search(index).ok()? as u32, place))
            });
            let (subset, mut hits) = (Subset::new(Picks::list(members.clone())), Hits::new());
            subset.find(&indices, &mut hits);
            prop_assert!(hits.ranks().iter().copied().zip(hits.places()).eq(expected));
            for index in indices {
                prop_assert_eq!(subset.next(index), members.iter().copied().find(|&m| m >= index));
            }
        }
    }
}
