//! Passes that add a matrix up. Tasks are cut by the matrix alone and merged in order, so that sums
//! are the same on any number of threads.

use std::ops::Range;

use super::batch::Batch;
use super::{Matrix, SharedSource, plan};
use crate::runtime::Turnstile;
use crate::{Job, Result};

/// Some major vectors, for one thread.
pub(crate) struct Stretch {
    source: SharedSource,
    pub vectors: Range<usize>,
}

impl Stretch {
    pub fn part(&self, vectors: Range<usize>) -> Self {
        Self { source: self.source.clone(), vectors }
    }

    /// Has a server start on it.
    pub fn will_read(&self) {
        if self.source.info().is_remote {
            _ = self.source.will_read(std::slice::from_ref(&self.vectors), None);
        }
    }

    /// Each batch, with the number of its first vector. A vector's entries are in any order.
    pub fn batches(&self) -> impl Iterator<Item = Result<(usize, Batch)>> {
        plan::spans(&*self.source, self.vectors.clone(), self.source.info().grain).map(|span| {
            let span = span?;
            Ok((span.vectors.start, Batch::read_unordered(&*self.source, &span)?))
        })
    }
}

impl Matrix {
    /// Has threads `work` on stretches of about `entries` entries, and `merge`s what they make into
    /// `state`, in order.
    pub(crate) fn pass<S: Send, P>(
        &self,
        (stage, entries): (&'static str, u64),
        state: S,
        job: &Job,
        work: impl Fn(Stretch) -> Result<P> + Sync,
        merge: impl Fn(&mut S, P) -> Result<()> + Sync,
    ) -> Result<S> {
        let (whole, turnstile) = (self.whole(job)?, Turnstile::new(state));
        let source = &*whole.source;
        let (major, grain) = (source.info().major, source.info().grain);
        let spans = plan::spans(source, 0..major, entries.max(grain));
        job.run(stage, major as u64, spans, |number, span| {
            let (ticket, len) = (turnstile.ticket(number), span.vectors.len() as u64);
            let part = work(whole.part(span.vectors))?;
            ticket.pass(|state| merge(state, part)).map(|()| len)
        })?;
        Ok(turnstile.into_inner())
    }

    /// Has `add` add each batch, with the number of its first vector, into a total of `len`
    /// numbers.
    ///
    /// While that is small, each task has a total of its own from `zero`. Otherwise threads only
    /// decode, and take turns to add.
    pub(crate) fn accumulate<S: Send>(
        &self,
        (stage, len): (&'static str, usize),
        job: &Job,
        zero: impl Fn() -> Result<S> + Sync,
        add: impl Fn(&mut S, usize, &Batch) + Sync,
        merge: impl Fn(&mut S, S) + Sync,
    ) -> Result<S> {
        const MAX_OWN: usize = 1 << 21;
        if len > MAX_OWN {
            let read = |stretch: Stretch| stretch.batches().collect::<Result<Vec<_>>>();
            return self.pass((stage, 0), zero()?, job, read, |total, batches| {
                batches.iter().for_each(|(first, batch)| add(total, *first, batch));
                Ok(())
            });
        }
        let own = |stretch: Stretch| {
            stretch.batches().try_fold(zero()?, |mut own, batch| {
                batch.map(|(first, batch)| add(&mut own, first, &batch)).map(|()| own)
            })
        };
        self.pass((stage, (16 * len as u64).max(1 << 20)), zero()?, job, own, |total, own| {
            merge(total, own);
            Ok(())
        })
    }

    /// All its vectors, for a caller that shares out the work itself.
    pub(crate) fn whole(&self, job: &Job) -> Result<Stretch> {
        let source = self.source.get(job)?;
        Ok(Stretch { vectors: 0..source.info().major, source })
    }
}
