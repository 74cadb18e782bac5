//! Statistics of each gene in each group of cells. A gene that a cell's sample never measured is
//! missing there, and not zero.

use indexmap::IndexSet;
use ndarray::Array2;

use super::coverage::Coverage;
use super::tally::{Tally, floats, with_float};
use super::{LazyMatrix, Statistic};
use crate::dataset::Series;

use crate::{Axis, Error, Job, Result, Value};

/// The group of each cell.
#[derive(Clone, Debug)]
pub struct Groups {
    /// Places in `names`. A cell with any other code, such as -1, is in no group.
    pub codes: Vec<i32>,
    /// What each group is called.
    pub names: Vec<String>,
}

impl Groups {
    /// The values of a column of `obs`, in the order that they appear. A missing one is no group.
    pub fn of(column: &Series) -> Result<Self> {
        let (mut codes, mut names) = (Vec::new(), IndexSet::<String>::new());
        column.names().for_each(|name| {
            let code = |known: Option<usize>| known.unwrap_or_else(|| names.len());
            let code = (!name.is_empty()).then(|| code(names.get_index_of(name)));
            names.extend((code == Some(names.len())).then(|| name.into()));
            codes.push(code.map_or(-1, |code| code as i32));
            Ok(())
        })?;
        Ok(Self { codes, names: names.into_iter().collect() })
    }

    pub(super) fn one(cells: usize) -> Self {
        Self { codes: vec![0; cells], names: vec![String::new()] }
    }

    /// The group of a cell, if it has one.
    pub fn get(&self, cell: usize) -> Option<usize> {
        Some(self.codes[cell] as usize).filter(|&group| group < self.names.len())
    }

    pub(super) fn sizes(&self) -> Vec<u64> {
        let mut sizes = vec![0; self.names.len()];
        (0..self.codes.len()).filter_map(|cell| self.get(cell)).for_each(|group| sizes[group] += 1);
        sizes
    }
}

/// For each group in turn, something of each gene.
pub(super) struct Grouped {
    pub tally: Tally,
    /// The cells that measured it.
    pub cells: Vec<u64>,
}

impl Grouped {
    /// NaN where no cell measured the gene.
    pub fn get(&self, what: Statistic, i: usize) -> f64 {
        if self.cells[i] == 0 { f64::NAN } else { what.of(&self.tally, i, self.cells[i] as f64) }
    }
}

impl LazyMatrix {
    /// A statistic of each gene in each group of cells, which are rows: groups by genes. It is of
    /// the cells whose sample measured the gene, and NaN if there are none.
    pub fn pseudobulk(&self, groups: &Groups, what: Statistic, job: &Job) -> Result<Array2<f64>> {
        let (grouped, genes) = (self.by_group(groups, &[what], None, job)?, self.shape()[1]);
        let value = |(group, gene)| grouped.get(what, group * genes + gene);
        Ok(Array2::from_shape_fn((groups.names.len(), genes), value))
    }

    /// With `caps`, no entry counts for more than that of its group and gene.
    pub(super) fn by_group(
        &self,
        groups: &Groups,
        wanted: &[Statistic],
        caps: Option<&[f64]>,
        job: &Job,
    ) -> Result<Grouped> {
        let (given, [cells, genes]) = (groups.codes.len(), self.shape());
        if given != cells {
            return Err(Error::Invalid(format!("there are {given} labels for {cells} cells")));
        }
        let x = self.with_gaps_alike_along(Axis::Row)?.by_rows()?;
        let (len, needs) =
            (groups.names.len() * genes, Statistic::needs(wanted.iter().copied(), &x));
        let coverage = self.dataset().map(|data| Coverage::of(data, job)).transpose()?.flatten();
        let mut tally = floats(&x.entries()?).accumulate(
            ("adding up", len),
            job,
            || Tally::new(len, needs),
            |tally, first, batch| {
                with_float!(batch, T => for (cell, entries) in (first..).zip(batch.iter::<T>()) {
                    let Some(group) = groups.get(cell) else { continue };
                    let lacking = coverage.as_ref().and_then(|coverage| coverage.lacking(cell));
                    add(tally, group * genes, entries, lacking, caps);
                });
            },
            |tally, other| tally.merge(&other, |i| i),
        )?;
        let sizes = groups.sizes().into_iter().flat_map(|size| std::iter::repeat_n(size, genes));
        let (mut cells, gaps) = (Vec::from_iter(sizes), x.gap_values());
        coverage.iter().for_each(|coverage| coverage.discount(groups, &mut cells));
        (0..len).for_each(|i| tally.fill(i, cells[i], gaps[i % gaps.len()]));
        Ok(Grouped { tally, cells })
    }
}

/// Adds a cell's entries from `offset` on, but for any genes that are `lacking`.
fn add<T: Value + Into<f64>>(
    tally: &mut Tally,
    offset: usize,
    (genes, values): (&[u32], &[T]),
    lacking: Option<&[bool]>,
    caps: Option<&[f64]>,
) {
    if lacking.is_none() && caps.is_none() {
        return tally.scatter(offset, genes, values);
    }
    let entries = genes.iter().zip(values).map(|(&gene, &value)| (gene, value.into()));
    let kept = entries.filter(|&(gene, _)| lacking.is_none_or(|lacking| !lacking[gene as usize]));
    let cap = |(gene, value): (u32, f64)| {
        (gene, caps.map_or(value, |caps| caps[offset + gene as usize].min(value)))
    };
    let (genes, values): (Vec<_>, Vec<_>) = kept.map(cap).unzip();
    tally.scatter(offset, &genes, &values);
}
