//! The engine of lazy expressions: elementwise functions with NumPy's rules, fused over flat lists.
//!
//! It knows nothing of where values come from. A client builds a [`Term`] over leaves of its own,
//! by hand or from text, compiles it to a [`Program`], and runs that on any stretch of values: a
//! tile of a dense array, some rows of a table, or the entries of a sparse matrix.

mod bind;
mod bounds;
mod condition;
mod fold;
mod function;
mod kernel;
mod lower;
mod parse;
mod program;
mod term;
mod token;

pub(crate) use bind::bind;
pub(crate) use bounds::Bounds;
pub(crate) use condition::{Condition, FieldType, chosen};
pub(crate) use fold::{Fold, Partial};
pub use function::Function;
pub(crate) use program::Program;
pub(crate) use term::{Node, Term, show_shape};
