//! A source's positions among more, the rest of them empty.

use std::sync::Arc;

use crate::dtype::with_dtype;
use crate::matrix::SharedSource;
use crate::matrix::arrange::Arranger;
use crate::matrix::batch::{Batch, Slots};
use crate::matrix::selection::Placement;
use crate::matrix::sort::is_canonical;
use crate::matrix::source::{Info, Run, Source};
use crate::matrix::subset::Subset;
use crate::{DType, Result, Value};

/// Vectors with no entries.
pub fn blank(dims: [usize; 2], dtype: DType) -> SharedSource {
    Arc::new(Blank(Info { exact: true, seeks: true, ..Info::new(dims, dtype) }))
}

pub fn spread_major(inner: SharedSource, placement: &Placement) -> SharedSource {
    let Info { minor, dtype, .. } = inner.info();
    let blank = |len| blank([len, minor], dtype);
    match placement.margins() {
        Some([before, after]) => super::chain(vec![blank(before), inner, blank(after)]),
        None => {
            super::select_major::select(super::chain(vec![inner, blank(1)]), placement.origins())
        }
    }
}

pub fn spread_minor(inner: SharedSource, placement: &Placement) -> SharedSource {
    let is_sorted = placement.list().is_none_or(|list| is_canonical(list, usize::MAX));
    Arc::new(Spread { inner, placement: placement.clone(), is_sorted })
}

struct Blank(Info);

impl Source for Blank {
    fn info(&self) -> Info {
        self.0
    }

    fn capacity(&self, _: &[Run]) -> Result<u64> {
        Ok(0)
    }

    fn read(&self, _: &[Run], out: Slots) -> Result<usize> {
        out.lens.fill(0);
        Ok(0)
    }
}

struct Spread {
    inner: SharedSource,
    placement: Placement,
    /// Positions keep their order.
    is_sorted: bool,
}

impl Spread {
    fn rearrange<T: Value>(&self, batch: &Batch, targets: &[u32], mut out: Slots) -> Result<usize> {
        let (mut arranger, mut start) = (Arranger::new(self.placement.len), 0);
        out.lens.copy_from_slice(batch.lens());
        let (mut copy, mut places) = (Vec::new(), Vec::new());
        for (indices, values) in batch.iter::<T>() {
            indices.clone_into(&mut copy);
            places.clear();
            places.extend(0..indices.len() as u32);
            let (to, with) = out.entries(start, indices.len())?;
            arranger.arrange(&mut copy, &mut places, |index| targets[index as usize], to)?;
            let with = bytemuck::cast_slice_mut(with).iter_mut();
            with.zip(&places).for_each(|(value, &place)| *value = values[place as usize]);
            start += indices.len();
        }
        Ok(start)
    }
}

impl Source for Spread {
    fn info(&self) -> Info {
        Info { minor: self.placement.len, seeks: false, ..self.inner.info() }
    }

    fn capacity(&self, runs: &[Run]) -> Result<u64> {
        self.inner.capacity(runs)
    }

    fn will_read(&self, runs: &[Run], subset: Option<&Subset>) -> Result<()> {
        self.inner
            .will_read(runs, subset.filter(|_| matches!(self.placement.margins(), Some([0, _]))))
    }

    fn read(&self, runs: &[Run], mut out: Slots) -> Result<usize> {
        let vectors = out.lens.len();
        if let Some(targets) = self.placement.list().filter(|_| !self.is_sorted) {
            let mut batch =
                Batch::with_capacity(vectors, self.capacity(runs)? as usize, out.dtype)?;
            batch.append(vectors, |slots| self.inner.read(runs, slots))?;
            return with_dtype!(out.dtype, T => self.rearrange::<T>(&batch, targets, out));
        }
        let entries = self.inner.read(runs, out.part(0..vectors, 0))?;
        let indices = out.indices[..entries].iter_mut();
        match (self.placement.list(), self.placement.margins()) {
            (Some(targets), _) => indices.for_each(|index| *index = targets[*index as usize]),
            (_, Some([before, _])) if before > 0 => {
                indices.for_each(|index| *index += before as u32)
            }
            _ => {}
        }
        Ok(entries)
    }

    fn read_subset(&self, runs: &[Run], subset: &Subset, out: Slots) -> Result<usize> {
        match self.placement.margins() {
            // A subset may name positions that a source lacks.
            Some([0, _]) => self.inner.read_subset(runs, subset, out),
            _ => subset.filter(self, runs, out),
        }
    }
}
