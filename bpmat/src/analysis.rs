//! From counts to principal components, without loading the matrix. Definitions and the names of
//! columns are scanpy's.
//!
//! A [`LazyMatrix`] is a [`Matrix`](crate::Matrix) seen through an expression. Each statistic or
//! product of one is a single pass over the stored entries, and is the same on any number of
//! threads.
//!
//! ```
//! use bpmat::analysis::{LazyMatrix, PcaOptions, Statistic};
//! use bpmat::{Axis, Job, Matrix};
//! use ndarray::array;
//!
//! let job = Job::new();
//! let counts = Matrix::try_from(array![[1u32, 0, 3], [0, 2, 2], [4, 4, 0], [0, 0, 9]])?;
//! let x = LazyMatrix::from(counts).normalize_total(Some(4.0), &job)?;
//! assert_eq!(x.statistic(Some(Axis::Col), Statistic::Sum, &job)?, [3.0, 4.0, 9.0]);
//!
//! let pca = x.log1p()?.pca(&PcaOptions { components: Some(2), ..Default::default() }, &job)?;
//! assert_eq!(pca.scores.dim(), (4, 2));
//! # Ok::<(), bpmat::Error>(())
//! ```

mod cluster;
mod coverage;
mod eigen;
mod gaps;
mod gram;
mod groups;
mod lazy;
mod loess;
mod normalize;
mod pca;
mod pipeline;
mod product;
mod qc;
mod stats;
mod table;
mod tally;
mod variable;

pub use cluster::Workers;
pub use groups::Groups;
pub use lazy::{LazyMatrix, Operand};
pub use pca::{Pca, PcaOptions};
pub use pipeline::Pipeline;
pub use qc::{GeneSet, QcOptions};
pub use stats::Statistic;
pub use table::{Table, labelled, summarize};
pub use variable::{Flavor, VariableOptions};
