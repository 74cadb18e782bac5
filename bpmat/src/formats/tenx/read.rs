//! The matrices, their barcodes and their features.

use super::{FEATURES, TAG_KEYS, extras};
use crate::dataset::{self, Dataset, Group, INDEX, JoinOptions, MEASURED, Sample, Series};
use crate::formats::anndata::compressed;
use crate::formats::features::SYMBOLS;
use crate::formats::tree::Node;
use crate::matrix::foreign::Zeros;
use crate::{Axis, Column, DType, Job, Order, Result};

/// The groups that hold a matrix: `home` itself, or those in it. Before Cell Ranger 3 there was one
/// for each genome.
pub fn matrices<N: Node>(home: &N) -> Result<Vec<N>> {
    let mut found = Vec::new();
    for node in std::iter::once(home.clone()).chain(home.members()?) {
        if node.has("indptr")? && node.has("shape")? {
            found.push(node);
        }
    }
    Ok(found)
}

pub fn open(home: &impl Node, job: &Job) -> Result<Dataset> {
    let groups = matrices(home)?;
    if let [only] = &groups[..] {
        let others = home.members()?.into_iter().filter(|node| node.name() != only.name());
        let others: Vec<_> = others.filter(|_| home.name() != only.name()).collect();
        return Dataset::in_file(tree(only, &others)?, home.path());
    }
    let genome = |group: &_| {
        let data = Dataset::in_file(tree(group, &[])?, home.path())?;
        Ok(Sample::from(data).with_key(Node::own_name(group)))
    };
    // A filtered file lists each barcode under the genomes that it was called a cell of.
    let options = JoinOptions { label: Some("genome".into()), force: true, ..Default::default() };
    let genomes = groups.iter().map(genome).collect::<Result<Vec<_>>>()?;
    let all = dataset::concat(&genomes, Axis::Col, &options, job)?;
    Ok(all.without(&[format!("obsm/{MEASURED}")], false)?.reading([home.path().into()]))
}

/// One matrix, with what else is in its group and in `others`.
fn tree<N: Node>(group: &N, others: &[N]) -> Result<Group> {
    let shape @ [cells, genes] = shape(&group.get("shape")?)?;
    let names = |name: &str, len: usize| match group.find(name)? {
        Some(node) => list(&node, len),
        None => Ok(Series::positions(len)),
    };
    let obs = Group::frame(names("barcodes", cells)?);
    let var = match group.find("features")? {
        Some(features) => features_frame(&features, genes)?,
        None if group.has("gene_names")? && group.has("genes")? => {
            Group::frame(names("genes", genes)?).with(SYMBOLS, names("gene_names", genes)?)
        }
        None if group.has("gene_names")? => Group::frame(names("gene_names", genes)?),
        None => Group::frame(names("genes", genes)?),
    };
    let x = compressed(group, shape, Order::RowMajor, Zeros::Drop)?;
    let mut root = Group::default().with("X", x).with("obs", obs).with("var", var);

    const READ: [&str; 8] =
        ["barcodes", "data", "features", "gene_names", "genes", "indices", "indptr", "shape"];
    let mut rest = group.members()?;
    rest.retain(|node| !READ.contains(&node.own_name()));
    extras::add(&mut root, &rest, shape)?;
    extras::add(&mut root, others, shape).map(|()| root)
}

/// Cells by genes. The file has it the other way round.
fn shape(node: &impl Node) -> Result<[usize; 2]> {
    let lens = list(node, 2)?.read_all()?.conform("shape", &DType::U32.into(), false);
    let lens = lens.map_err(|error| node.damaged(error))?;
    Ok([1, 0].map(|i| lens.typed::<u32>()[i] as usize))
}

fn list(node: &impl Node, len: usize) -> Result<Series> {
    match node.series(None)? {
        series if series.shape() == [len] => Ok(series),
        series => Err(node.damaged(format!("its shape is {:?}, not [{len}]", series.shape()))),
    }
}

fn features_frame(features: &impl Node, genes: usize) -> Result<Group> {
    // CellBender leaves out the ids if its input had none.
    let ids = features.find("id")?.map_or_else(|| features.get("name"), Ok)?;
    let mut var = Group::frame(list(&ids, genes)?);
    for (own, name) in FEATURES.into_iter().filter(|(_, name)| *name != INDEX) {
        var.members.extend(match features.find(own)? {
            Some(node) => Some((name.into(), list(&node, genes)?.into())),
            None => None,
        });
    }
    for node in features.members()? {
        let name = node.own_name();
        if name == "target_sets" && node.is_group() {
            for set in node.members()? {
                let members = target_set(&set, genes).map(Into::into);
                var.members.entry(set.own_name().into()).or_insert(set.or_unsupported(members)?);
            }
        } else if name != TAG_KEYS && FEATURES.iter().all(|(own, _)| *own != name) {
            let tag = node.or_unsupported(list(&node, genes).map(Into::into))?;
            var.members.entry(name.into()).or_insert(tag);
        }
    }
    Ok(var)
}

/// A panel lists its features by position, which a selection of genes would make untrue.
fn target_set(set: &impl Node, genes: usize) -> Result<Series> {
    let mut flags = vec![crate::Bool(0); genes];
    let positions = extras::positions(set, genes)?;
    let positions = positions.ok_or_else(|| set.damaged("it is not a list of features"))?;
    positions.iter().for_each(|&gene| flags[gene as usize] = crate::Bool(1));
    Ok(Column::from(flags).into())
}
