//! The one thing that a layout, an importer or a view provides: "decode these major vectors".

use std::ops::Range;

use super::batch::Slots;
use super::subset::Subset;
use crate::codec::bp128::BLOCK;
use crate::{DType, Result};

/// Consecutive major vectors.
pub(super) type Run = Range<usize>;

/// Entries in a batch whose stages should all stay in a core's cache.
pub(super) const GRAIN: u64 = 1 << 17;

/// What callers must know of a source to read it well.
#[derive(Clone, Copy)]
pub(super) struct Info {
    /// The number of vectors.
    pub major: usize,
    /// The length of each.
    pub minor: usize,
    pub dtype: DType,
    /// [`Source::capacity`] is just the number of entries, so results can be decoded in place.
    pub exact: bool,
    /// [`Source::read_subset`] passes over most of what is not asked for, at no cost.
    pub seeks: bool,
    /// Reads wait for a server, unless they were [announced](Source::will_read).
    pub is_remote: bool,
    /// The entries in a batch that is worth starting.
    pub grain: u64,
    /// What a vector costs even when empty, in entries.
    pub vector_cost: u64,
}

impl Info {
    /// A source that promises nothing.
    pub fn new([major, minor]: [usize; 2], dtype: DType) -> Self {
        let (exact, seeks, is_remote) = (false, false, false);
        Self { major, minor, dtype, exact, seeks, is_remote, grain: GRAIN, vector_cost: 1 }
    }
}

/// Sparse vectors. Whatever is stored, each comes out with strictly increasing indices below
/// `minor`, or not at all: everything above relies on that, unless it asks for [any
/// order](Slots::any_order).
pub(super) trait Source: Send + Sync {
    fn info(&self) -> Info;

    /// The room that reading `runs` needs: at least their number of entries.
    fn capacity(&self, runs: &[Run]) -> Result<u64>;

    /// Decodes `runs` one after another, and returns the number of entries.
    fn read(&self, runs: &[Run], out: Slots) -> Result<usize>;

    /// Hints that `runs` will be read soon, or `subset` of them, so that the waits for a cold disk or
    /// a server can all start now.
    fn will_read(&self, _runs: &[Run], _subset: Option<&Subset>) -> Result<()> {
        Ok(())
    }

    /// The room that [`Source::read_subset`] needs. Batches are cut by it, so it follows the
    /// entries decoded rather than those kept.
    fn subset_capacity(&self, runs: &[Run], subset: &Subset) -> Result<u64> {
        let all = self.capacity(runs)?;
        let blocks = (count_vectors(runs) as u64).saturating_mul(subset.len() as u64);
        Ok(if self.info().seeks { all.min(blocks.saturating_mul(BLOCK as u64)) } else { all })
    }

    /// As `read`, but only the entries at indices in `subset`, each with its rank there as its
    /// index. `out` needs room for those alone.
    fn read_subset(&self, runs: &[Run], subset: &Subset, out: Slots) -> Result<usize> {
        subset.filter(self, runs, out)
    }
}

pub(super) fn count_vectors(runs: &[Run]) -> usize {
    runs.iter().map(Run::len).sum()
}
