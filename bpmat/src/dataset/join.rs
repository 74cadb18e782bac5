//! Joining samples: their cells one after another, and their genes aligned by name.
//!
//! All of it is written for cells. Genes are joined by transposing the samples first.

mod align;
mod keys;
mod label;
mod merge;
mod stack;
mod transpose;

use std::sync::Arc;

use align::Genes;
pub(super) use keys::{KeyRule, steps_of};
use serde::{Deserialize, Serialize};
pub(super) use stack::Stacker;

use super::{Dataset, Dim, Group, Part, axes};
use crate::matrix::{Picks, Placement};
use crate::{Axis, Error, Job, Order, Result};

/// What becomes of the genes, and of the annotations of cells, that only some samples have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Join {
    /// They are kept, and are zero or missing for the other samples.
    #[default]
    Outer,
    /// They are left out.
    Inner,
}

impl std::str::FromStr for Join {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "outer" => Ok(Self::Outer),
            "inner" => Ok(Self::Inner),
            _ => Err(Error::Invalid(format!(
                "the join must be \"outer\" or \"inner\", not {text:?}"
            ))),
        }
    }
}

/// How samples are joined. Where an append names nothing, it does as the dataset's last join did.
#[derive(Clone, Debug, Default)]
pub struct JoinOptions {
    /// What to keep.
    pub join: Join,
    /// The column of `var` that tells which genes are the same. Without one, their names do.
    pub on: Option<String>,
    /// The column of `obs` that names each cell's sample. The default is `sample`.
    pub label: Option<String>,
    /// Add no such column.
    pub unlabelled: bool,
    /// Add this and the sample's key to the name of each cell.
    pub index_unique: Option<String>,
    /// Join samples that share almost no genes, or mix counts with other values, all the same.
    pub force: bool,
}

/// One input of a join.
#[derive(Clone, Debug)]
pub struct Sample {
    /// Its cells.
    pub data: Dataset,
    /// What the label column calls them. By default, the part of its path that tells it from the
    /// others, or else its position. A sample that has that column already keeps its own values.
    pub key: Option<String>,
    /// Columns to add to `obs`, each with one value for all its cells.
    pub columns: Vec<(String, String)>,
}

impl From<Dataset> for Sample {
    fn from(data: Dataset) -> Self {
        Self { data, key: None, columns: Vec::new() }
    }
}

impl Sample {
    /// This sample under another key.
    pub fn with_key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }
}

/// What a later append must know of a join. The order of the fields is part of the stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Joined {
    pub label: String,
    pub on: Option<String>,
    pub index_unique: Option<String>,
    /// The values of the label column.
    pub keys: Vec<String>,
    pub rule: KeyRule,
}

/// A lazy dataset with the cells (`Axis::Row`), or the genes, of each sample in turn.
///
/// The other axis keeps the order in which its names first appear. Annotations along it, and in
/// `uns`, are merged where the samples agree. Where they don't, each sample's is kept, with its key
/// added to the name.
pub fn concat(samples: &[Sample], axis: Axis, options: &JoinOptions, job: &Job) -> Result<Dataset> {
    match axis {
        Axis::Row => concat_rows(samples, options, Words::CELLS, job),
        Axis::Col => transpose::concat_genes(samples, options, job),
    }
}

fn concat_rows(
    samples: &[Sample],
    options: &JoinOptions,
    words: Words,
    job: &Job,
) -> Result<Dataset> {
    let plan = Plan::new(None, samples, options, words, job)?;
    let mut root = plan.stack(&plan.inputs)?;
    graft(&mut root, plan.merge(false, job)?);
    let inputs = samples.iter().flat_map(|sample| sample.data.inputs.iter().cloned()).collect();
    Ok(Dataset { joined: plan.joined.map(Arc::new), ..Dataset::assemble(root, inputs) })
}

/// Adds the members of `other`, at any depth.
fn graft(tree: &mut Group, other: Group) {
    for (name, part) in other.members {
        match (tree.members.get_mut(&name), part) {
            (Some(Part::Group(own)), Part::Group(theirs)) => graft(own, theirs),
            (_, part) => _ = tree.members.insert(name, part),
        }
    }
}

