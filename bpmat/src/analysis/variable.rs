//! Highly variable genes.

mod clipped;
mod dispersion;

use std::cmp::Ordering;
use std::ops::Range;
use std::str::FromStr;

use super::{Groups, LazyMatrix, Statistic, Table};
use crate::{Bool, Column, Error, Job, Result};

/// How genes are ranked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Flavor {
    /// By dispersion, among genes of a like mean. It takes log-normalised values.
    #[default]
    Seurat,
    /// By clipped variance, over what a smooth fit expects. It takes counts.
    SeuratV3,
}

/// What to compute. The defaults are scanpy's.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct VariableOptions {
    pub flavor: Flavor,
    /// Without it, `Seurat` goes by the two ranges, and `SeuratV3` takes 2,000.
    pub top: Option<usize>,
    /// Genes are ranked in each, and then across them.
    pub batches: Option<Groups>,
    pub means: Range<f64>,
    pub dispersions: Range<f64>,
    pub bins: usize,
    /// The share of the genes that each part of the smooth fit takes in.
    pub span: f64,
}

impl Default for VariableOptions {
    fn default() -> Self {
        let (means, dispersions) = (0.0125..3.0, 0.5..f64::INFINITY);
        Self {
            flavor: Flavor::Seurat,
            top: None,
            batches: None,
            means,
            dispersions,
            bins: 20,
            span: 0.3,
        }
    }
}

impl Flavor {
    /// As scanpy has it.
    pub fn name(self) -> &'static str {
        ["seurat", "seurat_v3"][self as usize]
    }
}

impl FromStr for Flavor {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = [Self::Seurat, Self::SeuratV3].into_iter().find(|flavor| flavor.name() == name);
        found.ok_or_else(|| {
            Error::Invalid(format!("the flavor must be seurat or seurat_v3, not {name:?}"))
        })
    }
}

/// Of each gene in one batch. The mean is NaN where the batch never measured it.
struct Moments {
    name: String,
    cells: Vec<f64>,
    mean: Vec<f64>,
    variance: Vec<f64>,
}

impl LazyMatrix {
    /// A row for each gene, a column, with `highly_variable` and the rest of scanpy's columns.
    pub fn highly_variable_genes(&self, options: &VariableOptions, job: &Job) -> Result<Table> {
        let is_sound =
            options.top != Some(0) && options.bins > 0 && options.span > 0.0 && options.span <= 1.0;
        if !is_sound || self.shape()[0] < 2 {
            return Err(Error::Invalid(
                "variable genes take two cells, a gene, a bin, and a span from 0 to 1".into(),
            ));
        }
        let groups = &options.batches.clone().unwrap_or_else(|| Groups::one(self.shape()[0]));
        if groups.sizes().iter().all(|&size| size < 2) {
            return Err(Error::Invalid("no batch has two cells".into()));
        }
        // All cells together are a plain matrix, as scanpy would see them.
        let x = if options.batches.is_some() { self.clone() } else { self.detached() };
        let mut table = match options.flavor {
            Flavor::Seurat => x.by_dispersion(groups, options, job)?,
            Flavor::SeuratV3 => x.by_rows()?.by_clipped_variance(groups, options, job)?,
        };
        table.retain(|name, _| {
            options.batches.is_some() || !name.ends_with("nbatches") && !name.ends_with("section")
        });
        Ok(table)
    }

    fn moments(&self, groups: &Groups, advice: &str, job: &Job) -> Result<Vec<Moments>> {
        let [cells, genes] = self.shape();
        // One group needs no change of order.
        if groups.sizes() == [cells as u64] && self.dataset().is_none() {
            let [mean, variance, _] = self.finite_moments(advice, job)?;
            let (name, cells) = (groups.names[0].clone(), vec![cells as f64; genes]);
            return Ok(vec![Moments { name, cells, mean, variance }]);
        }
        let grouped = self.by_group(groups, &[], None, job)?;
        if let Some(odd) = grouped.tally.sums.iter().position(|[_, squares]| !squares.is_finite()) {
            return Err(self.not_finite(odd % genes, advice));
        }
        let moments = |(group, name): (usize, &String)| {
            let all = group * genes..(group + 1) * genes;
            let variance =
                |i| grouped.get(Statistic::Var { ddof: f64::from(grouped.cells[i] > 1) }, i);
            Moments {
                name: name.clone(),
                cells: all.clone().map(|i| grouped.cells[i] as f64).collect(),
                mean: all.clone().map(|i| grouped.get(Statistic::Mean, i)).collect(),
                variance: all.map(variance).collect(),
            }
        };
        Ok(groups.names.iter().enumerate().map(moments).collect())
    }
}

impl Moments {
    fn has_cells(&self) -> bool {
        self.cells.iter().any(|&cells| cells > 0.0)
    }
}

/// Of those that are not NaN.
fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) =
        values.filter(|one| !one.is_nan()).fold((0.0, 0.0), |(sum, n), one| (sum + one, n + 1.0));
    sum / count
}

/// With NaN last.
fn rising(a: f64, b: f64) -> Ordering {
    a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
}

/// Whether each gene is among the first `top`.
fn first(genes: Range<usize>, top: usize, order: impl Fn(usize, usize) -> Ordering) -> Vec<bool> {
    let (mut chosen, mut sorted) = (vec![false; genes.len()], Vec::from_iter(genes));
    sorted.sort_by(|&a, &b| order(a, b));
    sorted.into_iter().take(top).for_each(|gene| chosen[gene] = true);
    chosen
}

fn flags(flags: impl IntoIterator<Item = bool>) -> Column {
    Vec::from_iter(flags.into_iter().map(|flag| Bool(flag.into()))).into()
}

fn table<const N: usize>(columns: [(&str, Column); N]) -> Table {
    columns.into_iter().map(|(name, column)| (name.into(), column)).collect()
}
