//! A BPCells matrix in an HDF5 group, which has a dataset for each file of a directory.

use super::tree::Node;
use crate::bpcells::from_lists;
use crate::{Axis, Matrix, Result};

/// The groups that hold a matrix: `home` itself, or those up to `depth` levels below it.
pub(super) fn matrices<N: Node>(home: &N, depth: usize) -> Result<Vec<N>> {
    if home.has("idxptr")? {
        return Ok(vec![home.clone()]);
    }
    let mut found = Vec::new();
    for member in home.members()?.iter().filter(|_| depth > 0).take(1 << 8) {
        found.extend(matrices(member, depth - 1)?);
    }
    Ok(found)
}

pub(super) fn open(home: &impl Node) -> Result<Matrix> {
    let group = match &matrices(home, 2)?[..] {
        [only] => only.clone(),
        all => {
            let names = all.iter().map(Node::name).collect::<Vec<_>>().join(", ");
            let cause =
                format!("has several matrices; choose one of {names} with group= or --group");
            return Err(home.damaged(cause));
        }
    };
    let word = |name: &str| match group.text_attribute(name)? {
        Some(word) => Ok(word),
        None => Ok(group.get(name)?.series(None)?.names().first(1)?.concat()),
    };
    let list = |name: &str| group.find(name)?.map(|node| node.numbers(1)).transpose();
    let mut matrix = from_lists(&home.path().join(group.name()), word, list)?;
    for (axis, name) in [(Axis::Row, "row_names"), (Axis::Col, "col_names")] {
        if let Some(node) = group.find(name)?
            && node.shape()? != [0]
        {
            let named = matrix.with_names(axis, node.series(None)?.names());
            matrix = named.map_err(|error| node.damaged(error))?;
        }
    }
    Ok(matrix.reading([home.path().into()]))
}
