//! Highly variable genes.

use std::cmp::Ordering;
use std::ops::Range;
use std::str::FromStr;

use super::loess::loess;
use super::table::median;
use super::{Groups, LazyMatrix, Statistic, Table};
use crate::expr::Function;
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
        let mut table = match options.flavor {
            Flavor::Seurat => self.by_dispersion(groups, options, job)?,
            Flavor::SeuratV3 => self.by_rows()?.by_clipped_variance(groups, options, job)?,
        };
        table.retain(|name, _| {
            options.batches.is_some() || !name.ends_with("nbatches") && !name.ends_with("section")
        });
        Ok(table)
    }

    fn moments(&self, groups: &Groups, advice: &str, job: &Job) -> Result<Vec<Moments>> {
        let (grouped, genes) = (self.by_group(groups, &[], None, job)?, self.shape()[1]);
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

    fn by_dispersion(
        &self,
        groups: &Groups,
        options: &VariableOptions,
        job: &Job,
    ) -> Result<Table> {
        let advice = " once its logarithm is undone; the flavor seurat takes log-normalised values";
        let counts =
            self.cast(self.dtype().promote(crate::DType::F32))?.with(Function::Expm1, [])?;
        let mut batches = counts.moments(groups, advice, job)?;
        batches.retain(Moments::has_cells);
        let each: Vec<_> = batches.iter().map(|batch| batch.dispersions(options)).collect();
        let genes = 0..self.shape()[1];
        let across = |i: usize| {
            Vec::from_iter(genes.clone().map(|gene| mean(each.iter().map(|all| all[i][gene]))))
        };
        let [means, dispersions, mut scores] = [0, 1, 2].map(across);
        let votes = |gene: usize| each.iter().filter(|all| all[3][gene] == 1.0).count() as i64;
        let votes: Vec<_> = genes.clone().map(votes).collect();

        let chosen = match (&options.batches, options.top) {
            (None, _) => votes.iter().map(|&votes| votes > 0).collect(),
            (_, Some(top)) => first(genes, top, |a, b| {
                votes[b].cmp(&votes[a]).then(rising(-scores[a], -scores[b]))
            }),
            (_, None) => {
                scores.iter_mut().filter(|score| score.is_nan()).for_each(|score| *score = 0.0);
                genes.map(|gene| options.admits(means[gene], scores[gene])).collect()
            }
        };
        let everywhere = flags(votes.iter().map(|&votes| votes == batches.len() as i64));
        Ok(table([
            ("highly_variable", flags(chosen)),
            ("means", means.into()),
            ("dispersions", dispersions.into()),
            ("dispersions_norm", Vec::from_iter(scores.iter().map(|&score| score as f32)).into()),
            ("highly_variable_nbatches", votes.into()),
            ("highly_variable_intersection", everywhere),
        ]))
    }

    fn by_clipped_variance(
        &self,
        groups: &Groups,
        options: &VariableOptions,
        job: &Job,
    ) -> Result<Table> {
        self.check_counts("which the flavor seurat_v3 takes", job)?;
        let (batches, genes, top) =
            (self.moments(groups, "", job)?, self.shape()[1], options.top.unwrap_or(2000));
        let expected =
            job.map("fitting", batches.len() as u64, batches.iter().map(Ok), |batch| {
                Ok((batch.expected_variances(options.span)?, 1))
            })?;
        let caps = batches.iter().zip(&expected).flat_map(|(batch, expected)| {
            (0..genes)
                .map(move |gene| (expected[gene] * batch.cells[gene]).sqrt() + batch.mean[gene])
        });
        let clipped = self.by_group(groups, &[], Some(&Vec::from_iter(caps)), job)?.tally;

        let (mut scores, mut ranks) = (vec![Vec::new(); genes], vec![Vec::new(); genes]);
        for ((batch, expected), sums) in
            batches.iter().zip(&expected).zip(clipped.sums.chunks(genes.max(1)))
        {
            let score = |gene: usize| {
                let (n, mean, [sum, squares]) = (batch.cells[gene], batch.mean[gene], sums[gene]);
                (n * mean * mean + squares - 2.0 * sum * mean) / ((n - 1.0) * expected[gene])
            };
            let mut scored: Vec<_> =
                (0..genes).map(|gene| (gene, score(gene))).filter(|(_, s)| !s.is_nan()).collect();
            scored.sort_by(|(_, a), (_, b)| b.total_cmp(a));
            for (rank, (gene, score)) in scored.into_iter().enumerate() {
                scores[gene].push(score);
                ranks[gene].extend((rank < top).then_some(rank as f64));
            }
        }
        let votes: Vec<_> = ranks.iter().map(|ranks| ranks.len() as i64).collect();
        let ranks: Vec<_> =
            ranks.into_iter().map(|ranks| median(ranks).unwrap_or(f64::NAN)).collect();
        let chosen =
            first(0..genes, top, |a, b| rising(ranks[a], ranks[b]).then(votes[b].cmp(&votes[a])));
        let [means, variances] = match &batches[..] {
            [only] if options.batches.is_none() => [only.mean.clone(), only.variance.clone()],
            _ => [Statistic::Mean, Statistic::SAMPLE_VAR].map(|what| pooled(&batches, genes, what)),
        };
        Ok(table([
            ("highly_variable", flags(chosen)),
            ("highly_variable_rank", Vec::from_iter(ranks.iter().map(|&rank| rank as f32)).into()),
            ("means", means.into()),
            ("variances", variances.into()),
            (
                "variances_norm",
                Vec::from_iter(scores.into_iter().map(|all| mean(all.into_iter()))).into(),
            ),
            ("highly_variable_nbatches", votes.into()),
        ]))
    }
}

