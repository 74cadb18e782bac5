//! Telling a remote source what a pass will read next, so that it has arrived by then.

use std::collections::VecDeque;

use super::plan::{self, Span};
use super::source::{Run, Source};
use crate::Result;

/// The entries that are announced at once, and how many such steps a pass is ahead of its reads.
const STEP: u64 = 8 << 20;
const LEAD: usize = 3;

/// `spans`, which go through `vectors` in order, each announced well before it is taken.
pub(super) fn announced<S: Source + ?Sized>(
    source: &S,
    vectors: Run,
    spans: impl Iterator<Item = Result<Span>>,
) -> impl Iterator<Item = Result<Span>> {
    let vectors = if source.info().is_remote { vectors } else { 0..0 };
    // Reading will meet any error again, and report it in its turn.
    let (mut steps, mut ends) =
        (plan::quiet_spans(source, vectors, STEP).flatten(), VecDeque::new());
    spans.inspect(move |span| {
        let Ok(span) = span else { return };
        loop {
            ends.retain(|&end| end > span.vectors.start);
            let Some(step) = (ends.len() < LEAD).then(|| steps.next()).flatten() else { return };
            ends.push_back(step.vectors.end);
            _ = source.will_read(&[step.vectors], None);
        }
    })
}
