//! Picking a subset's entries out of a vector, before they are put in order.

use super::Ranking;
use crate::Result;
use crate::codec::bp128::BLOCK;
use crate::matrix::sort::set_bits;
use crate::matrix::subset::{Hits, Subset};
use crate::runtime::Scratch;

pub(super) struct Sieve<'a> {
    subset: &'a Subset,
    /// The ranking, if any, and whether each rank is a member's, up to the last that is.
    ranked: Option<(&'a Ranking, Scratch<u8>)>,
}

impl<'a> Sieve<'a> {
    pub fn new(subset: &'a Subset, ranking: Option<&'a Ranking>, minor: usize) -> Result<Self> {
        let flag = |ranking: &'a Ranking| {
            let members = subset.runs_below(minor);
            let ranks =
                || members.iter().cloned().flatten().map(|at| at as u32).map(ranking.to_rank());
            let mut is_member = Scratch::new(ranks().max().map_or(0, |last| last as usize + 1))?;
            is_member.fill(0);
            ranks().for_each(|rank| is_member[rank as usize] = 1);
            Ok((ranking, is_member))
        };
        Ok(Self { subset, ranked: ranking.map(flag).transpose()? })
    }

    /// Moves the members to the front, with their places in the subset as their indices. Returns
    /// their number.
    pub fn keep(&self, indices: &mut [u32], codes: &mut [u32]) -> usize {
        keep(self, indices, codes)
    }
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+popcnt"))]
fn keep(sieve: &Sieve, indices: &mut [u32], codes: &mut [u32]) -> usize {
    let mut kept = 0;
    let Some((ranking, is_member)) = &sieve.ranked else {
        let mut hits = Hits::new();
        for start in (0..indices.len()).step_by(BLOCK) {
            sieve.subset.find(&indices[start..indices.len().min(start + BLOCK)], &mut hits);
            for (&rank, place) in hits.ranks().iter().zip(hits.places()) {
                (indices[kept], codes[kept]) = (rank, codes[start + place]);
                kept += 1;
            }
        }
        return kept;
    };

    let (is_member, position) = (&is_member[..], ranking.to_position());
    let candidates = indices.partition_point(|&rank| (rank as usize) < is_member.len());
    for start in (0..candidates).step_by(64) {
        // Without a branch, since hits can't be predicted.
        let hits = |ranks: &[u32]| {
            let flags = ranks.iter().enumerate();
            flags.fold(0, |hits, (i, &rank)| hits | u64::from(is_member[rank as usize]) << i)
        };
        let ranks = &indices[start..candidates];
        for place in
            set_bits(ranks.first_chunk::<64>().map_or_else(|| hits(ranks), |full| hits(full)))
        {
            let (rank, code) = (indices[start + place], codes[start + place]);
            (indices[kept], codes[kept]) = (sieve.subset.rank(position(rank)), code);
            kept += 1;
        }
    }
    kept
}
