//! Principal components.

use std::collections::HashSet;

use faer::{Mat, MatRef};
use ndarray::{Array2, ArrayView1, ArrayView2};

use super::cluster::{Flat, Pass};
use super::eigen::{Eigen, NOISE, Solver, times};
use super::gram::gram;
use super::normalize::Scaling;
use super::{LazyMatrix, Statistic};
use crate::matrix::Picks;
use crate::{Axis, Error, Job, Names, Result, Selection};

/// Up to this many genes, their covariance is made in one pass and solved in memory.
const MAX_GRAM: usize = 4096;

/// What to compute.
#[derive(Clone, Debug)]
pub struct PcaOptions {
    /// By default 50, or as many as the rank allows.
    pub components: Option<usize>,
    /// The columns to use.
    pub genes: Selection,
    /// Whether each gene is first brought to unit variance.
    pub scale: bool,
    /// Where scaled values are clipped, on both sides.
    pub max_value: Option<f64>,
    /// For the solver's start. Results differ only within its tolerance.
    pub seed: u64,
    /// The steps after which the solver gives up, with an error.
    pub max_steps: usize,
}

impl Default for PcaOptions {
    fn default() -> Self {
        Self {
            components: None,
            genes: (..).into(),
            scale: false,
            max_value: None,
            seed: 0,
            max_steps: 200,
        }
    }
}

/// The components of some cells, from the greatest down. The largest loading of each is positive.
#[derive(Clone, Debug)]
pub struct Pca {
    /// Cells by components.
    pub scores: Array2<f32>,
    /// Components by the genes that were used.
    pub components: Array2<f64>,
    /// That of each component's scores, as of a sample.
    pub variance: Vec<f64>,
    /// Its share of the variance of the genes that were used.
    pub variance_ratio: Vec<f64>,
    /// The positions of those genes.
    pub genes: Vec<usize>,
    /// What they were centred on, after any scaling.
    pub mean: Vec<f64>,
    scaling: Option<Scaling>,
    /// Those of all the columns.
    names: Option<Names>,
    width: usize,
}

impl LazyMatrix {
    /// The centred PCA of the rows. With up to 4,096 genes it takes three passes. With more, each
    /// step of the solver takes two.
    pub fn pca(&self, options: &PcaOptions, job: &Job) -> Result<Pca> {
        let picks = self.base().resolve((..).into(), options.genes.clone())?;
        let genes: Vec<_> = picks[1].positions().collect();
        let (cells, mut x) = (self.shape()[0], self.pick(picks)?);
        let most = cells.saturating_sub(1).min(genes.len());
        let wanted = options.components.unwrap_or(most.min(50));
        if !(1..=most).contains(&wanted) {
            let genes = genes.len();
            return Err(Error::Invalid(format!(
                "{cells} cells and {genes} genes allow up to {most} components, not {wanted}"
            )));
        }
        if HashSet::<_>::from_iter(&genes).len() < genes.len() {
            return Err(Error::Invalid("a gene is given twice; a mask must be of bools".into()));
        }
        if options.max_value.is_some() && !options.scale {
            return Err(Error::Invalid("only scaled values can be clipped".into()));
        }
        if genes.len() <= MAX_GRAM {
            x = x.with_gaps_alike_along(Axis::Row)?.by_rows()?;
        }
        let [mut mean, mut variance, counts] = x.gene_moments(job)?;
        let scaling =
            options.scale.then(|| Scaling::new(&mean, &variance, options.max_value)).transpose()?;
        if let Some(scaling) = &scaling {
            x = scaling.apply(&x.cast(crate::DType::F64)?)?;
            [mean, variance, _] = x.gene_moments(job)?;
        }

        let Eigen { mut values, vectors } = x.solve(&mean, &counts, wanted, options, job)?;
        let total: f64 = variance.iter().sum();
        // Rounding follows the size of the values, and not only their spread.
        let size = total * 100.0 + mean.iter().map(|mean| mean * mean).sum::<f64>() / 100.0;
        let rank = values.iter().take_while(|&&value| total > 0.0 && value > NOISE * size).count();
        if rank < options.components.unwrap_or(1) {
            return Err(Error::Invalid(format!(
                "the data have a rank of {rank}, which is too low for {wanted} components"
            )));
        }
        values.truncate(rank);
        let sign = |j| {
            vectors
                .col(j)
                .iter()
                .max_by(|a, b| a.abs().total_cmp(&b.abs()))
                .map_or(1.0, |v| v.signum())
        };
        let signs: Vec<_> = (0..rank).map(sign).collect();
        let components =
            Array2::from_shape_fn((rank, genes.len()), |(j, gene)| signs[j] * vectors[(gene, j)]);
        Ok(Pca {
            scores: scores(&x, &components, &mean, job)?,
            variance_ratio: values.iter().map(|value| value / total).collect(),
            variance: values,
            names: self.base().names(Axis::Col).cloned(),
            width: self.shape()[1],
            components,
            genes,
            mean,
            scaling,
        })
    }

    /// The mean, the sample variance and the number of non-zeros of each column, which must all be
    /// finite.
    pub fn gene_moments(&self, job: &Job) -> Result<[Vec<f64>; 3]> {
        self.finite_moments("", job)
    }

