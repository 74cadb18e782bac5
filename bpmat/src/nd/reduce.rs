//! Reductions. Blocks are folded in groups, and the groups in order, so that the result is the same
//! on any number of threads.

use std::ops::Range;
use std::str::FromStr;

use super::Expr;
use super::blocks::{self, Blocks};
use super::evaluate::{GRAIN, Plan, scatter};
use super::filter::Matcher;
use super::index::Item;
use crate::array::Area;
use crate::expr::{Fold, Partial};
use crate::runtime::{Disjoint, Turnstile};
use crate::{Column, DType, Error, Job, Result};

/// One of NumPy's reductions.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Reduction {
    Sum,
    Prod,
    Min,
    Max,
    Mean,
    /// The divisor is `ddof` less than the number of values.
    Var {
        ddof: f64,
    },
    Std {
        ddof: f64,
    },
    Any,
    All,
}

/// By NumPy's names, with no degrees of freedom taken.
impl FromStr for Reduction {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name {
            "sum" => Self::Sum,
            "prod" => Self::Prod,
            "min" => Self::Min,
            "max" => Self::Max,
            "mean" => Self::Mean,
            "var" => Self::Var { ddof: 0.0 },
            "std" => Self::Std { ddof: 0.0 },
            "any" => Self::Any,
            "all" => Self::All,
            _ => return Err(Error::Invalid(format!("there is no reduction {name:?}"))),
        })
    }
}

impl Expr {
    /// Reduces along `axes`, or all of them, now. The result is in memory, and has NumPy's type.
    /// With `keep_axes`, those stay, with a length of 1.
    pub fn reduce(
        &self,
        how: Reduction,
        axes: Option<&[i64]>,
        keep_axes: bool,
        job: &Job,
    ) -> Result<Self> {
        let lazy = self.lazy()?;
        let (dtype, is_filter) = (lazy.numbers()?.dtype(), lazy.mask.is_some());
        let shape = if is_filter { &[1] } else { lazy.shape() };
        let is_folded = flags(axes, shape.len())?;
        let fold = |expr: Self, fold| expr.fold(fold, &is_folded, job);
        let mean = |expr: Self, ddof: f64| {
            fold(expr.cast(DType::F64), Fold::Sum).map(|(sum, n)| sum / (n as f64 - ddof).max(0.0))
        };
        let variance = |ddof| mean((self - mean(self.clone(), 0.0)?).pow(2), ddof);
        let extreme = |which| match fold(self.clone(), which)? {
            (_, 0) => Err(Error::Invalid("there is no least or greatest of no values".into())),
            (extreme, _) => Ok(extreme.cast(dtype)),
        };
        let or_float = |other| if dtype.is_float() { dtype } else { other };
        let result = match how {
            Reduction::Sum => fold(self.clone(), Fold::Sum)?.0.cast(or_float(Fold::working(dtype))),
            Reduction::Prod => {
                fold(self.clone(), Fold::Product)?.0.cast(or_float(Fold::working(dtype)))
            }
            Reduction::Min => extreme(Fold::Min)?,
            Reduction::Max => extreme(Fold::Max)?,
            Reduction::Mean => mean(self.clone(), 0.0)?.cast(or_float(DType::F64)),
            Reduction::Var { ddof } => variance(ddof)?.cast(or_float(DType::F64)),
            Reduction::Std { ddof } => variance(ddof)?.sqrt().cast(or_float(DType::F64)),
            Reduction::Any => fold(self.cast(DType::Bool), Fold::Max)?.0.greater(0),
            Reduction::All => fold(self.cast(DType::Bool), Fold::Min)?.0.greater(0),
        };
        let kept = shape.iter().zip(&is_folded).filter(|(_, is_folded)| keep_axes || !**is_folded);
        let shape: Vec<_> =
            kept.map(|(&len, &is_folded)| if is_folded { 1 } else { len }).collect();
        Self::from_column(result.read(&[], job)?.columns.remove(0).1, &shape)
    }

