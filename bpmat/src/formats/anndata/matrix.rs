//! One matrix of a file, without the rest.

use super::read::index;
use crate::formats::tree::Node;
use crate::matrix::foreign::{self, Zeros};
use crate::{Axis, Error, Job, Matrix, Order, Result};

/// The matrix at a path such as `X` or `layers/counts`, with its cell and gene names.
pub fn open_matrix(root: &impl Node, group: &str) -> Result<Matrix> {
    let Some(node) = find_matrix(root, group)? else {
        let (path, found) = (root.path().display(), list_matrices(root)?.join(", "));
        let found = if found.is_empty() { "no X, raw/X or layers" } else { &found };
        return Err(Error::Name(format!("{path}: no matrix at {group:?}; the file has {found}")));
    };
    let (home, frames) = frames(node.name());
    // In a graph, a distance of zero is still a neighbour.
    let is_graph = frames[0].is_some() && frames[0] == frames[1];
    let mut matrix = match node.is_group() {
        true => sparse(&node, if is_graph { Zeros::Keep } else { Zeros::Drop })?,
        false => foreign::dense(node.numbers(2)?)?,
    };
    for (axis, frame) in [Axis::Row, Axis::Col].into_iter().zip(frames) {
        if let Some(frame) = frame
            && let Some(frame) = find(root, &format!("{home}/{frame}"))?
        {
            matrix = matrix
                .with_names(axis, index(&frame)?.names())
                .map_err(|error| frame.damaged(error))?;
        }
    }
    Ok(matrix.reading([root.path().into()]))
}

/// Before anndata 0.7, `raw/X` and `raw/var` were `raw.X` and `raw.var`.
fn find<N: Node>(root: &N, path: &str) -> Result<Option<N>> {
    root.find(path)?.map_or_else(|| root.find(&path.replace("raw/", "raw.")), |node| Ok(Some(node)))
}

fn find_matrix<N: Node>(root: &N, path: &str) -> Result<Option<N>> {
    let Some(node) = find(root, path)? else { return Ok(None) };
    let is_matrix = match node.is_group() {
        true => node.has("indptr")? || node.has("indices")?,
        false => !node.shape()?.is_empty(),
    };
    Ok(is_matrix.then_some(node))
}

/// The paths that a user might have meant. A MuData file has an AnnData for each modality.
fn list_matrices(root: &impl Node) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for home in std::iter::once(root).chain(&root.members_of("mod")?) {
        found.extend(find_matrix(home, "X")?);
        found.extend(find_matrix(home, "raw/X")?);
        found.extend(home.members_of("layers")?);
    }
    Ok(found.iter().map(|node| node.name().into()).collect())
}

/// The group of the AnnData that a matrix belongs to, and the frames there that name its two axes.
fn frames(matrix: &str) -> (String, [Option<&'static str>; 2]) {
    let (obs, var) = (Some("obs"), Some("var"));
    let steps: Vec<_> = matrix.split('/').collect();
    let (home, frames) = match steps.as_slice() {
        [home @ .., "layers", _] => (home, [obs, var]),
        [home @ .., "obsp", _] => (home, [obs, obs]),
        [home @ .., "varp", _] => (home, [var, var]),
        [home @ .., "obsm", _] => (home, [obs, None]),
        [home @ .., "raw", "varm", _] => (home, [Some("raw/var"), None]),
        [home @ .., "varm", _] => (home, [var, None]),
        [home @ .., "raw", "X"] | [home @ .., "raw.X"] => (home, [obs, Some("raw/var")]),
        [home @ .., "X"] => (home, [obs, var]),
        _ => (&[][..], [None, None]),
    };
    (home.join("/"), frames)
}

pub(super) fn is_sparse(group: &impl Node, encoding: Option<&str>) -> Result<bool> {
    Ok(matches!(encoding, Some("csr_matrix" | "csc_matrix"))
        || group.text_attribute("h5sparse_format")?.is_some())
}

pub(super) fn sparse(group: &impl Node, zeros: Zeros) -> Result<Matrix> {
    let (encoding, shape) = match group.text_attribute("h5sparse_format")? {
        Some(format) => (Some(format), group.shape_attribute("h5sparse_shape")?),
        None => (group.text_attribute("encoding-type")?, group.shape_attribute("shape")?),
    };
    let order = match encoding.as_deref() {
        Some("csr_matrix" | "csr") => Order::RowMajor,
        Some("csc_matrix" | "csc") => Order::ColMajor,
        Some(other) => {
            return Err(group.damaged(format!("is a {other:?}, not a CSR or CSC matrix")));
        }
        None => {
            return Err(group.damaged("has no encoding-type attribute, as AnnData's matrices do"));
        }
    };
    let shape = shape.ok_or_else(|| group.damaged("has no shape attribute"))?;
    compressed(group, shape, order, zeros)
}

/// The matrix whose `indptr`, `indices` and `data` are in `group`.
pub fn compressed(
    group: &impl Node,
    shape: [usize; 2],
    order: Order,
    zeros: Zeros,
) -> Result<Matrix> {
    let list = |name| group.get(name)?.numbers(1);
    let (offsets, indices) = (list("indptr")?, list("indices")?);
    let matrix =
        foreign::sparse(shape, order, zeros, offsets.clone(), indices.clone(), list("data")?)?;
    // SciPy leaves room to spare in memory, but in a file it means that offsets have been lost.
    match [matrix.most_entries(&Job::new())?, indices.shape()[1] as u64] {
        [used, stored] if used == stored => Ok(matrix),
        [used, stored] => {
            Err(offsets.damaged(format!("ends at {used}, but there are {stored} entries")))
        }
    }
}
