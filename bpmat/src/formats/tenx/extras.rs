//! What a file has beside its matrix: flags of barcodes, and all that CellBender inferred.

use std::collections::HashSet;

use crate::dataset::{Group, Part, Series};
use crate::formats::tree::{Content, Node};
use crate::matrix::{Picks, Placement};
use crate::{DType, Result};

/// CellBender's list of the droplets that the arrays beside it are about.
const DROPLETS: &str = "barcode_indices_for_latents";
/// Its one array along the genes.
const AMBIENT: &str = "ambient_expression";
/// Its groups whose lists are not along the cells, whatever their length.
const GENERAL: [&str; 2] = ["global_latents", "metadata"];

/// Adds the arrays among `nodes`, and those of each group among them.
pub(super) fn add<N: Node>(root: &mut Group, nodes: &[N], shape: [usize; 2]) -> Result<()> {
    let (groups, arrays): (Vec<_>, Vec<_>) = nodes.iter().cloned().partition(N::is_group);
    add_arrays(root, &arrays, true, shape)?;
    groups.iter().try_for_each(|group| {
        add_arrays(root, &group.members()?, !GENERAL.contains(&group.own_name()), shape)
    })
}

fn add_arrays(
    root: &mut Group,
    nodes: &[impl Node],
    may_be_of_cells: bool,
    [cells, genes]: [usize; 2],
) -> Result<()> {
    // In a filtered file, they are positions in the unfiltered one, and the arrays are in order.
    let listed = nodes.iter().find(|node| node.own_name() == DROPLETS);
    let droplets = listed.map(|node| positions(node, cells)).transpose()?.flatten();
    let droplets = droplets.map(|list| Placement { targets: Picks::list(list), len: cells });
    for node in nodes {
        let name = node.own_name();
        let part = node.or_unsupported(array(node))?;
        let (home, part) = match (&part, &droplets, &part.shape()[..]) {
            (_, _, &[len]) if name == AMBIENT && len == genes => ("var", part),
            (_, _, []) => ("uns", part),
            _ if !may_be_of_cells => ("uns", part),
            (Part::Array(series), Some(droplets), shape) if shape[0] == droplets.targets.len() => {
                let series = series.conform(&series.ty().with_gaps(shape.len()), name)?;
                (home_of(&series), series.spread(droplets).into())
            }
            (Part::Array(series), _, shape) if shape[0] == cells => (home_of(series), part),
            _ => ("uns", part),
        };
        let home = root.members.entry(home.into()).or_insert(Group::default().into());
        if let Part::Group(home) = home {
            let is_taken = home.members.contains_key(name);
            let name = if is_taken { node.name().replace('/', "_") } else { name.into() };
            home.members.insert(name, part);
        }
    }
    Ok(())
}

fn array(node: &impl Node) -> Result<Part> {
    match node.content()? {
        Content::Nothing => Ok(Part::Null),
        _ => node.series(None).map(Part::Array),
    }
}

fn home_of(series: &Series) -> &'static str {
    if series.shape().len() == 1 { "obs" } else { "obsm" }
}

/// The values of a list, if they are different positions along an axis of `len`.
pub(super) fn positions(node: &impl Node, len: usize) -> Result<Option<Vec<u32>>> {
    let series = node.series(None)?;
    if series.shape().len() != 1 || series.rows() > len {
        return Ok(None);
    }
    let list = series.read_all()?.conform("", &DType::U32.into(), false).ok();
    let mut seen = HashSet::new();
    let list = list.map(|list| list.typed::<u32>().to_vec());
    Ok(list.filter(|list| list.iter().all(|&at| (at as usize) < len && seen.insert(at))))
}
