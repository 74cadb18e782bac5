//! Stacking matrices: their shapes, names, orders and types are brought into line here.

use super::lazy::Lazy;
use super::{Axis, Matrix, Names, view};
use crate::{DType, Error, Result};

impl Matrix {
    /// A lazy view of `parts` side by side. See [`Matrix::stack`].
    pub fn hstack(parts: &[Self]) -> Result<Self> {
        Self::stack(parts, Axis::Col)
    }

    /// A lazy view of `parts` one below another. See [`Matrix::stack`].
    ///
    /// ```
    /// use bpmat::{Job, Matrix};
    /// use ndarray::array;
    ///
    /// let counts = Matrix::try_from(array![[1u32, 0]])?;
    /// let column = Matrix::try_from(array![[0.5f32], [-2.0]])?;
    /// let stacked = Matrix::vstack(&[counts, column.t()])?.to_ndarray::<f32>(&Job::new())?;
    /// assert_eq!(stacked, array![[1.0, 0.0], [0.5, -2.0]]);
    /// # Ok::<(), bpmat::Error>(())
    /// ```
    pub fn vstack(parts: &[Self]) -> Result<Self> {
        Self::stack(parts, Axis::Row)
    }

    /// A lazy view with the rows, or the columns, of each of `parts` in turn.
    ///
    /// It has the storage order of the first part, and `f64` values if the parts' types differ.
    /// On the other axis, all parts that have names must have the same ones. Along `axis`, a part
    /// without names gets empty ones if any other part has some.
    pub fn stack(parts: &[Self], axis: Axis) -> Result<Self> {
        let Some(first) = parts.first() else {
            return Err(Error::Invalid("there are no matrices to stack".into()));
        };
        let (along, shared) = (axis as usize, axis.other() as usize);
        if let Some(odd) = parts.iter().position(|part| part.shape[shared] != first.shape[shared]) {
            let (len, expected) = (parts[odd].shape[shared], first.shape[shared]);
            let (odd, first, shared) = (describe(parts, odd), describe(parts, 0), axis.other());
            return Err(Error::Invalid(format!(
                "cannot stack: {odd} has {len} {shared}s, but {first} has {expected}"
            )));
        }
        let mut shape = first.shape;
        shape[along] = parts.iter().map(|part| part.shape[along]).sum();
        super::check_shape(shape).map_err(Error::Invalid)?;

        let mut names = [None, None];
        names[shared] = shared_names(parts, axis.other())?;
        if parts.iter().any(|part| part.names(axis).is_some()) {
            let or_blank = |part: &Self| {
                part.names(axis).cloned().unwrap_or_else(|| Names::blank(part.shape[along]))
            };
            names[along] = Some(Names::chain(parts.iter().map(or_blank).collect()));
        }

        let order = first.order;
        let is_uniform = parts.iter().all(|part| part.dtype == first.dtype);
        let dtype = if is_uniform { first.dtype } else { DType::F64 };
        let sources: Vec<_> =
            parts.iter().map(|part| part.with_order(order).cast(dtype).source).collect();
        let stack = if order.major() == axis { view::chain } else { view::splice };
        let source = Lazy::new(move |job| {
            sources.iter().map(|source| source.get(job)).collect::<Result<_>>().map(stack)
        });
        let inputs = parts.iter().flat_map(|part| part.inputs.iter().cloned()).collect();

        Ok(Self { source, shape, order, dtype, names, inputs })
    }
}

fn describe(parts: &[Matrix], i: usize) -> String {
    match parts[i].only_input() {
        Some(path) => format!("input {} ({})", i + 1, path.display()),
        None => format!("input {}", i + 1),
    }
}

fn shared_names(parts: &[Matrix], axis: Axis) -> Result<Option<Names>> {
    let mut named = parts.iter().enumerate().filter_map(|(i, part)| Some((i, part.names(axis)?)));
    let Some((first, names)) = named.next() else { return Ok(None) };
    let mut expected = None;
    for (i, others) in named {
        let expected = match expected {
            Some(expected) => expected,
            None => *expected.insert(names.digest()?),
        };
        if others.digest()? != expected {
            let pairs = names.to_vec()?.into_iter().zip(others.to_vec()?);
            let (at, (ours, theirs)) =
                pairs.enumerate().find(|(_, (a, b))| a != b).unwrap_or_default();
            let (first, other) = (describe(parts, first), describe(parts, i));
            return Err(Error::Invalid(format!(
                "cannot stack: the {axis} names differ: \
                 {axis} {at} is {ours:?} in {first}, but {theirs:?} in {other}"
            )));
        }
    }
    Ok(Some(names.clone()))
}
