//! How often each cell is drawn.

use std::collections::HashMap;
use std::sync::Arc;

use crate::dataset::Series;
use crate::{Column, DType, Error, Job, Result};

/// How often each cell is drawn, compared with the others.
#[derive(Clone, Debug)]
pub enum Weights {
    /// A number for each cell.
    Each(Arc<[f64]>),
    /// A column of `obs`. Floats are the weights themselves. Any other values are classes, which
    /// are then drawn equally often; the cells that have none make one more.
    Column(String),
}

impl Weights {
    pub(super) fn column(&self) -> Option<&str> {
        if let Self::Column(name) = self { Some(name) } else { None }
    }

    pub(super) fn of_cells(
        &self,
        column: Option<&Series>,
        cells: usize,
        job: &Job,
    ) -> Result<CellWeights> {
        let weights = match (self, column.map(|column| column.read(job)).transpose()?) {
            (Self::Column(name), Some(column))
                if column.kind().dtype().is_some_and(DType::is_float) =>
            {
                column.without_flags()?.conform(name, &DType::F64.into(), false)?.typed().into()
            }
            (_, Some(column)) => return Ok(CellWeights::Classes(classes(&column))),
            (Self::Each(weights), None) => weights.clone(),
            (Self::Column(_), None) => Arc::default(),
        };
        if weights.len() != cells {
            return Err(Error::Invalid(format!(
                "there are {} weights for {cells} cells",
                weights.len()
            )));
        }
        match weights.iter().position(|weight| !(0.0..f64::INFINITY).contains(weight)) {
            Some(cell) => Err(Error::Invalid(format!(
                "the weight of cell {cell} is {}, but must be finite and not negative",
                weights[cell]
            ))),
            None => Ok(CellWeights::Each(weights)),
        }
    }
}

/// A number for each cell's class, counted from 0.
fn classes(column: &Column) -> Arc<[u32]> {
    let mut numbers = HashMap::new();
    let number = |i| {
        let next = numbers.len() as u32;
        *numbers.entry((!column.is_blank(i)).then(|| column.value_bytes(i))).or_insert(next)
    };
    (0..column.len()).map(number).collect()
}

/// [`Weights`] that have been read and checked.
#[derive(Clone)]
pub(super) enum CellWeights {
    Each(Arc<[f64]>),
    Classes(Arc<[u32]>),
}

impl CellWeights {
    /// The running sums of the weights of some cells. Classes are balanced among those.
    pub fn sums(&self, cells: impl Iterator<Item = usize> + Clone) -> Arc<[f64]> {
        let mut sizes = Vec::new();
        if let Self::Classes(classes) = self {
            sizes.resize(classes.iter().max().map_or(0, |&last| last as usize + 1), 0.0);
            cells.clone().for_each(|cell| sizes[classes[cell] as usize] += 1.0);
        }
        let mut total = 0.0;
        let add = |cell: usize| {
            total += match self {
                Self::Each(weights) => weights[cell],
                Self::Classes(classes) => 1.0 / sizes[classes[cell] as usize],
            };
            total
        };
        cells.map(add).collect()
    }
}
