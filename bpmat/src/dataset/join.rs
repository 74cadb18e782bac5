//! Joining samples: their cells one after another, and their genes aligned by name.
//!
//! All of it is written for cells. Genes are joined by transposing the samples first.

mod align;
mod guards;
mod keys;
mod label;
mod merge;
mod stack;
mod transpose;

use align::Genes;
pub(super) use keys::{KeyRule, steps_of};
use serde::{Deserialize, Serialize};
use stack::Stacker;

use super::{Dataset, Dim, Group, Inputs, Part, axes};
use crate::matrix::{Picks, Placement};
use crate::{Axis, Error, Job, Order, Result};

/// What becomes of the genes, and of the annotations of cells, that only some samples have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Join {
    /// They are kept, and are zero or missing for the other samples.
    #[default]
    Outer,
    /// They are left out. An append leaves out only genes.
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
    /// others, or else its position in a `concat`
    /// and a hash of its cells in an append. A sample that has that column already keeps its own
    /// values.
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
    /// The values of the label column, unless they have to be counted again.
    pub keys: Option<Vec<String>>,
    pub rule: KeyRule,
}

impl Joined {
    /// For after the label column has changed, or lost cells.
    pub fn without_keys(&self) -> Self {
        Self { keys: None, ..self.clone() }
    }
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
    Plan::new(None, samples, options, words, job)?.dataset(job)
}

/// The cells of each tree in turn. Each comes with their number, and what errors call it.
pub(crate) fn stack_cells<'a>(
    trees: impl Iterator<Item = (&'a Group, usize, &'a str)>,
) -> Result<Group> {
    Stacker { join: Join::Outer, order: Order::RowMajor }.stack(trees)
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
    pub joined: Joined,
    /// Along each of [`Dim::GENES`].
    genes: [Option<Genes>; 2],
    /// For the annotations of cells.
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
    /// What tells its annotations from others of the same name.
    suffix: String,
    /// It is the dataset that is appended to, whose annotations keep their names.
    is_base: bool,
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
        let on = joined.on.as_deref();
        // An append never takes annotations away, so there an inner join is of the genes alone.
        let join = if base.is_some() { Join::Outer } else { options.join };
        if join == Join::Inner
            && inputs.iter().any(|input| input.data.root().get(&["raw"]).is_none())
        {
            for input in &mut inputs {
                input.data = input.data.without(&["raw"], false)?;
            }
        }
        let aligner = align::Aligner { on, join: options.join, force: options.force, words, job };
        let genes =
            [aligner.align(&mut inputs, Dim::Var)?, aligner.align(&mut inputs, Dim::RawVar)?];
        if !options.force {
            guards::refuse_missing_x(&inputs)?;
            guards::refuse_mixed_values(&inputs, job)?;
        }
        for input in inputs.iter_mut().filter(|input| input.kept.iter().any(Option::is_some)) {
            input.data = input.data.pick(&input.kept);
        }
        Ok(Self { inputs, joined, genes, join, words })
    }

    /// The lazy result.
    pub fn dataset(&self, job: &Job) -> Result<Dataset> {
        let mut root = self.stack(&self.inputs)?;
        graft(&mut root, self.merge(false, job)?);
        let all = || self.inputs.iter().map(|input| &input.data.inputs);
        let paths = all().flat_map(|inputs| inputs.paths.iter().cloned()).collect();
        let inputs =
            Inputs { paths, stores: all().flat_map(|inputs| inputs.stores.clone()).collect() };
        Ok(Dataset { joined: Some(self.joined.clone().into()), ..Dataset::assemble(root, inputs) })
    }

    /// The number of genes along an axis, if the result has it.
    pub fn len(&self, dim: Dim) -> Option<usize> {
        self.genes[dim as usize - 1].as_ref().map(|genes| genes.index.rows())
    }

    /// All that lies along the cells of some of the inputs.
    pub fn stack(&self, inputs: &[Input]) -> Result<Group> {
        let trees = inputs.iter().map(|input| input.along_cells()).collect::<Result<Vec<_>>>()?;
        let parts = inputs
            .iter()
            .zip(&trees)
            .map(|(input, tree)| (tree, input.data.shape()[0], &*input.name));
        Stacker { join: self.join, order: self.words.order }.stack(parts)
    }
}

impl Input {
    /// Where each of the `own` genes that it came with goes. Those that don't stay follow all that do.
    pub fn targets(&self, dim: Dim, own: usize) -> Vec<u32> {
        let Some(Placement { targets, len }) = &self.placements[dim as usize] else {
            return Vec::new();
        };
        let (mut all, mut spare) = (vec![None; own], *len as u32..);
        let kept = self.kept[dim as usize].clone().unwrap_or(Picks::Range(0..own));
        kept.positions()
            .zip(targets.positions())
            .for_each(|(gene, at)| all[gene] = Some(at as u32));
        all.into_iter().filter_map(|target| target.or_else(|| spare.next())).collect()
    }

    fn placements(&self, address: &[String]) -> [Option<&Placement>; 2] {
        axes(address).map(|dim| self.placements[dim? as usize].as_ref())
    }

    /// Its parts that have a row for each cell, with their genes in place.
    fn along_cells(&self) -> Result<Group> {
        let mut tree = Group::default();
        for (address, part) in tops(self.data.root()).filter(|(address, _)| is_along_cells(address))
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

/// The members of the root, with those of `raw` in its place.
fn tops(root: &Group) -> impl Iterator<Item = (Vec<String>, &Part)> {
    let raw = root.get(&["raw"]).and_then(Part::group);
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
