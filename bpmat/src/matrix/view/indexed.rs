//! A source with a second copy of itself, cut into slabs that are each stored the other way round.
//! A few minor positions are read from those, whenever that is less work.

use std::sync::{Arc, OnceLock};

use crate::Result;
use crate::matrix::SharedSource;
use crate::matrix::batch::{Batch, Slots};
use crate::matrix::selection::Picks;
use crate::matrix::source::{Info, Run, Source, count_vectors};
use crate::matrix::subset::Subset;
use crate::runtime::cached;

/// Each slab has a vector for each minor position of `inner`, and together they cover its vectors.
/// They are opened when they are first needed.
pub fn indexed(
    inner: SharedSource,
    open_slabs: impl Fn() -> Result<Vec<SharedSource>> + Send + Sync + 'static,
) -> SharedSource {
    Arc::new(Indexed { inner, open_slabs: Box::new(open_slabs), slabs: OnceLock::new() })
}

struct Indexed {
    inner: SharedSource,
    open_slabs: Box<dyn Fn() -> Result<Vec<SharedSource>> + Send + Sync>,
    slabs: OnceLock<SharedSource>,
}

impl Indexed {
    /// Vectors in no order share no slab with their neighbours, so they are read directly.
    fn best_for(&self, runs: &[Run]) -> Result<&SharedSource> {
        if !runs.is_sorted_by_key(|run| run.start) {
            return Ok(&self.inner);
        }
        cached(&self.slabs, || {
            let (mut parts, mut start) = (Vec::new(), 0);
            for transposed in (self.open_slabs)()? {
                let end = start + transposed.info().minor;
                let direct =
                    super::select_major::select(self.inner.clone(), Picks::Range(start..end));
                parts.push(Arc::new(Slab { direct, transposed }) as SharedSource);
                start = end;
            }
            Ok(if parts.is_empty() { self.inner.clone() } else { super::chain(parts) })
        })
    }
}

impl Source for Indexed {
    fn info(&self) -> Info {
        self.inner.info()
    }

    fn capacity(&self, runs: &[Run]) -> Result<u64> {
        self.inner.capacity(runs)
    }

    fn will_read(&self, runs: &[Run], subset: Option<&Subset>) -> Result<()> {
        subset.map_or(Ok(&self.inner), |_| self.best_for(runs))?.will_read(runs, subset)
    }

    fn read(&self, runs: &[Run], out: Slots) -> Result<usize> {
        self.inner.read(runs, out)
    }

    fn subset_capacity(&self, runs: &[Run], subset: &Subset) -> Result<u64> {
        self.best_for(runs)?.subset_capacity(runs, subset)
    }

    fn read_subset(&self, runs: &[Run], subset: &Subset, out: Slots) -> Result<usize> {
        self.best_for(runs)?.read_subset(runs, subset, out)
    }
}

struct Slab {
    direct: SharedSource,
    transposed: SharedSource,
}

impl Slab {
    /// Whether the copy is the quicker way to `subset` of vectors that have so many `entries`.
    fn pays(&self, entries: u64, subset: &Subset) -> bool {
        /// Finding a vector is as much work as scanning this many entries.
        const JUMP: u64 = 256;
        // The genes that people ask for are found in about one cell of four, and an entry of
        // theirs costs as much to put in its place as four do to scan.
        let vectors = self.transposed.info().minor as u64;
        vectors + subset.len() as u64 * (JUMP + vectors) < entries
    }
}

impl Source for Slab {
    fn info(&self) -> Info {
        self.direct.info()
    }

    fn capacity(&self, runs: &[Run]) -> Result<u64> {
        self.direct.capacity(runs)
    }

    fn will_read(&self, runs: &[Run], subset: Option<&Subset>) -> Result<()> {
        match subset {
            Some(subset) if self.pays(self.capacity(runs)?, subset) => {
                self.transposed.will_read(&subset.runs_below(self.transposed.info().major), None)
            }
            _ => self.direct.will_read(runs, subset),
        }
    }

    fn read(&self, runs: &[Run], out: Slots) -> Result<usize> {
        self.direct.read(runs, out)
    }

    fn subset_capacity(&self, runs: &[Run], subset: &Subset) -> Result<u64> {
        let entries = self.capacity(runs)?;
        let most = count_vectors(runs) as u64 * subset.len() as u64;
        Ok(if self.pays(entries, subset) { entries.min(most) } else { entries })
    }

    fn read_subset(&self, runs: &[Run], subset: &Subset, mut out: Slots) -> Result<usize> {
        if !self.pays(self.capacity(runs)?, subset) {
            return self.direct.read_subset(runs, subset, out);
        }
        let Info { major, minor: vectors, .. } = self.transposed.info();
        let members = subset.runs_below(major);
        let capacity = self.transposed.capacity(&members)? as usize;
        let mut columns = Batch::with_capacity(count_vectors(&members), capacity, out.dtype)?;
        columns.append(count_vectors(&members), |slots| self.transposed.read(&members, slots))?;
        let rows = columns.transposed(vectors)?;

        let mut starts = vec![0; vectors + 1];
        rows.lens()
            .iter()
            .enumerate()
            .for_each(|(i, &len)| starts[i + 1] = starts[i] + len as usize);
        let size = out.dtype.size();
        out.part(0..count_vectors(runs), 0).fill_by_run(runs, |run, mut out| {
            let (start, end) = (starts[run.start], starts[run.end]);
            out.lens.copy_from_slice(&rows.lens()[run.clone()]);
            let (indices, values) = out.entries(0, end - start)?;
            indices.copy_from_slice(&rows.indices()[start..end]);
            values.copy_from_slice(&rows.values::<u8>()[start * size..end * size]);
            Ok(end - start)
        })
    }
}
