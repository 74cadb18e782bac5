//! The flavor `seurat`: dispersion, as a z-score among genes of a like mean.

use std::collections::HashMap;
use std::ops::Range;

use super::{Moments, VariableOptions, first, flags, mean, rising, table};
use crate::analysis::{Groups, LazyMatrix, Table};
use crate::expr::Function;
use crate::{DType, Job, Result};

impl LazyMatrix {
    pub(super) fn by_dispersion(
        &self,
        groups: &Groups,
        options: &VariableOptions,
        job: &Job,
    ) -> Result<Table> {
        let advice = " once its logarithm is undone; the flavor seurat takes log-normalised values";
        let counts = self.cast(self.dtype().promote(DType::F32))?.with(Function::Expm1, [])?;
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
}

impl VariableOptions {
    fn admits(&self, mean: f64, score: f64) -> bool {
        let is_inside = |range: &Range<f64>, value| range.start < value && value < range.end;
        is_inside(&self.means, mean)
            && is_inside(&self.dispersions, if score.is_nan() { 0.0 } else { score })
    }
}

impl Moments {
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
        let mut members = HashMap::<_, Vec<f64>>::new();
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
        let bins: HashMap<_, _> =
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
}