impl VariableOptions {
    fn admits(&self, mean: f64, score: f64) -> bool {
        let is_inside = |range: &Range<f64>, value| range.start < value && value < range.end;
        is_inside(&self.means, mean)
            && is_inside(&self.dispersions, if score.is_nan() { 0.0 } else { score })
    }
}

impl Moments {
    fn has_cells(&self) -> bool {
        self.cells.iter().any(|&cells| cells > 0.0)
    }

    /// For each gene: its log mean, its log dispersion, that as a z-score in its bin, and 1 if it
    /// is chosen. Among batches, a gene that is not expressed has zeros, as in scanpy.
    fn dispersions(&self, options: &VariableOptions) -> [Vec<f64>; 4] {
        let is_ranked = |&gene: &usize| self.mean[gene] > 0.0 || options.batches.is_none();
        let genes: Vec<_> = (0..self.mean.len()).filter(is_ranked).collect();
        let floored = |gene: usize| if self.mean[gene] == 0.0 { 1e-12 } else { self.mean[gene] };
        let dispersion =
            |&gene: &usize| Some(self.variance[gene] / floored(gene)).filter(|&d| d != 0.0);
        let dispersions: Vec<_> =
            genes.iter().map(|gene| dispersion(gene).map_or(f64::NAN, f64::ln)).collect();
        let means: Vec<_> = genes.iter().map(|&gene| floored(gene).ln_1p()).collect();

        let (low, high) =
            means.iter().fold((f64::MAX, f64::MIN), |(a, b), &one| (a.min(one), b.max(one)));
        let last = options.bins - 1;
        let bin = |mean: f64| {
            ((((mean - low) / (high - low) * options.bins as f64).ceil() - 1.0) as usize).min(last)
        };
        let mut members = std::collections::HashMap::<_, Vec<f64>>::new();
        for (&mean, &dispersion) in means.iter().zip(&dispersions).filter(|(_, one)| !one.is_nan())
        {
            members.entry(bin(mean)).or_default().push(dispersion);
        }
        let describe = |all: Vec<f64>| {
            let centre = mean(all.iter().copied());
            let squares: f64 = all.iter().map(|one| (one - centre).powi(2)).sum();
            // A gene that is alone in its bin scores 1.
            if all.len() == 1 {
                (0.0, centre)
            } else {
                (centre, (squares / (all.len() - 1) as f64).sqrt())
            }
        };
        let bins: std::collections::HashMap<_, _> =
            members.into_iter().map(|(bin, all)| (bin, describe(all))).collect();
        let score = |(&mean, one): (&f64, &f64)| {
            bins.get(&bin(mean)).map_or(f64::NAN, |(at, by)| (one - at) / by)
        };
        let scores: Vec<_> = means.iter().zip(&dispersions).map(score).collect();

        let mut sorted: Vec<_> = scores.iter().copied().filter(|score| !score.is_nan()).collect();
        sorted.sort_unstable_by(|a, b| b.total_cmp(a));
        let is_chosen = |(&mean, &score): (&f64, &f64)| match options.top {
            Some(top) => {
                sorted[..top.min(sorted.len())].last().is_some_and(|&least| score >= least)
            }
            None => options.admits(mean, score),
        };
        let chosen = means.iter().zip(&scores).map(is_chosen).map(f64::from).collect();
        [means, dispersions, scores, chosen].map(|ranked| {
            let mut all: Vec<_> =
                self.mean.iter().map(|&mean| if mean.is_nan() { mean } else { 0.0 }).collect();
            genes.iter().zip(ranked).for_each(|(&gene, value)| all[gene] = value);
            all
        })
    }

    /// From a smooth fit of log variance to log mean. A constant gene has 1.
    fn expected_variances(&self, span: f64) -> Result<Vec<f64>> {
        let mut expected = vec![1.0; self.mean.len()];
        let genes: Vec<_> =
            (0..self.mean.len()).filter(|&gene| self.variance[gene] > 0.0).collect();
        let [x, y] = [&self.mean, &self.variance]
            .map(|all| Vec::from_iter(genes.iter().map(|&gene| all[gene].log10())));
        let fitted = loess(&x, &y, span)
            .or_else(|| (!self.has_cells()).then(Vec::new))
            .ok_or_else(|| {
                let place = if self.name.is_empty() {
                    String::new()
                } else {
                    format!(" in the batch {:?}", self.name)
                };
                Error::Invalid(format!(
                    "too few genes have distinct means{place} for the flavor seurat_v3: \
                 raise the span, or leave out rare genes or small batches"
                ))
            })?;
        genes
            .into_iter()
            .zip(fitted)
            .for_each(|(gene, fitted)| expected[gene] = 10f64.powf(fitted));
        Ok(expected)
    }
}

/// The mean or the variance of each gene, over the cells of all batches that measured it.
fn pooled(batches: &[Moments], genes: usize, what: Statistic) -> Vec<f64> {
    let pool = |gene: usize| {
        let each = batches
            .iter()
            .map(|b| (b.cells[gene], b.mean[gene], b.variance[gene]))
            .filter(|(n, ..)| *n > 0.0);
        let (n, sum) =
            each.clone().fold((0.0, 0.0), |(all, sum), (n, mean, _)| (all + n, sum + n * mean));
        let squares: f64 =
            each.map(|(own, mean, var)| (own - 1.0) * var + own * (mean - sum / n).powi(2)).sum();
        if what == Statistic::Mean { sum / n } else { squares / (n - 1.0) }
    };
    (0..genes).map(pool).collect()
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