/// What the axes really are.
#[derive(Clone, Copy)]
pub(super) struct Words {
    /// The frames of the stacked axis and of the aligned one.
    frames: [&'static str; 2],
    aligned: &'static str,
    /// The order that keeps each cell's entries together.
    order: Order,
}

impl Words {
    pub const CELLS: Self =
        Self { frames: ["obs", "var"], aligned: "gene", order: Order::RowMajor };
    const GENES: Self = Self { frames: ["var", "obs"], aligned: "cell", order: Order::ColMajor };
}

/// The stored dataset that samples are appended to, and the end of the path that it was made from.
pub(super) type Base<'a> = (&'a Dataset, &'a [String]);

/// Samples that are labelled, checked and aligned.
pub(super) struct Plan {
    pub inputs: Vec<Input>,
    pub joined: Option<Joined>,
    /// Along each of [`Dim::GENES`].
    genes: [Option<Genes>; 2],
    join: Join,
    words: Words,
}

pub(super) struct Input {
    /// With its label, and only the genes that stay.
    pub data: Dataset,
    /// Which those were, along each [`Dim`].
    pub kept: [Option<Picks>; 3],
    /// Where they go.
    placements: [Option<Placement>; 3],
    /// The samples in it.
    keys: Vec<String>,
    /// What tells its annotations from others of the same name. A base's need nothing.
    suffix: Option<String>,
    /// What errors call it.
    pub name: String,
}

impl Plan {
    pub fn new(
        base: Option<Base>,
        samples: &[Sample],
        options: &JoinOptions,
        words: Words,
        job: &Job,
    ) -> Result<Self> {
        if samples.is_empty() {
            return Err(Error::Invalid("there are no samples to join".into()));
        }
        samples.iter().try_for_each(|sample| sample.data.check())?;
        let (mut inputs, joined) = label::label(base, samples, options, words)?;
        let on = joined.as_ref().map_or(options.on.as_deref(), |joined| joined.on.as_deref());
        let aligner = align::Aligner { on, join: options.join, force: options.force, words, job };
        let genes =
            [aligner.align(&mut inputs, Dim::Var)?, aligner.align(&mut inputs, Dim::RawVar)?];
        if !options.force {
            refuse_mixed_values(&inputs, job)?;
        }
        for input in inputs.iter_mut().filter(|input| input.kept.iter().any(Option::is_some)) {
            input.data = input.data.pick(&input.kept);
        }
        Ok(Self { inputs, joined, genes, join: options.join, words })
    }

    /// The number of genes along an axis, if the result has it.
    pub fn len(&self, dim: Dim) -> Option<usize> {
        self.genes[dim as usize - 1].as_ref().map(|genes| genes.index.rows())
    }

    /// All that lies along the cells of some of the inputs.
    pub fn stack(&self, inputs: &[Input]) -> Result<Group> {
        let trees =
            inputs.iter().map(|input| input.along_cells(self)).collect::<Result<Vec<_>>>()?;
        let parts = inputs
            .iter()
            .zip(&trees)
            .map(|(input, tree)| (tree, input.data.shape()[0], &*input.name));
        self.stacker().stack(parts)
    }

    pub fn stacker(&self) -> Stacker {
        Stacker { join: self.join, order: self.words.order }
    }
}

impl Input {
    fn placements(&self, address: &[String]) -> [Option<&Placement>; 2] {
        axes(address).map(|dim| self.placements[dim? as usize].as_ref())
    }

    /// Its parts that have a row for each cell, with their genes in place.
    fn along_cells(&self, plan: &Plan) -> Result<Group> {
        let mut tree = Group::default();
        for (address, part) in
            tops(self.data.root(), plan).filter(|(address, _)| is_along_cells(address))
        {
            graft(
                &mut tree,
                nest(&address, super::spread(part, &address, self.placements(&address))?),
            );
        }
        Ok(tree)
    }
}

pub(super) fn is_along_cells(address: &[String]) -> bool {
    axes(address)[0] == Some(Dim::Obs)
}

/// The members of the root, with those of `raw` in its place if the result has one.
fn tops<'a>(
    root: &'a Group,
    plan: &Plan,
) -> impl Iterator<Item = (Vec<String>, &'a Part)> + use<'a> {
    let raw = root.get(&["raw"]).and_then(Part::group).filter(|_| plan.len(Dim::RawVar).is_some());
    let raw = raw
        .into_iter()
        .flat_map(|raw| &raw.members)
        .map(|(name, part)| (vec!["raw".into(), name.clone()], part));
    root.members
        .iter()
        .filter(|(name, _)| *name != "raw")
        .map(|(name, part)| (vec![name.clone()], part))
        .chain(raw)
}

/// A tree with just one part.
fn nest(address: &[impl AsRef<str>], part: Part) -> Group {
    let inner = match address {
        [_] => part,
        _ => nest(&address[1..], part).into(),
    };
    Group::default().with(address[0].as_ref(), inner)
}

/// Counts beside normalised values make a matrix that no analysis can use.
fn refuse_mixed_values(inputs: &[Input], job: &Job) -> Result<()> {
    let judge = |input: &Input| {
        let (mut verdicts, job) = (Vec::new(), Job::new().with_threads(1));
        for (address, part) in input.data.root().walk() {
            if let (Some(matrix), [Some(Dim::Obs), Some(Dim::Var | Dim::RawVar)]) =
                (part.matrix(), axes(&address))
            {
                verdicts.extend(matrix.seems_whole(&job)?.map(|is_whole| (address, is_whole)));
            }
        }
        Ok((verdicts, 1))
    };
    let verdicts =
        job.map("checking samples", inputs.len() as u64, inputs.iter().map(Ok), judge)?;
    let mut first = std::collections::HashMap::new();
    for (input, verdicts) in inputs.iter().zip(&verdicts) {
        for (address, is_whole) in verdicts {
            let (other, was_whole) = *first.entry(address).or_insert((input, is_whole));
            if is_whole != was_whole {
                let (counts, fractions) = if *is_whole { (input, other) } else { (other, input) };
                return Err(Error::Invalid(format!(
                    "{} holds counts in {}, but fractions in {}, as if it were normalised. Name the \
                     layer that has the counts with layer= or --layer, or go ahead with force=True or --force",
                    address.join("/"),
                    counts.name,
                    fractions.name
                )));
            }
        }
    }
    Ok(())
}
