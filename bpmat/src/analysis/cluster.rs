//! Passes that other processes make, each over some of the rows.
//!
//! Every method stays as it is. A matrix that is [on workers](LazyMatrix::on) notes what is made of it,
//! and where it would add itself up, they repeat those steps and run the same kernel.

use std::ops::Range;
use std::sync::Arc;

use ndarray::Array2;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{LazyMatrix, Operand, Statistic};
use crate::dtype::with_dtype;
use crate::fragment::{decode, encode};
use crate::matrix::Picks;
use crate::{Axis, Column, DType, Error, Job, Result, Scalar};

/// Processes that can each open the same matrix.
pub trait Workers: Send + Sync {
    /// Has each stretch of the rows [answer](LazyMatrix::answer) a question, and passes on the answers
    /// in the order of the rows.
    fn ask(
        &self,
        question: &[u8],
        hear: &mut (dyn FnMut(&[u8]) -> Result<()> + Send),
    ) -> Result<()>;
}

/// The workers that have a matrix, and what has been made of it since.
pub(super) struct Cluster {
    workers: Arc<dyn Workers>,
    steps: Vec<Arc<Step>>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Step {
    With(String, Vec<Argument>),
    Cast(DType),
    Genes(Vec<u32>),
    Densified,
    ByRows,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Argument {
    Number(Scalar),
    Values(DType, Vec<u8>, Option<Axis>),
}

/// A table of numbers: its width, and its rows end to end.
#[derive(Serialize, Deserialize)]
pub(super) struct Flat(usize, pub Vec<f64>);

#[derive(Serialize, Deserialize)]
pub(super) enum Pass {
    Tallies(Vec<(Option<Axis>, Statistic)>),
    Dot(Flat),
    Gram { densities: Vec<f64> },
    Scatter { block: Flat, mean: Vec<f64> },
}

impl Flat {
    pub fn new(table: ndarray::ArrayView2<f64>) -> Self {
        Self(table.ncols(), table.iter().copied().collect())
    }

    pub fn table(self, rows: usize) -> Result<Array2<f64>> {
        Array2::from_shape_vec((rows, self.0), self.1).map_err(|e| Error::Invalid(e.to_string()))
    }
}

impl Argument {
    /// `None` for a matrix, which no question can hold.
    pub fn of(operand: &Operand) -> Option<Self> {
        match operand {
            Operand::Matrix(_) => None,
            Operand::Number(number) => Some(Self::Number(number.clone())),
            Operand::Values(values, axis) => {
                Some(Self::Values(values.kind().dtype()?, values.bytes().into(), *axis))
            }
        }
    }

    fn operand(self, rows: &Range<usize>) -> Result<Operand> {
        let (dtype, bytes, axis) = match self {
            Self::Number(number) => return Ok(Operand::Number(number)),
            Self::Values(dtype, bytes, axis) => (dtype, bytes, axis),
        };
        let all: Column =
            with_dtype!(dtype, T => bytemuck::pod_collect_to_vec::<u8, T>(&bytes).into());
        Ok(Operand::Values(
            if axis == Some(Axis::Row) { all.slice(rows.clone())? } else { all },
            axis,
        ))
    }
}

impl Cluster {
    pub fn then(&self, step: Step) -> Self {
        Self { workers: self.workers.clone(), steps: [&self.steps[..], &[step.into()]].concat() }
    }

    /// What `merge` makes of the answers, of which there must be one.
    pub fn ask<T: DeserializeOwned + Send>(&self, pass: Pass, merge: fn(&mut T, T)) -> Result<T> {
        let (steps, mut total) = (Vec::from_iter(self.steps.iter().map(|step| &**step)), None);
        self.workers.ask(&encode(&(steps, pass))?, &mut |answer| {
            match (&mut total, decode(answer).map_err(Error::Invalid)?) {
                (Some(total), part) => merge(total, part),
                (total, first) => *total = Some(first),
            }
            Ok(())
        })?;
        total.ok_or_else(|| Error::Invalid("no worker answered".into()))
    }

    /// The sum of tables.
    pub fn add_up(&self, pass: Pass) -> Result<Flat> {
        self.ask(pass, |total: &mut Flat, part| {
            total.1.iter_mut().zip(part.1).for_each(|(a, b)| *a += b)
        })
    }
}

impl LazyMatrix {
    /// This matrix, with its statistics, its products and its PCA computed by `workers`, and so too
    /// the passes of [`normalize_total`](Self::normalize_total), [`scale`](Self::scale) and Seurat's
    /// variable genes without batches. All else is computed here.
    pub fn on(&self, workers: Arc<dyn Workers>) -> Self {
        self.clone().with_cluster(Some(Cluster { workers, steps: Vec::new() }))
    }

    /// A worker's part of a pass. `self` is all of the matrix.
    pub fn answer(&self, rows: Range<usize>, question: &[u8], job: &Job) -> Result<Vec<u8>> {
        let (steps, pass): (Vec<Step>, Pass) = decode(question).map_err(Error::Invalid)?;
        let mut x = self.clone().with_cluster(None).select(rows.clone(), ..)?;
        for step in steps {
            x = match step {
                Step::With(function, arguments) => {
                    let operands = arguments.into_iter().map(|argument| argument.operand(&rows));
                    x.with(function.parse()?, operands.collect::<Result<Vec<_>>>()?)
                }
                Step::Cast(dtype) => x.cast(dtype),
                Step::Genes(genes) => x.pick([Picks::Range(0..rows.len()), Picks::list(genes)]),
                Step::Densified => x.densified(),
                Step::ByRows => x.by_rows(),
            }?;
        }
        let genes = x.shape()[1];
        let table = match pass {
            Pass::Tallies(wanted) => return encode(&x.tallies(&wanted, job)?),
            Pass::Dot(dense) => x.dot(dense.table(genes)?.view(), job),
            Pass::Gram { densities } => x.gram(&densities, job),
            Pass::Scatter { block, mean } => {
                x.scatter_times(block.table(genes)?.view(), &mean, job)
            }
        };
        encode(&Flat::new(table?.view()))
    }
}