    /// The results, in a shape that broadcasts with this expression, and how many values went into
    /// each.
    fn fold(&self, fold: Fold, is_folded: &[bool], job: &Job) -> Result<(Self, usize)> {
        let lazy = self.lazy()?;
        let dtype = Fold::working(lazy.numbers()?.dtype());
        let (term, shape) = (lazy.numbers()?.cast(dtype)?, lazy.shape());
        if let Some(mask) = &lazy.mask {
            if is_folded != [true] {
                return Err(Error::Invalid("a filtered array can only be reduced whole".into()));
            }
            let matcher = Matcher::new(mask, [&term])?;
            let share = |values: Column| (vec![(values.len(), true)], values, Vec::new());
            let values =
                |task| matcher.find(task).map(move |found| Ok(share(found?.columns.remove(0))));
            let (result, count) = run(fold, dtype, &[], &matcher.blocks, values, job)?;
            return Ok((Self::from_column(result, &[])?, count));
        }

        let (plan, item) = (Plan::new([&term])?, Item::new(&[], shape)?);
        let blocks = plan.blocks(&item.window, shape).first_along(is_folded);
        let values = |block| {
            let area = blocks.get(block);
            let axes = area.iter().map(Range::len).zip(is_folded.iter().copied()).collect();
            let into = area
                .iter()
                .zip(is_folded)
                .map(|(range, &is)| if is { 0..1 } else { range.clone() });
            Ok((axes, plan.run(0, &item.part(&area))?, into.collect()))
        };
        let lens =
            shape.iter().zip(is_folded).map(|(&len, &is)| if is { (1, len) } else { (len, 1) });
        let (lens, counts): (Vec<_>, Vec<_>) = lens.unzip();
        let (result, _) = run(fold, dtype, &lens, &blocks, |task| task.map(values), job)?;
        Ok((Self::from_column(result, &lens)?, counts.iter().product()))
    }
}

/// A block's axes as [`Partial::add`] takes them, its values, and the results that they go into.
type Share = (Vec<(usize, bool)>, Column, Area);

/// Gives the results, and the number of all values. Blocks of the same results must be neighbours.
fn run<I: Iterator<Item = Result<Share>>>(
    fold: Fold,
    dtype: DType,
    shape: &[usize],
    blocks: &Blocks,
    shares: impl Fn(Range<usize>) -> I + Sync,
    job: &Job,
) -> Result<(Column, usize)> {
    let mut results = Column::unset(&dtype.into(), false, shape.iter().product())?;
    let of_nothing = Partial::new(fold, dtype, 1).finish().typed::<u64>()[0];
    bytemuck::cast_slice_mut(results.parts_mut().0).fill(of_nothing);
    let target = Disjoint::new(results.parts_mut().0);
    let finish = |(area, partial): (Area, Partial)| {
        // SAFETY: this is called in the turnstile, and once after it.
        unsafe { scatter(&partial.finish(), blocks::runs(&area, shape), &target) };
    };
    let turnstile = Turnstile::new((None::<(Area, Partial)>, 0));
    job.run("reducing", blocks.len() as u64, blocks.tasks(4 * GRAIN).map(Ok), |number, task| {
        let (ticket, mut partials, mut count) = (turnstile.ticket(number), Vec::new(), 0);
        for share in shares(task.clone()) {
            let (axes, values, area) = share?;
            let last = partials.pop_if(|(last, _)| *last == area).map(|(_, partial)| partial);
            let mut partial =
                last.unwrap_or_else(|| Partial::new(fold, dtype, blocks::cells(&area)));
            partial.add(&values, axes.into_iter());
            partials.push((area, partial));
            count += values.len();
        }
        ticket.pass(|(open, total)| {
            for (area, partial) in partials {
                match open {
                    Some((last, earlier)) if *last == area => earlier.merge(&partial),
                    _ => open.replace((area, partial)).into_iter().for_each(finish),
                }
            }
            *total += count;
            Ok(task.len() as u64)
        })
    })?;
    let (open, count) = turnstile.into_inner();
    open.into_iter().for_each(finish);
    Ok((results, count))
}

/// For each axis, whether it is among `axes`.
fn flags(axes: Option<&[i64]>, rank: usize) -> Result<Vec<bool>> {
    let mut flags = vec![axes.is_none(); rank];
    for &axis in axes.unwrap_or_default() {
        match flags.get_mut(if axis < 0 { axis + rank as i64 } else { axis } as usize) {
            Some(flag @ false) => *flag = true,
            Some(true) => return Err(Error::Invalid(format!("axis {axis} is given twice"))),
            None => return Err(Error::Invalid(format!("there is no axis {axis} among {rank}"))),
        }
    }
    Ok(flags)
}
