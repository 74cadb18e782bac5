//! What an expression over a matrix's entries can draw on, and the views that compute one.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::{Axis, Matrix, view};
use crate::expr::{Program, Term};
use crate::{Column, Result};

/// A leaf of an expression over entries. It is in terms of storage, so transposing leaves it alone.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Input {
    Entry,
    Vector(Along, Vector),
}

/// What a [`Vector`] has a value for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Along {
    /// It is one value for all.
    Neither,
    Major,
    Minor,
}

/// Numbers that are equal only to themselves.
#[derive(Clone)]
pub(crate) struct Vector(pub Arc<Column>);

impl PartialEq for Vector {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Vector {}

impl Hash for Vector {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl Matrix {
    /// How values for each row, or for each column, lie in its storage.
    pub(crate) fn along(&self, axis: Axis) -> Along {
        if axis == self.order.major() { Along::Major } else { Along::Minor }
    }

    /// Whether the two are one handle, and so have their entries in the same places.
    pub(crate) fn is(&self, other: &Self) -> bool {
        self.source.is(&other.source) && self.order == other.order
    }

    /// A lazy view with `term` of each entry. Results of zero stay, unless it is to `drop_zeros`.
    pub(crate) fn map(&self, term: &Term<Input>, drop_zeros: bool) -> Result<Self> {
        let program = Arc::new(Program::new(term)?);
        let source =
            self.source.map(move |inner, _| Ok(view::map(inner, program.clone(), drop_zeros)));
        Ok(Self { source, dtype: term.dtype(), ..self.clone() })
    }

    /// A lazy view with an entry everywhere. New ones come from `values`, which are of its type.
    pub(crate) fn filled(&self, along: Along, values: Vector) -> Self {
        let source =
            self.source.map(move |inner, _| Ok(view::fill(inner, along, values.0.clone())));
        Self { source, ..self.clone() }
    }
}
