//! Measures of the quality of cells and genes.

use std::collections::HashSet;

use super::tally::{Needs, Tally, floats, with_float};
use super::{LazyMatrix, Statistic, Table};
use crate::{Axis, Error, Job, Names, Result, Value};

/// Some genes. Names are looked for among both symbols and ids.
#[derive(Clone, Debug)]
pub enum GeneSet {
    /// Those whose names start so, in any letter case, such as `MT-`.
    Prefix(String),
    /// Those that have any of these names.
    Names(Vec<String>),
    /// One flag for each gene.
    Mask(Vec<bool>),
}

/// What to measure beside totals.
#[derive(Clone, Debug)]
pub struct QcOptions {
    /// Sets of genes whose share of each cell is wanted, each with its name.
    pub sets: Vec<(String, GeneSet)>,
    /// How many of a cell's highest genes to take the share of. Any past the number of genes are
    /// left out.
    pub top: Vec<usize>,
}

impl Default for QcOptions {
    fn default() -> Self {
        Self { sets: Vec::new(), top: vec![50, 100, 200, 500] }
    }
}

impl GeneSet {
    fn mask(&self, name: &str, genes: usize, lists: &[Names]) -> Result<Vec<bool>> {
        let mut mask = vec![false; genes];
        let mut mark = |is_member: &dyn Fn(&str) -> bool| {
            lists.iter().try_for_each(|list| {
                let names = list.to_vec()?;
                mask.iter_mut().zip(names).for_each(|(flag, name)| *flag |= is_member(&name));
                Ok::<_, Error>(())
            })
        };
        match self {
            Self::Prefix(start) => mark(&|name| {
                name.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start))
            })?,
            Self::Names(names) => {
                let names: HashSet<_> = names.iter().map(String::as_str).collect();
                mark(&|name| names.contains(name))?;
            }
            Self::Mask(flags) if flags.len() == genes => mask.clone_from(flags),
            Self::Mask(flags) => {
                return Err(Error::MaskLength { axis: "gene", mask: flags.len(), len: genes });
            }
        }
        if mask.contains(&true) {
            return Ok(mask);
        }
        let examples = lists.iter().map(|list| list.first(1)).collect::<Result<Vec<_>>>()?.concat();
        Err(Error::Invalid(match &examples[..] {
            [] => format!("the gene set {name:?} matches no gene; the genes have no names"),
            _ => format!(
                "the gene set {name:?} matches no gene; the first gene is called {examples:?}"
            ),
        }))
    }
}

impl LazyMatrix {
    /// A table of the cells, which are rows, and one of the genes, in one pass. The share of an
    /// empty cell is NaN.
    pub fn qc_metrics(&self, options: &QcOptions, job: &Job) -> Result<[Table; 2]> {
        let (matrix, [cells, genes]) = (self.by_rows()?.to_matrix()?, self.shape());
        let symbols = self.dataset().and_then(|data| data.gene_symbols());
        let lists: Vec<_> = matrix.names(Axis::Col).cloned().into_iter().chain(symbols).collect();
        let masks = options
            .sets
            .iter()
            .map(|(name, set)| set.mask(name, genes, &lists))
            .collect::<Result<Vec<_>>>()?;
        let mut top: Vec<_> =
            options.top.iter().copied().filter(|top| (1..=genes).contains(top)).collect();
        top.sort_unstable();
        top.dedup();

        let (needs, width) = (Needs { counts: true, extremes: false }, top.len() + masks.len());
        let (by_cell, by_gene, parts) = floats(&matrix).accumulate(
            ("measuring", genes),
            job,
            || Ok((Tally::new(0, needs)?, Tally::new(genes, needs)?, Vec::new())),
            |(by_cell, by_gene, parts), _, batch| {
                with_float!(batch, T => for (indices, values) in batch.iter::<T>() {
                    by_cell.push(values);
                    by_gene.scatter(0, indices, values);
                    highest(values, &top, parts);
                    parts.extend(masks.iter().map(|mask| sum_of(mask, indices, values)));
                });
            },
            |(by_cell, by_gene, parts), (more_cells, more_genes, more_parts)| {
                by_cell.append(more_cells);
                by_gene.merge(&more_genes, |i| i);
                parts.extend(more_parts);
            },
        )?;

        let all = |tally: &Tally, what: Statistic| {
            Vec::from_iter((0..tally.sums.len()).map(|i| what.of(tally, i, cells as f64)))
        };
        let (mut obs, mut var, totals) =
            (Table::new(), Table::new(), all(&by_cell, Statistic::Sum));
        let part = |i: usize| Vec::from_iter(parts.iter().copied().skip(i).step_by(width));
        let share = |i| {
            Vec::from_iter(part(i).iter().zip(&totals).map(|(part, total)| part / total * 100.0))
        };
        let whole =
            |values: Vec<f64>| Vec::from_iter(values.iter().map(|&count| count as i64)).into();
        let detected = all(&by_cell, Statistic::NonZeros);
        add_with_log(&mut obs, "n_genes_by_counts", detected.clone());
        obs[0] = whole(detected);
        add_with_log(&mut obs, "total_counts", totals.clone());
        for (i, count) in top.iter().enumerate() {
            obs.insert(format!("pct_counts_in_top_{count}_genes"), share(i).into());
        }
        for (i, (name, _)) in (top.len()..).zip(&options.sets) {
            add_with_log(&mut obs, &format!("total_counts_{name}"), part(i));
            obs.insert(format!("pct_counts_{name}"), share(i).into());
        }
        let found = all(&by_gene, Statistic::NonZeros);
        let dropout =
            Vec::from_iter(found.iter().map(|found| (1.0 - found / cells as f64) * 100.0));
        var.insert("n_cells_by_counts".into(), whole(found));
        add_with_log(&mut var, "mean_counts", all(&by_gene, Statistic::Mean));
        var.insert("pct_dropout_by_counts".into(), dropout.into());
        add_with_log(&mut var, "total_counts", all(&by_gene, Statistic::Sum));
        Ok([obs, var])
    }
}

fn add_with_log(table: &mut Table, name: &str, values: Vec<f64>) {
    let logs = Vec::from_iter(values.iter().map(|value| value.ln_1p()));
    table.extend([(name.into(), values.into()), (format!("log1p_{name}"), logs.into())]);
}

fn sum_of<T: Value + Into<f64>>(mask: &[bool], genes: &[u32], values: &[T]) -> f64 {
    let members = genes.iter().zip(values).filter(|(gene, _)| mask[**gene as usize]);
    members.fold(0.0, |sum, (_, &value)| sum + value.into())
}

/// Adds to `sums` the sum of the highest values, for each of the rising `counts`.
fn highest<T: Value + Into<f64>>(values: &[T], counts: &[usize], sums: &mut Vec<f64>) {
    let mut values: Vec<f64> =
        values.iter().filter(|_| !counts.is_empty()).map(|&value| value.into()).collect();
    let start = sums.len();
    for &count in counts.iter().rev() {
        if count < values.len() {
            values.select_nth_unstable_by(count, |a, b| b.total_cmp(a));
            values.truncate(count);
        }
        sums.push(values.iter().sum());
    }
    sums[start..].reverse();
}
