//! The flavor `seurat_v3`: the variance of clipped counts, over what a smooth fit expects.

use super::{Moments, VariableOptions, first, flags, mean, rising, table};
use crate::analysis::loess::loess;
use crate::analysis::table::median;
use crate::analysis::{Groups, LazyMatrix, Statistic, Table};
use crate::{Error, Job, Result};

impl LazyMatrix {
    pub(super) fn by_clipped_variance(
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

impl Moments {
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
