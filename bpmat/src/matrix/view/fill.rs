//! A source with an entry at every position.

use std::sync::Arc;

use crate::dtype::with_dtype;
use crate::matrix::batch::{Batch, Slots};
use crate::matrix::source::{Info, Run, Source, count_vectors};
use crate::matrix::subset::Subset;
use crate::matrix::{Along, SharedSource};
use crate::{Column, Result, Value};

/// Where `inner` has no entry, it has one of `values`, which are of the same type.
pub fn fill(inner: SharedSource, along: Along, values: Arc<Column>) -> SharedSource {
    Arc::new(Fill { inner, along, values })
}

struct Fill {
    inner: SharedSource,
    along: Along,
    values: Arc<Column>,
}

impl Fill {
    fn spread<T: Value>(&self, runs: &[Run], batch: &Batch, mut out: Slots) -> Result<usize> {
        let (minor, others, mut entries) = (self.info().minor, self.values.typed::<T>(), 0);
        out.lens.fill(minor as u32);
        for (vector, (indices, values)) in runs.iter().cloned().flatten().zip(batch.iter::<T>()) {
            let (all_indices, all) = out.entries(entries, minor)?;
            let all: &mut [T] = bytemuck::cast_slice_mut(all);
            all_indices.iter_mut().zip(0..).for_each(|(index, position)| *index = position);
            match self.along {
                Along::Neither => all.fill(others[0]),
                Along::Major => all.fill(others[vector]),
                Along::Minor => all.copy_from_slice(others),
            }
            indices.iter().zip(values).for_each(|(&index, &value)| all[index as usize] = value);
            entries += minor;
        }
        Ok(entries)
    }
}

impl Source for Fill {
    fn info(&self) -> Info {
        Info { exact: true, seeks: false, ..self.inner.info() }
    }

    fn capacity(&self, runs: &[Run]) -> Result<u64> {
        Ok((count_vectors(runs) as u64).saturating_mul(self.info().minor as u64))
    }

    fn will_read(&self, runs: &[Run], _: Option<&Subset>) -> Result<()> {
        self.inner.will_read(runs, None)
    }

    fn read(&self, runs: &[Run], out: Slots) -> Result<usize> {
        let (vectors, capacity) = (out.lens.len(), self.inner.capacity(runs)? as usize);
        let mut batch = Batch::with_capacity(vectors, capacity, out.dtype)?;
        batch.append(vectors, |slots| self.inner.read(runs, Slots { any_order: true, ..slots }))?;
        with_dtype!(out.dtype, T => self.spread::<T>(runs, &batch, out))
    }
}
