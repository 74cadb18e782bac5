//! Statistics of each gene in each group of cells. A gene that a cell's sample never measured is
//! missing there, and not zero.

use indexmap::IndexSet;
use ndarray::Array2;

use super::tally::{Tally, floats, with_float};
use super::{LazyMatrix, Statistic};
use crate::dataset::{Dataset, INDEX, MEASURED, Part, Series};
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

    fn sizes(&self) -> Vec<u64> {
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
        let mut tally = floats(&x.entries()?).accumulate(
            ("adding up", len),
            job,
            || Tally::new(len, needs),
            |tally, first, batch| {
                with_float!(batch, T => for (cell, (indices, values)) in (first..).zip(batch.iter::<T>()) {
                    let Some(offset) = groups.get(cell).map(|group| group * genes) else { continue };
                    let Some(caps) = caps else {
                        tally.scatter(offset, indices, values);
                        continue;
                    };
                    let capped = |(&gene, &value): (&u32, &T)| caps[offset + gene as usize].min(value.widen().0);
                    tally.scatter(offset, indices, &Vec::from_iter(indices.iter().zip(values).map(capped)));
                });
            },
            |tally, other| tally.merge(&other, |i| i),
        )?;
        let (cells, gaps) = (measuring(self.dataset(), groups, genes, job)?, x.gap_values());
        (0..len).for_each(|i| tally.fill(i, cells[i], gaps[i % gaps.len()]));
        Ok(Grouped { tally, cells })
    }
}

/// For each group and gene, the cells whose sample measured it.
fn measuring(data: Option<&Dataset>, groups: &Groups, genes: usize, job: &Job) -> Result<Vec<u64>> {
    let mut cells: Vec<_> =
        groups.sizes().iter().flat_map(|&size| std::iter::repeat_n(size, genes)).collect();
    let frame = data.and_then(|data| data.root().get(&["varm", MEASURED])?.group());
    // All cells together are a plain matrix, as scanpy would see them.
    let (Some(data), Some(frame), false) = (data, frame, groups.names == [""]) else {
        return Ok(cells);
    };
    let is_sample = |name: &String| name != INDEX && frame.members.contains_key(name);
    let samples = match data.label_column() {
        Some(label) => Groups::of(label)?,
        // An exported dataset doesn't say which column that is.
        None => {
            let columns =
                data.get(&["obs"])?.group().into_iter().flat_map(|obs| obs.members.values());
            let mut each =
                columns.filter_map(Part::series).filter(|one| one.ty().categorical).map(Groups::of);
            let fits =
                |found: &Groups| !found.names.is_empty() && found.names.iter().all(is_sample);
            each.find(|found| found.as_ref().map_or(true, fits)).transpose()?.ok_or_else(|| {
                Error::Invalid(format!(
                    "no column of obs names the samples of varm/{MEASURED}; \
                     to count unmeasured genes as zeros, remove that"
                ))
            })?
        }
    };
    let mut shared = vec![vec![0; groups.names.len()]; samples.names.len()];
    for (group, sample) in
        (0..groups.codes.len()).filter_map(|cell| groups.get(cell).zip(samples.get(cell)))
    {
        shared[sample][group] += 1;
    }
    for (sample, shared) in samples.names.iter().zip(shared) {
        let Some(flags) = frame.members.get(sample).and_then(Part::series) else {
            return Err(Error::Invalid(format!(
                "varm/{MEASURED} doesn't have the sample {sample:?}"
            )));
        };
        for (gene, _) in
            flags.read(job)?.to_f64().iter().enumerate().filter(|(_, flag)| **flag == 0.0)
        {
            shared
                .iter()
                .enumerate()
                .for_each(|(group, count)| cells[group * genes + gene] -= count);
        }
    }
    Ok(cells)
}
