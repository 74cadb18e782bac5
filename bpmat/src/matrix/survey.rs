//! Questions about a matrix that take a pass over it, or over a sample of it.

use super::batch::Batch;
use super::{Matrix, plan};
use crate::dtype::with_dtype;
use crate::{Job, Result, Value};

impl Matrix {
    /// Reads every entry and name, and returns the number of entries if all are well formed.
    pub fn verify(&self, job: &Job) -> Result<u64> {
        for names in self.names.iter().flatten() {
            let mut pulse = job.pulse("checking names", names.len() as u64);
            names.for_each(|_| pulse.step())?;
        }
        self.count("checking", job)
    }

    /// The number of entries. Unless they are stored as they are, that means reading them all.
    pub fn nnz(&self, job: &Job) -> Result<u64> {
        match self.source.get(job)?.info().exact {
            true => self.most_entries(job),
            false => self.count("counting", job),
        }
    }

    /// At least the number of entries.
    pub(crate) fn most_entries(&self, job: &Job) -> Result<u64> {
        let source = self.source.get(job)?;
        source.capacity(&[0..source.info().major])
    }

    fn count(&self, stage: &'static str, job: &Job) -> Result<u64> {
        let source = self.source.get(job)?;
        let (job, spans) = plan::stream(&*source, job);
        let counts = job.map(stage, source.info().major as u64, spans, |span| {
            Ok((Batch::read(&*source, &span)?.entries() as u64, span.vectors.len() as u64))
        })?;
        Ok(counts.into_iter().sum())
    }

    /// Whether a sample of its finite values are all whole numbers. `None` if the sample is empty.
    pub(crate) fn seems_whole(&self, job: &Job) -> Result<Option<bool>> {
        const STRETCHES: usize = 4;
        let source = &*self.source.get(job)?;
        let (major, mut verdict) = (source.info().major, None);
        let stretches = || {
            let stretches = plan::steps(0..major, major.div_ceil(STRETCHES).max(1));
            stretches.map(|stretch| plan::quiet_spans(source, stretch, 1 << 14).take(64))
        };
        if source.info().is_remote {
            for first in stretches().filter_map(|mut spans| spans.next()) {
                source.will_read(&[first?.vectors], None)?;
            }
        }
        for spans in stretches() {
            let mut batches = spans.map(|span| Batch::read(source, &span?));
            if let Some(batch) = batches.find(|batch| !matches!(batch, Ok(b) if b.entries() == 0)) {
                let has_fraction = with_dtype!(self.dtype, T => {
                    batch?.values::<T>().iter().any(|value| value.to_wide().0.fract().abs() > 0.0)
                });
                verdict = Some(verdict.unwrap_or(true) && !has_fraction);
            }
        }
        Ok(verdict)
    }
}