    pub(super) fn finite_moments(&self, advice: &str, job: &Job) -> Result<[Vec<f64>; 3]> {
        let wanted = [Statistic::Mean, Statistic::SAMPLE_VAR, Statistic::NonZeros];
        let mut found =
            self.statistics(&wanted.map(|what| (Some(Axis::Col), what)), job)?.into_iter();
        let [mean, variance, counts] = std::array::from_fn(|_| found.next().unwrap_or_default());
        match variance.iter().position(|variance| !variance.is_finite()) {
            Some(_) if self.shape()[0] < 2 => {
                Err(Error::Invalid("a variance takes two cells".into()))
            }
            Some(gene) => Err(self.not_finite(gene, advice)),
            None => Ok([mean, variance, counts]),
        }
    }

    pub(super) fn not_finite(&self, gene: usize, advice: &str) -> Error {
        let name = self.base().names(Axis::Col).and_then(|names| names.first(gene + 1).ok()?.pop());
        let name = name.map_or_else(|| gene.to_string(), |name| format!("{name:?}"));
        Error::Invalid(format!("the gene {name} has NaN or infinite values{advice}"))
    }

    fn solve(
        &self,
        mean: &[f64],
        counts: &[f64],
        wanted: usize,
        options: &PcaOptions,
        job: &Job,
    ) -> Result<Eigen> {
        let ([cells, len], &PcaOptions { seed, max_steps, .. }) = (self.shape(), options);
        let (n, solver) = (cells as f64, Solver { len, wanted, seed, max_steps, patience: 1, job });
        if len <= MAX_GRAM {
            // What is added to a whole gene makes no difference to a covariance.
            let offsets = self.split()?.offsets;
            let own = Vec::from_iter(mean.iter().zip(offsets.iter().cycle()).map(|(a, b)| a - b));
            let mut covariance =
                self.gram(&Vec::from_iter(counts.iter().map(|count| count / n)), job)?;
            for (mut row, b) in covariance.rows_mut().into_iter().zip(&own) {
                row.iter_mut().zip(&own).for_each(|(sum, a)| *sum = (*sum - n * a * b) / (n - 1.0));
            }
            let symmetric = covariance.as_slice().unwrap_or_default();
            let covariance = MatRef::from_column_major_slice(symmetric, len, len);
            return Solver { patience: usize::MAX, ..solver }
                .solve(|block| times(covariance, block, job));
        }
        solver.solve(|block: MatRef<f64>| {
            let block = Array2::from_shape_fn(block.shape(), |place| block[place]);
            let image = self.scatter_times(block.view(), mean, job)?;
            Ok(Mat::from_fn(len, block.ncols(), |i, j| image[[i, j]] / (n - 1.0)))
        })
    }

    /// The products of every two columns of its sparse part. `densities` has about the share of the
    /// rows that have an entry in each.
    pub(super) fn gram(&self, densities: &[f64], job: &Job) -> Result<Array2<f64>> {
        match &self.cluster {
            Some(cluster) => {
                cluster.add_up(Pass::Gram { densities: densities.into() })?.table(self.shape()[1])
            }
            None => gram(&self.split()?.sparse, densities, job),
        }
    }

    /// Its transpose, times itself less `mean`, times `block`. Over all the cells the product on the
    /// right sums to zero, so the left side needs no centring.
    pub(super) fn scatter_times(
        &self,
        block: ArrayView2<f64>,
        mean: &[f64],
        job: &Job,
    ) -> Result<Array2<f64>> {
        if let Some(cluster) = &self.cluster {
            let pass = Pass::Scatter { block: Flat::new(block), mean: mean.into() };
            return cluster.add_up(pass)?.table(self.shape()[1]);
        }
        let centred = self.dot(block, job)? - ArrayView1::from(mean).dot(&block);
        self.t().dot(centred.view(), job)
    }
}

impl Pca {
    /// The scores of other cells, which have been normalised as the first were. Genes are found by
    /// name if both matrices have names, and else by position.
    pub fn project(&self, x: &LazyMatrix, job: &Job) -> Result<Array2<f32>> {
        let own = Picks::list(self.genes.iter().map(|&gene| gene as u32).collect());
        let x = match (&self.names, x.base().names(Axis::Col)) {
            (Some(names), Some(others)) if !names.equals(others)? => {
                x.select(.., Selection::Names(names.select(&own).to_vec()?))?
            }
            _ if x.shape()[1] == self.width => x.pick([Picks::Range(0..x.shape()[0]), own])?,
            _ => {
                let (width, given) = (self.width, x.shape()[1]);
                return Err(Error::Invalid(format!(
                    "the PCA is of a matrix of {width} genes, not {given}"
                )));
            }
        };
        let scale = |scaling: &Scaling| scaling.apply(&x.cast(crate::DType::F64)?);
        scores(
            &self.scaling.as_ref().map_or_else(|| Ok(x.clone()), scale)?,
            &self.components,
            &self.mean,
            job,
        )
    }
}

fn scores(
    x: &LazyMatrix,
    components: &Array2<f64>,
    mean: &[f64],
    job: &Job,
) -> Result<Array2<f32>> {
    let centred = x.dot(components.t(), job)? - components.dot(&ArrayView1::from(mean));
    Ok(centred.mapv(|score| score as f32))
}
