//! Cuts a source into batches of about equal work.

use super::batch::Batch;
use super::herald::announced;
use super::source::{Run, Source};
use crate::runtime::{Ticket, Turnstile};
use crate::{Job, Matrix, Result};

/// Some vectors, and the room that reading them needs.
pub(super) struct Span {
    pub vectors: Run,
    pub capacity: usize,
}

/// Cuts `vectors` into spans that cost at most `grain` entries, or are a single vector.
///
/// Offsets are probed as the spans are taken, about once each, so that planning needs no memory.
pub(super) fn cut(
    mut vectors: Run,
    grain: u64,
    vector_cost: u64,
    capacity: impl Fn(Run) -> Result<u64>,
) -> impl Iterator<Item = Result<Span>> {
    let mut len = 16;
    std::iter::from_fn(move || {
        let mut may_grow = true;
        while !vectors.is_empty() {
            len = len.clamp(1, vectors.len());
            let run = vectors.start..vectors.start + len;
            let capacity = match capacity(run.clone()) {
                Ok(capacity) => capacity,
                Err(error) => {
                    vectors = 0..0;
                    return Some(Err(error));
                }
            };
            let cost = capacity.saturating_add(len as u64 * vector_cost);
            let fitting = (len as f64 * 0.9 * grain as f64 / cost as f64) as usize;
            if cost > grain && len > 1 {
                (len, may_grow) = (fitting, false);
            } else if may_grow && cost < grain / 2 && len < vectors.len() {
                len = fitting.clamp(len + 1, len * 64);
            } else {
                vectors.start = run.end;
                return Some(Ok(Span { vectors: run, capacity: capacity as usize }));
            }
        }
        None
    })
}

/// Cuts `range` into stretches of `len`, the last perhaps shorter.
pub(crate) fn steps(range: Run, len: usize) -> impl Iterator<Item = Run> {
    range.clone().step_by(len).map(move |start| start..range.end.min(start + len))
}

/// Cuts some vectors of `source`, each span of which is read when it is taken.
pub(super) fn spans<S: Source + ?Sized>(
    source: &S,
    vectors: Run,
    grain: u64,
) -> impl Iterator<Item = Result<Span>> {
    announced(source, vectors.clone(), quiet_spans(source, vectors, grain))
}

/// As [`spans`], for a caller that reads only some, or not yet.
pub(super) fn quiet_spans<S: Source + ?Sized>(
    source: &S,
    vectors: Run,
    grain: u64,
) -> impl Iterator<Item = Result<Span>> {
    cut(vectors, grain, source.info().vector_cost, |run| source.capacity(&[run]))
}

/// The batches of a pass over all of `source`, and the job with as many threads as have room.
pub(super) fn stream(source: &dyn Source, job: &Job) -> (Job, impl Iterator<Item = Result<Span>>) {
    stream_at(source, 0, job)
}

fn stream_at(
    source: &dyn Source,
    vector_cost: u64,
    job: &Job,
) -> (Job, impl Iterator<Item = Result<Span>>) {
    // An entry is held as read, as cast and as packed.
    const BYTES_PER_ENTRY: u64 = 20;
    let info = source.info();
    let grain = info.grain.min(job.memory() / BYTES_PER_ENTRY).max(1 << 10);
    let spans =
        cut(0..info.major, grain, info.vector_cost + vector_cost, |run| source.capacity(&[run]));
    (
        job.streaming().within_memory(grain * BYTES_PER_ENTRY),
        announced(source, 0..info.major, spans),
    )
}

impl Matrix {
    /// Calls `work` on each batch, in parallel, with the number of its first vector and its place
    /// in `line`. `vector_cost` is what `work` spends on a vector, even an empty one, in entries.
    pub(crate) fn for_each_batch<S: Send>(
        &self,
        stage: &'static str,
        vector_cost: u64,
        line: &Turnstile<S>,
        job: &Job,
        work: impl Fn(&Batch, usize, Ticket<S>) -> Result<()> + Sync,
    ) -> Result<()> {
        let source = &*self.source.get(job)?;
        let (job, spans) = stream_at(source, vector_cost, job);
        job.run(stage, source.info().major as u64, spans, |number, span| {
            let ticket = line.ticket(number);
            work(&Batch::read(source, &span)?, span.vectors.start, ticket)?;
            Ok(span.vectors.len() as u64)
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn spans_cover_everything_within_the_grain(
            lens in prop::collection::vec(prop_oneof![Just(0), 0..10u64, 0..3000u64], 0..400),
            grain in 1..2000u64,
        ) {
            let mut next = 0;
            for span in cut(0..lens.len(), grain, 1, |run| Ok(lens[run].iter().sum())) {
                let Span { vectors, capacity } = span.unwrap();
                prop_assert_eq!(vectors.start, next);
                prop_assert_eq!(capacity as u64, lens[vectors.clone()].iter().sum::<u64>());
                prop_assert!(vectors.len() == 1 || (capacity + vectors.len()) as u64 <= grain);
                next = vectors.end;
            }
            prop_assert_eq!(next, lens.len());
        }
    }
}
