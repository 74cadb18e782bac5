//! One matrix of a file, without the rest.

use std::path::Path;

use super::read::index;
use crate::formats::hdf5::Node;
use crate::matrix::foreign::{self, Zeros};
use crate::{Axis, Error, Job, Matrix, Order, Result};

/// Opens one matrix of an h5ad file, with its cell and gene names. Nothing is read in bulk until
/// the matrix is read or written.
///
/// `group` is a path in the file, such as `X`, `layers/counts` or `raw/X`. CSC gives a col-major
/// matrix, and CSR and dense arrays a row-major one.
///
/// ```
/// use bpmat::bpcells::{Directory, WriteOptions};
/// use bpmat::formats::h5ad;
/// use bpmat::{DType, Job};
///
/// # let tmp = tempfile::tempdir().unwrap();
/// # let (input, output) = ("../fixtures/cells.h5ad", tmp.path().join("cells"));
/// let counts = h5ad::open_matrix(input, "X")?;
/// let stored = Directory::write(&counts, output, WriteOptions::default(), &Job::new())?;
/// assert_eq!((counts.dtype(), stored.matrix().dtype()), (DType::F32, DType::U32));
/// # Ok::<(), bpmat::Error>(())
/// ```
pub fn open_matrix(path: impl AsRef<Path>, group: &str) -> Result<Matrix> {
    let root = Node::open(path.as_ref())?;
    let Some(node) = find_matrix(&root, group)? else {
        let (path, found) = (root.path().display(), list_matrices(&root)?.join(", "));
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
            && let Some(frame) = find(&root, &format!("{home}/{frame}"))?
        {
            matrix = matrix
                .with_names(axis, index(&frame)?.names())
                .map_err(|error| frame.damaged(error))?;
        }
    }
    Ok(matrix.reading([root.path().into()]))
}

/// Before anndata 0.7, `raw/X` and `raw/var` were `raw.X` and `raw.var`.
fn find(root: &Node, path: &str) -> Result<Option<Node>> {
    root.find(path)?.map_or_else(|| root.find(&path.replace("raw/", "raw.")), |node| Ok(Some(node)))
}

fn find_matrix(root: &Node, path: &str) -> Result<Option<Node>> {
    let Some(node) = find(root, path)? else { return Ok(None) };
    let is_matrix = match node.is_group() {
        true => node.find("indptr")?.is_some() || node.find("indices")?.is_some(),
        false => !node.shape()?.is_empty(),
    };
    Ok(is_matrix.then_some(node))
}

/// The paths that a user might have meant. A MuData file has an AnnData for each modality.
fn list_matrices(root: &Node) -> Result<Vec<String>> {
    let members = |home: &Node, name| home.find(name)?.map_or(Ok(Vec::new()), |all| all.members());
    let mut found = Vec::new();
    for home in std::iter::once(root).chain(&members(root, "mod")?) {
        found.extend(find_matrix(home, "X")?);
        found.extend(find_matrix(home, "raw/X")?);
        found.extend(members(home, "layers")?);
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

pub(super) fn is_sparse(group: &Node, encoding: Option<&str>) -> Result<bool> {
    Ok(matches!(encoding, Some("csr_matrix" | "csc_matrix"))
        || group.text_attribute("h5sparse_format")?.is_some())
}

pub(super) fn sparse(group: &Node, zeros: Zeros) -> Result<Matrix> {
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
            return Err(group.damaged("has no encoding-type attribute, as an h5ad matrix would"));
        }
    };
    let shape = shape.ok_or_else(|| group.damaged("has no shape attribute"))?;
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
