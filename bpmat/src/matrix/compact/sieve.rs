//! Picking a subset's entries out of a vector, before they are put in order.

use std::sync::Arc;

use arc_swap::ArcSwap;

use super::Ranking;
use crate::codec::bp128::BLOCK;
use crate::matrix::sort::set_bits;
use crate::matrix::subset::{Hits, Subset};

/// A subset in the order of each ranking that it has met. Scattered vectors of many fragments are
/// each a read of their own, which must not make that anew.
#[derive(Default)]
pub(in crate::matrix) struct RankedSubsets(ArcSwap<Vec<Arc<Ranked>>>);

struct Ranked {
    ranking: Arc<Ranking>,
    /// For each rank up to the last member's: whether it is one, and its place in the subset.
    is_member: Vec<u8>,
    places: Vec<u32>,
}

impl RankedSubsets {
    fn get(&self, subset: &Subset, ranking: &Arc<Ranking>) -> Arc<Ranked> {
        if let Some(known) = self.0.load().iter().find(|known| Arc::ptr_eq(&known.ranking, ranking))
        {
            return known.clone();
        }
        let members = subset.runs_below(ranking.len()).into_iter().flatten();
        let ranks: Vec<_> =
            members.map(|position| position as u32).map(ranking.to_rank()).collect();
        let len = ranks.iter().max().map_or(0, |&last| last as usize + 1);
        let (mut is_member, mut places) = (vec![0; len], vec![0; len]);
        for (rank, place) in ranks.into_iter().zip(0..) {
            (is_member[rank as usize], places[rank as usize]) = (1, place);
        }
        let new = Arc::new(Ranked { ranking: ranking.clone(), is_member, places });
        self.0.rcu(|known| [&known[..], std::slice::from_ref(&new)].concat());
        new
    }
}

pub(super) struct Sieve<'a> {
    subset: &'a Subset,
    ranked: Option<Arc<Ranked>>,
    hits: Hits,
}

impl<'a> Sieve<'a> {
    pub fn new(subset: &'a Subset, ranking: Option<&Arc<Ranking>>) -> Self {
        let ranked = ranking.map(|ranking| subset.ranked.get(subset, ranking));
        Self { subset, ranked, hits: Hits::new() }
    }

    /// Moves the members to the front, with their places in the subset as their indices. Returns
    /// their number.
    pub fn keep(&mut self, indices: &mut [u32], codes: &mut [u32]) -> usize {
        if let Some(ranked) = &self.ranked {
            return keep_ranked(&ranked.is_member, &ranked.places, indices, codes);
        }
        let (hits, mut kept) = (&mut self.hits, 0);
        for start in (0..indices.len()).step_by(BLOCK) {
            self.subset.find(&indices[start..indices.len().min(start + BLOCK)], hits);
            for (&rank, place) in hits.ranks().iter().zip(hits.places()) {
                (indices[kept], codes[kept]) = (rank, codes[start + place]);
                kept += 1;
            }
        }
        kept
    }
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+popcnt"))]
fn keep_ranked(is_member: &[u8], places: &[u32], ranks: &mut [u32], codes: &mut [u32]) -> usize {
    let (candidates, mut kept) =
        (ranks.partition_point(|&rank| (rank as usize) < is_member.len()), 0);
    // Without a branch, since hits can't be predicted. Eight at a time, their chains overlap.
    let hits_among = |ranks: &[u32]| {
        ranks.iter().rfold(0, |hits, &rank| 2 * hits + u64::from(is_member[rank as usize]))
    };
    for start in (0..candidates).step_by(64) {
        let (eights, rest) = ranks[start..candidates.min(start + 64)].as_chunks::<8>();
        let hits =
            eights.iter().rfold(hits_among(rest), |hits, eight| hits << 8 | hits_among(eight));
        for at in set_bits(hits).map(|bit| start + bit) {
            (ranks[kept], codes[kept]) = (places[ranks[at] as usize], codes[at]);
            kept += 1;
        }
    }
    kept
}
