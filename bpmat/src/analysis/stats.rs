//! Statistics of rows, of columns and of the whole.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::cluster::Pass;
use super::tally::{Needs, Tally, floats, with_float};
use super::{LazyMatrix, Operand};
use crate::expr::Function;
use crate::matrix::Along;
use crate::{Axis, DType, Error, Job, Result};

/// A variance below this share of the squared mean has lost most of its digits to cancellation.
const CANCELLED: f64 = 1e-6;

/// A statistic of all the values, zeros included. NaN spreads as in NumPy.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Statistic {
    Sum,
    Mean,
    /// The divisor is `ddof` less than the number of values.
    Var {
        ddof: f64,
    },
    Std {
        ddof: f64,
    },
    Min,
    Max,
    NonZeros,
}

/// By NumPy's names, with no degrees of freedom taken.
impl FromStr for Statistic {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name {
            "sum" => Self::Sum,
            "mean" => Self::Mean,
            "var" => Self::Var { ddof: 0.0 },
            "std" => Self::Std { ddof: 0.0 },
            "min" => Self::Min,
            "max" => Self::Max,
            "count_nonzero" => Self::NonZeros,
            _ => {
                return Err(Error::Invalid(format!(
                    "there is no statistic {name:?}, \
                     but sum, mean, var, std, min, max and count_nonzero"
                )));
            }
        })
    }
}

impl Statistic {
    /// That of a sample, as scanpy has it.
    pub const SAMPLE_VAR: Self = Self::Var { ddof: 1.0 };

    /// Itself, with other degrees of freedom if it has any.
    pub fn with_ddof(self, ddof: f64) -> Self {
        match self {
            Self::Var { .. } => Self::Var { ddof },
            Self::Std { .. } => Self::Std { ddof },
            other => other,
        }
    }

    pub(super) fn needs(all: impl Iterator<Item = Self> + Clone, x: &LazyMatrix) -> Needs {
        let extremes = all.clone().any(|one| matches!(one, Self::Min | Self::Max));
        Needs {
            counts: extremes || !x.is_sparse() || all.clone().any(|one| one == Self::NonZeros),
            extremes,
        }
    }

    /// From the totals at `i`, which are of `n` values.
    pub(super) fn of(self, tally: &Tally, i: usize, n: f64) -> f64 {
        let [sum, squares] = tally.sums[i];
        let variance =
            |ddof: f64| (squares - sum * sum / n).clamp(0.0, f64::INFINITY) / (n - ddof).max(0.0);
        match self {
            Self::Sum => sum,
            Self::Mean => sum / n,
            Self::Var { ddof } => variance(ddof),
            Self::Std { ddof } => variance(ddof).sqrt(),
            Self::Min => tally.extremes[i][0],
            Self::Max => tally.extremes[i][1],
            Self::NonZeros => tally.counts[i][1] as f64,
        }
    }
}

impl LazyMatrix {
    /// A statistic of each row, of each column or, with no axis, of the whole.
    pub fn statistic(&self, each: Option<Axis>, what: Statistic, job: &Job) -> Result<Vec<f64>> {
        Ok(self.statistics(&[(each, what)], job)?.remove(0))
    }

    /// Several [statistics](Self::statistic), in one pass. A variance that is tiny beside its mean
    /// takes another.
    pub fn statistics(
        &self,
        wanted: &[(Option<Axis>, Statistic)],
        job: &Job,
    ) -> Result<Vec<Vec<f64>>> {
        let tallies = self.tallies(wanted, job)?;
        let finish = |&(each, what): &(Option<Axis>, Statistic)| {
            let (tally, n) = (&tallies[place(each)], self.count(each) as f64);
            let all = |what: Statistic, tally: &Tally| {
                Vec::from_iter((0..tally.sums.len()).map(|i| what.of(tally, i, n)))
            };
            let has_cancelled =
                |&[sum, squares]: &[f64; 2]| squares - sum * sum / n < CANCELLED * squares;
            match what {
                Statistic::Min | Statistic::Max if n == 0.0 => {
                    Err(Error::Invalid("there is no least or greatest of no values".into()))
                }
                Statistic::Var { .. } | Statistic::Std { .. }
                    if tally.sums.iter().any(has_cancelled) =>
                {
                    let means = Operand::Values(all(Statistic::Mean, tally).into(), each);
                    let centred = self.cast(DType::F64)?.with(Function::Subtract, [means])?;
                    Ok(all(what, &centred.tallies(&[(each, what)], job)?[place(each)]))
                }
                _ => Ok(all(what, tally)),
            }
        };
        wanted.iter().map(finish).collect()
    }

    /// The number of values that go into each result.
    fn count(&self, each: Option<Axis>) -> u64 {
        let [rows, cols] = self.shape().map(|len| len as u64);
        each.map_or(rows * cols, |axis| [cols, rows][axis as usize])
    }

    /// For rows, for columns and for the whole, where they are wanted.
    pub(super) fn tallies(
        &self,
        wanted: &[(Option<Axis>, Statistic)],
        job: &Job,
    ) -> Result<[Tally; 3]> {
        if let Some(cluster) = &self.cluster {
            return cluster.ask(
                Pass::Tallies(wanted.into()),
                |[rows, cols, whole]: &mut [Tally; 3], more| {
                    let [more_rows, more_cols, more] = more;
                    rows.append(more_rows);
                    cols.merge(&more_cols, |i| i);
                    whole.merge(&more, |i| i);
                },
            );
        }
        let (major, mut x) = (self.base().order().major(), self.clone());
        let varies_by_minor = matches!(&self.gaps, Some(gaps) if gaps.0 == Along::Minor);
        let for_whole = if varies_by_minor { major.other() } else { major };
        let is_wanted = |axis| wanted.iter().any(|(each, _)| each.unwrap_or(for_whole) == axis);
        for axis in [Axis::Row, Axis::Col].into_iter().filter(|&axis| is_wanted(axis)) {
            x = x.with_gaps_alike_along(axis.other())?;
        }
        let needs = Statistic::needs(wanted.iter().map(|(_, what)| *what), &x);
        let (has_major, has_minor) = (is_wanted(major), is_wanted(major.other()));
        let minor = self.shape()[major.other() as usize] * usize::from(has_minor);

        let pair = floats(&x.entries()?).accumulate(
            ("adding up", minor),
            job,
            || Ok([Tally::new(0, needs)?, Tally::new(minor, needs)?]),
            |[majors, minors], _, batch| {
                with_float!(batch, T => for (indices, values) in batch.iter::<T>() {
                    has_major.then(|| majors.push(values));
                    has_minor.then(|| minors.scatter(0, indices, values));
                });
            },
            |[majors, minors], [more_majors, more_minors]| {
                majors.append(more_majors);
                minors.merge(&more_minors, |i| i);
            },
        )?;
        let (mut pair, gaps) = (self.base().order().major_first(pair), x.gap_values());
        for (axis, tally) in [Axis::Row, Axis::Col].into_iter().zip(&mut pair) {
            (0..tally.sums.len())
                .for_each(|i| tally.fill(i, self.count(Some(axis)), gaps[i % gaps.len()]));
        }
        let mut whole = Tally::new(1, needs)?;
        whole.merge(&pair[for_whole as usize], |_| 0);
        let [rows, cols] = pair;
        Ok([rows, cols, whole])
    }

    /// One, or one for each row or column.
    pub(super) fn gap_values(&self) -> Vec<f64> {
        self.gaps.as_ref().map_or_else(|| vec![0.0], |gaps| gaps.to_f64())
    }
}

fn place(each: Option<Axis>) -> usize {
    each.map_or(2, |axis| axis as usize)
}
