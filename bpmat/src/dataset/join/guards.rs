//! Joins of matrices that are more likely a mistake than a wish.

use std::collections::HashMap;

use super::Input;
use crate::dataset::{Dim, axes};
use crate::runtime::side_by_side;
use crate::{Error, Job, Result};

pub(super) const GO_AHEAD: &str = "go ahead with force=True or --force";

/// The result would have no `X`, or zeros for some cells.
pub(super) fn refuse_missing_x(inputs: &[Input]) -> Result<()> {
    match [true, false].map(|has_x| inputs.iter().find(|input| input.data.x().is_some() == has_x)) {
        [Some(with), Some(without)] => Err(Error::Invalid(format!(
            "{} has no X, but {} has. Name the layer to use with layer= or --layer, or {GO_AHEAD}",
            without.name, with.name
        ))),
        _ => Ok(()),
    }
}

/// Counts beside normalised values make a matrix that no analysis can use.
pub(super) fn refuse_mixed_values(inputs: &[Input], job: &Job) -> Result<()> {
    let judge = |input: &Input| {
        let (mut verdicts, job) = (Vec::new(), Job::new().with_threads(1));
        for (address, part) in input.data.root().walk() {
            if let (Some(matrix), [Some(Dim::Obs), Some(Dim::Var | Dim::RawVar)]) =
                (part.matrix(), axes(&address))
            {
                verdicts.extend(matrix.seems_whole(&job)?.map(|is_whole| (address, is_whole)));
            }
        }
        Ok(verdicts)
    };
    // Those of a group wait for a server together.
    let groups = inputs.chunks(inputs.len().div_ceil(job.threads()).clamp(1, 128)).map(Ok);
    let verdicts = job.map("checking samples", inputs.len() as u64, groups, |group| {
        Ok((side_by_side(group, judge)?, group.len() as u64))
    })?;
    let mut first = HashMap::new();
    for (input, verdicts) in inputs.iter().zip(verdicts.iter().flatten()) {
        for (address, is_whole) in verdicts {
            let (other, was_whole) = *first.entry(address).or_insert((input, is_whole));
            if is_whole != was_whole {
                let (counts, fractions) = if *is_whole { (input, other) } else { (other, input) };
                return Err(Error::Invalid(format!(
                    "{} holds counts in {}, but fractions in {}, as if it were normalised. Name \
                     the layer that has the counts with layer= or --layer, or {GO_AHEAD}",
                    address.join("/"),
                    counts.name,
                    fractions.name
                )));
            }
        }
    }
    Ok(())
}
