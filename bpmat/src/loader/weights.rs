//! How often each cell is drawn.

use std::collections::HashMap;
use std::sync::Arc;

use crate::dataset::Series;
use crate::{DType, Error, Job, Result};

/// How often each cell is drawn, compared with the others.
#[derive(Clone, Debug)]
pub enum Weights {
    /// A number for each cell.
    Each(Arc<[f64]>),
    /// A column of `obs`. Floats are the weights themselves. Any other values are classes, which are
    /// then drawn equally often; the cells that have none make one more.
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
    ) -> Result<Arc<[f64]>> {
        let weights = match (self, column) {
            (Self::Each(weights), _) => weights.clone(),
            (Self::Column(name), Some(column)) => of_column(name, column, job)?,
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
            None => Ok(weights),
        }
    }
}

fn of_column(name: &str, series: &Series, job: &Job) -> Result<Arc<[f64]>> {
    let column = series.read(job)?;
    if column.kind().dtype().is_some_and(DType::is_float) {
        return Ok(column
            .without_flags()?
            .conform(name, &DType::F64.into(), false)?
            .typed()
            .into());
    }
    let classes =
        || (0..column.len()).map(|i| (!column.is_blank(i)).then(|| column.value_bytes(i)));
    let mut sizes = HashMap::<_, f64>::new();
    classes().for_each(|class| *sizes.entry(class).or_default() += 1.0);
    Ok(classes().map(|class| sizes[&class].recip()).collect())
}
