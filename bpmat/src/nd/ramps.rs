//! Evenly spaced values, to the bit as NumPy makes them.

use super::blocks::cells_of_shape;
use super::operand::{Operand, Source};
use super::{Expr, Function};
use crate::expr::show_shape;
use crate::{DType, Error, Result, Scalar};

impl Expr {
    /// From `start` up to `stop`, by `step`. A `shape` must have as many cells as that makes.
    pub fn arange(
        start: impl Into<Scalar>,
        stop: impl Into<Scalar>,
        step: impl Into<Scalar>,
        dtype: DType,
        shape: Option<&[usize]>,
    ) -> Result<Self> {
        let ends = [start.into(), stop.into(), step.into()];
        let float = |value: &Scalar| match *value {
            Scalar::Int(integer) => integer as f64,
            Scalar::Float(float) => float,
            _ => f64::NAN,
        };
        let (count, second) = match (&ends, ends.each_ref().map(float)) {
            ([Scalar::Int(start), Scalar::Int(stop), Scalar::Int(step)], _) if *step != 0 => {
                let span = stop.saturating_sub(*start).saturating_mul(step.signum()).max(0) as u128;
                (span.div_ceil(step.unsigned_abs()) as f64, start.saturating_add(*step).into())
            }
            (_, [start, stop, step]) => {
                (((stop - start) / step).ceil(), Scalar::from(start + step))
            }
        };
        let [start, stop, step] = ends;
        if !count.is_finite() {
            return Err(Error::Invalid(format!("can't count from {start} to {stop} by {step}")));
        }
        let positions = Self::positions(count as usize, shape)?.cast(dtype);
        let first = Self::from(start).cast(dtype);
        let second = if count > 1.0 { Self::from(second).cast(dtype) } else { first.clone() };
        (&first + positions * (second - &first)).checked()
    }

    /// `count` values from `start` to `stop`, which is the last of them if `has_end`.
    pub fn linspace(
        [start, stop]: [f64; 2],
        count: usize,
        has_end: bool,
        dtype: DType,
        shape: Option<&[usize]>,
    ) -> Result<Self> {
        let (positions, gaps) =
            (Self::positions(count, shape)?, count - usize::from(has_end && count > 1));
        let mut values = &positions * ((stop - start) / gaps as f64) + start;
        if gaps < count {
            values =
                Self::call(Function::Where, [positions.equal(gaps as u64), stop.into(), values])?;
        }
        if dtype.is_integer() { values.floor() } else { values }.cast(dtype).checked()
    }

    fn positions(count: usize, shape: Option<&[usize]>) -> Result<Self> {
        let shape = shape.unwrap_or(std::slice::from_ref(&count));
        if cells_of_shape(shape) != count {
            return Err(Error::Invalid(format!("{count} values don't make {}", show_shape(shape))));
        }
        let operand = Operand { source: Source::Positions, shape: shape.into() };
        Self::of_operands([(String::new(), operand)]).checked()
    }
}
