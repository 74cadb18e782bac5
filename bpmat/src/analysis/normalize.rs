//! Normalising and scaling, as lazy matrices.

use super::table::median;
use super::{LazyMatrix, Operand, Statistic};
use crate::expr::Function;
use crate::{Axis, DType, Error, Job, Result};

impl LazyMatrix {
    /// Brings the total of each cell, a row, to `target`, which by default is the median total.
    /// Finding the totals takes a pass. Empty cells stay empty.
    pub fn normalize_total(&self, target: Option<f64>, job: &Job) -> Result<Self> {
        self.normalized(&self.statistic(Some(Axis::Row), Statistic::Sum, job)?, target)
    }

    /// As [`LazyMatrix::normalize_total`], where the `totals` are known.
    pub fn normalized(&self, totals: &[f64], target: Option<f64>) -> Result<Self> {
        if let Some(odd) = target.filter(|target| !(target.is_finite() && *target > 0.0)) {
            return Err(Error::Invalid(format!("the target sum must be positive, not {odd}")));
        }
        if let Some(cell) = totals.iter().position(|total| !total.is_finite()) {
            return Err(Error::Invalid(format!("cell {cell} has NaN or infinite values")));
        }
        // Where most cells are empty, the median of all would leave nothing.
        let of_the_rest = || median(totals.iter().copied().filter(|&total| total > 0.0).collect());
        let target = target
            .or_else(|| median(totals.into()).filter(|&usual| usual > 0.0).or_else(of_the_rest));
        let sizes = totals
            .iter()
            .map(|&total| if total == 0.0 { 1.0 } else { total / target.unwrap_or(1.0) });
        let x = self.as_floats()?;
        x.with(Function::Divide, [x.like(sizes.collect(), Axis::Row)])
    }

    /// The natural logarithm of one more than each value.
    pub fn log1p(&self) -> Result<Self> {
        self.as_floats()?.with(Function::Log1p, [])
    }

    /// Brings each gene, a column, to zero mean and unit variance, and clips it at `max_value` on
    /// both sides. That takes a pass, and the result is not dense. A constant gene becomes zeros.
    pub fn scale(&self, max_value: Option<f64>, job: &Job) -> Result<Self> {
        let [mean, variance, _] = self.gene_moments(job)?;
        self.scaled(&mean, &variance, max_value)
    }

    /// As [`LazyMatrix::scale`], where the [moments](LazyMatrix::gene_moments) are known.
    pub fn scaled(&self, mean: &[f64], variance: &[f64], max_value: Option<f64>) -> Result<Self> {
        Scaling::new(mean, variance, max_value)?.apply(&self.as_floats()?)
    }

    /// An error unless all values are whole and not negative. It takes a pass.
    pub(super) fn check_counts(&self, why: &str, job: &Job) -> Result<()> {
        let is_count = self.with(Function::Absolute, [])?.with(Function::Floor, [])?;
        let is_odd = self.with(Function::NotEqual, [(&is_count).into()])?;
        match is_odd.statistic(None, Statistic::Sum, job)?[0] {
            0.0 => Ok(()),
            odd => Err(Error::Invalid(format!("{odd} values are not counts, {why}"))),
        }
    }

    fn as_floats(&self) -> Result<Self> {
        self.cast(if self.dtype() == DType::F64 { DType::F64 } else { DType::F32 })
    }

    /// Values in this matrix's type of float, so that they leave it as it is.
    fn like(&self, values: Vec<f64>, axis: Axis) -> Operand {
        let column = match self.dtype() {
            DType::F32 => Vec::from_iter(values.iter().map(|&value| value as f32)).into(),
            _ => values.into(),
        };
        Operand::Values(column, Some(axis))
    }
}

/// What makes z-scores of some genes.
#[derive(Clone, Debug)]
pub(super) struct Scaling {
    mean: Vec<f64>,
    deviation: Vec<f64>,
    max_value: Option<f64>,
}

impl Scaling {
    pub fn new(mean: &[f64], variance: &[f64], max_value: Option<f64>) -> Result<Self> {
        if let Some(odd) = max_value.filter(|most| most.is_nan() || *most <= 0.0) {
            return Err(Error::Invalid(format!(
                "the greatest scaled value must be positive, not {odd}"
            )));
        }
        let deviation =
            variance.iter().map(|&one| if one == 0.0 { 1.0 } else { one.sqrt() }).collect();
        Ok(Self { mean: mean.into(), deviation, max_value })
    }

    pub fn apply(&self, x: &LazyMatrix) -> Result<LazyMatrix> {
        let centred = x.with(Function::Subtract, [x.like(self.mean.clone(), Axis::Col)])?;
        let scaled = centred.with(Function::Divide, [x.like(self.deviation.clone(), Axis::Col)])?;
        let Some(most) = self.max_value else { return Ok(scaled) };
        scaled.with(Function::Minimum, [most.into()])?.with(Function::Maximum, [(-most).into()])
    }
}
