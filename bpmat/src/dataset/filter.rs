//! Choosing cells by a condition on `obs`, written as for pandas' `query`.

use super::Dataset;
use crate::expr::{Condition, FieldType};
use crate::matrix::steps;
use crate::{Job, Result, Selection};

/// Cells for a task.
const GRAIN: usize = 1 << 16;

impl Dataset {
    /// The cells for which a condition such as `plate == 'plate3' and n_genes >= 200` holds. It is
    /// written as the [expressions](crate::nd::Expr::parse) are, and reads only the columns named.
    ///
    /// Text and categories are compared with given values, or tested with `in [...]`. A missing
    /// value equals nothing but `None`.
    pub fn cells_where(&self, condition: &str, job: &Job) -> Result<Selection> {
        let column = |name: &str| self.series(&["obs", name]);
        let condition = Condition::parse(condition, |name| {
            let (ty, categories) = (column(name)?.ty(), column(name)?.categories()?);
            let categories = categories.map(|all| (all.values.clone(), all.ordered));
            Ok(FieldType { kind: ty.kind.clone(), nullable: ty.nullable, categories })
        })?;
        let named = condition.fields.iter().map(|name| column(name)).collect::<Result<Vec<_>>>()?;
        let cells = self.shape()[0];
        let parts =
            job.map("choosing cells", cells as u64, steps(0..cells, GRAIN).map(Ok), |rows| {
                let columns = named.iter().map(|series| series.read_rows(rows.clone()));
                let columns = columns.collect::<Result<Vec<_>>>()?;
                let mask = condition.test(&Vec::from_iter(&columns), 0..rows.len())?;
                Ok((Vec::from_iter(mask.bytes().iter().map(|&flag| flag != 0)), rows.len() as u64))
            })?;
        Ok(Selection::Mask(parts.concat()))
    }
}
