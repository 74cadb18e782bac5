//! Joining along the genes, as a join of cells with the axes swapped.

use super::{Join, JoinOptions, Sample, Words, concat_rows};
use crate::dataset::{Dataset, Group, Part};
use crate::{Column, Job, Result};

pub(super) fn concat_genes(
    samples: &[Sample],
    options: &JoinOptions,
    job: &Job,
) -> Result<Dataset> {
    let concat = |tree_of: &dyn Fn(&Group) -> Group, options: &JoinOptions| {
        let swap = |sample: &Sample| {
            let data = Dataset {
                joined: None,
                ..sample.data.with_root(swapped(&tree_of(sample.data.root())))
            };
            Sample { data, ..sample.clone() }
        };
        concat_rows(&samples.iter().map(swap).collect::<Vec<_>>(), options, Words::GENES, job)
    };
    let main = concat(&Group::clone, options)?;
    let mut root = swapped(main.root());

    let with_raw =
        samples.iter().filter(|sample| sample.data.root().get(&["raw"]).is_some()).count();
    if with_raw == samples.len() || (with_raw > 0 && options.join == Join::Outer) {
        // With the same `obs`, its cells come out as the others did.
        let raw_of = |root: &Group| {
            let none = || Group::default().with("var", Group::frame(Column::from_strings([""; 0])));
            let raw = root.get(&["raw"]).and_then(Part::group).cloned().unwrap_or_else(none);
            raw.with("obs", root.members["obs"].clone())
        };
        let mut raw = swapped(concat(&raw_of, options)?.root());
        raw.members.retain(|name, _| !name.starts_with("obs"));
        root = root.with("raw", raw);
    }
    Ok(Dataset::assemble(root, main.inputs))
}

/// The tree with cells and genes changed round, and without `raw`.
fn swapped(root: &Group) -> Group {
    let flip = |part: &Part| match part {
        Part::Matrix(matrix, form) => Part::Matrix(matrix.t(), *form),
        other => other.clone(),
    };
    let member = |(name, part): (&String, &Part)| match (name.split_at_checked(3), part) {
        (Some(("obs", rest)), _) => (format!("var{rest}"), part.clone()),
        (Some(("var", rest)), _) => (format!("obs{rest}"), part.clone()),
        (_, Part::Group(layers)) if name == "layers" => {
            (name.clone(), layers.map(&[], &|_, layer| flip(layer)).into())
        }
        _ => (name.clone(), flip(part)),
    };
    Group {
        members: root.members.iter().filter(|(name, _)| *name != "raw").map(member).collect(),
        ..Group::default()
    }
}
