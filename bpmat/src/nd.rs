//! Compressed arrays with NumPy's manners, and lazy expressions over them.
//!
//! An [`NdArray`] is a dense [`Array`](crate::array::Array) of numbers, in memory or on disk.
//! Operators and functions make an [`Expr`], which does nothing until it is read, computed into
//! another array, or reduced. It then goes a tile at a time on all threads, so that its operands
//! need not fit in memory.
//!
//! ```
//! use bpmat::nd::{Expr, Index, NdArray, Options, Reduction};
//! use bpmat::{DType, Job};
//! use ndarray::array;
//!
//! # let tmp = tempfile::tempdir().unwrap();
//! # let path = tmp.path().join("a");
//! let job = Job::new();
//! let ramp = Expr::arange(0, 6, 1, DType::F32, Some(&[2, 3]))?;
//! let a = ramp.compute(&[], &Options::at(&path), &job)?;
//!
//! let c = &a * &a + 2 * &a + Expr::from(array![1u8, 2, 3]);
//! assert_eq!(c.to_ndarray::<f32>(&[], &job)?, array![[1., 5., 11.], [16., 26., 38.]].into_dyn());
//! let corner = c.to_ndarray::<f32>(&[Index::At(-1), (1..).into()], &job)?;
//! assert_eq!(corner, array![26., 38.].into_dyn());
//!
//! let large = c.filter(&NdArray::open(&path)?.expr().greater(3))?;
//! assert_eq!(large.reduce(Reduction::Sum, None, false, &job)?.to_scalar::<f32>(&job)?, 64.0);
//! # Ok::<(), bpmat::Error>(())
//! ```

mod array;
mod assembly;
mod assign;
mod blocks;
mod create;
mod evaluate;
mod expr;
mod filter;
mod index;
mod operand;
mod operators;
mod ramps;
mod records;
mod reduce;
mod saved;

pub use array::NdArray;
pub use assembly::Assembly;
pub use create::Options;
pub use expr::Expr;
pub use index::Index;
pub use records::into_records;
pub use reduce::Reduction;

pub use crate::expr::Function;

type Term = crate::expr::Term<operand::Operand>;
type Program = crate::expr::Program<operand::Operand>;
