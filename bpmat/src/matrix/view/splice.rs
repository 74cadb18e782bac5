//! Stacking along the minor axis: each vector is that vector of every part, end to end.

use std::sync::Arc;

use crate::Result;
use crate::matrix::SharedSource;
use crate::matrix::batch::{Batch, Slots};
use crate::matrix::source::{Info, Run, Source};
use crate::matrix::subset::Subset;
use crate::runtime::side_by_side;

/// There must be at least one part, and all must have the same `major` and `dtype`.
pub fn splice(mut parts: Vec<SharedSource>) -> SharedSource {
    /// Every part is read for every batch, which must be large enough to make that worthwhile.
    const GRAIN_PER_PART: u64 = 1 << 11;
    const MAX_GRAIN: u64 = 1 << 22;
    if parts.len() == 1 {
        return parts.remove(0);
    }
    let grain = (GRAIN_PER_PART * parts.len() as u64).min(MAX_GRAIN);
    let mut info = Info { minor: 0, seeks: false, vector_cost: 0, grain, ..parts[0].info() };
    let mut shifts = Vec::new();
    for part in parts.iter().map(|part| part.info()) {
        shifts.push(info.minor as u32);
        info.minor += part.minor;
        info.is_remote |= part.is_remote;
        info.exact &= part.exact;
        info.grain = info.grain.max(part.grain);
        info.vector_cost += part.vector_cost;
    }
    Arc::new(Splice { parts, shifts, info })
}

struct Splice {
    parts: Vec<SharedSource>,
    /// What each part's indices are raised by.
    shifts: Vec<u32>,
    info: Info,
}

impl Source for Splice {
    fn info(&self) -> Info {
        self.info
    }

    fn capacity(&self, runs: &[Run]) -> Result<u64> {
        self.parts.iter().map(|part| part.capacity(runs)).sum()
    }

    fn will_read(&self, runs: &[Run], _: Option<&Subset>) -> Result<()> {
        side_by_side(&self.parts, |part| part.will_read(runs, None)).map(drop)
    }

    fn read(&self, runs: &[Run], mut out: Slots) -> Result<usize> {
        let (vectors, size) = (out.lens.len(), out.dtype.size());
        let capacity = self.capacity(runs)? as usize;
        let mut batch = Batch::with_capacity(vectors * self.parts.len(), capacity, out.dtype)?;
        let mut cursors = Vec::with_capacity(self.parts.len());
        for part in &self.parts {
            cursors.push(batch.entries());
            batch.append(vectors, |slots| part.read(runs, slots))?;
        }

        let (lens, indices, values) = (batch.lens(), batch.indices(), batch.values::<u8>());
        let mut entries = 0;
        for vector in 0..vectors {
            let start = entries;
            for (part, (cursor, shift)) in cursors.iter_mut().zip(&self.shifts).enumerate() {
                let len = lens[part * vectors + vector] as usize;
                if len > 0 {
                    let (new_indices, new_values) = out.entries(entries, len)?;
                    let pairs = new_indices.iter_mut().zip(&indices[*cursor..]);
                    pairs.for_each(|(new, index)| *new = index + shift);
                    new_values.copy_from_slice(&values[*cursor * size..][..len * size]);
                    *cursor += len;
                    entries += len;
                }
            }
            out.lens[vector] = (entries - start) as u32;
        }
        Ok(entries)
    }
}
