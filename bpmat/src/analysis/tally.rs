//! The running totals that every statistic is made from.

use multiversion::multiversion;
use serde::{Deserialize, Serialize};

use crate::runtime::zeroed;
use crate::{DType, Matrix, Result, Value};

/// Evaluates `$body` with `$T` bound to the type of a batch of [`floats`].
macro_rules! with_float {
    ($batch:expr, $T:ident => $body:expr) => {
        if $batch.dtype() == $crate::DType::F32 {
            type $T = f32;
            $body
        } else {
            type $T = f64;
            $body
        }
    };
}
pub(super) use with_float;

pub(super) fn floats(matrix: &Matrix) -> Matrix {
    if matrix.dtype() == DType::F32 { matrix.clone() } else { matrix.round(DType::F64) }
}

/// What is kept beside sums.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Needs {
    pub counts: bool,
    pub extremes: bool,
}

/// Totals for each of some rows or columns. What is not needed is empty.
#[derive(Serialize, Deserialize)]
pub(super) struct Tally {
    needs: Needs,
    /// Of the values, and of their squares.
    pub sums: Vec<[f64; 2]>,
    /// Of the values, and of those that are not zero.
    pub counts: Vec<[u64; 2]>,
    /// The least and the greatest.
    pub extremes: Vec<[f64; 2]>,
}

const NO_EXTREMES: [f64; 2] = [f64::INFINITY, f64::NEG_INFINITY];

/// NaN wins, as in NumPy.
fn widen([low, high]: [f64; 2], [least, most]: [f64; 2]) -> [f64; 2] {
    [
        if low < least || low.is_nan() { low } else { least },
        if high > most || high.is_nan() { high } else { most },
    ]
}

impl Tally {
    pub fn new(len: usize, needs: Needs) -> Result<Self> {
        let [counts, extremes] =
            [needs.counts, needs.extremes].map(|is_needed| len * usize::from(is_needed));
        let mut tally = Self {
            needs,
            sums: zeroed(len)?,
            counts: zeroed(counts)?,
            extremes: zeroed(extremes)?,
        };
        tally.extremes.fill(NO_EXTREMES);
        Ok(tally)
    }

    /// Adds each value to the totals at `offset` plus its index.
    pub fn scatter<T: Value + Into<f64>>(&mut self, offset: usize, indices: &[u32], values: &[T]) {
        let entries =
            || indices.iter().zip(values).map(|(&index, &value)| (index as usize, value.into()));
        let sums = &mut self.sums[offset..];
        for (index, value) in entries() {
            let [sum, squares] = sums[index];
            sums[index] = [sum + value, squares + value * value];
        }
        if let Some(counts) = self.counts.get_mut(offset..).filter(|_| self.needs.counts) {
            for (index, value) in entries() {
                let [all, non_zeros] = counts[index];
                counts[index] = [all + 1, non_zeros + u64::from(value != 0.0)];
            }
        }
        if let Some(extremes) = self.extremes.get_mut(offset..).filter(|_| self.needs.extremes) {
            entries()
                .for_each(|(index, value)| extremes[index] = widen(extremes[index], [value; 2]));
        }
    }

    /// Adds totals of `values` at the end.
    pub fn push<T: Value + Into<f64>>(&mut self, values: &[T]) {
        let each = || values.iter().map(|&value| value.into());
        self.sums.push(sums(values));
        if self.needs.counts {
            self.counts.push(
                [values.len(), each().filter(|&value| value != 0.0).count()].map(|n| n as u64),
            );
        }
        if self.needs.extremes {
            self.extremes.push(each().fold(NO_EXTREMES, |all, value| widen(all, [value; 2])));
        }
    }

    pub fn append(&mut self, mut other: Self) {
        self.sums.append(&mut other.sums);
        self.counts.append(&mut other.counts);
        self.extremes.append(&mut other.extremes);
    }

    /// Adds each of `other`'s totals to the one at the place that `into` gives, if it keeps that.
    pub fn merge(&mut self, other: &Self, into: impl Fn(usize) -> usize) {
        for (i, [sum, squares]) in other.sums.iter().enumerate() {
            let Some(own) = self.sums.get_mut(into(i)) else { break };
            *own = [own[0] + sum, own[1] + squares];
        }
        for (i, [all, non_zeros]) in other.counts.iter().enumerate() {
            let Some(own) = self.counts.get_mut(into(i)) else { break };
            *own = [own[0] + all, own[1] + non_zeros];
        }
        for (i, &extremes) in other.extremes.iter().enumerate() {
            self.extremes[into(i)] = widen(self.extremes[into(i)], extremes);
        }
    }

    /// Makes up the totals at `i` to `len` values, with `gap`. Without counts, that must be zero.
    pub fn fill(&mut self, i: usize, len: u64, gap: f64) {
        let Some([all, non_zeros]) = self.counts.get_mut(i).filter(|[all, _]| *all < len) else {
            return;
        };
        let missing = len - std::mem::replace(all, len);
        *non_zeros += missing * u64::from(gap != 0.0);
        let [sum, squares] = self.sums[i];
        self.sums[i] = [sum + missing as f64 * gap, squares + missing as f64 * gap * gap];
        self.extremes
            .get_mut(i)
            .into_iter()
            .for_each(|extremes| *extremes = widen(*extremes, [gap; 2]));
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn sums<T: Value + Into<f64>>(values: &[T]) -> [f64; 2] {
    const LANES: usize = 16;
    let ((rows, rest), mut sums, mut squares) =
        (values.as_chunks::<LANES>(), [0.0; LANES], [0.0; LANES]);
    for row in rows {
        for i in 0..LANES {
            let value: f64 = row[i].into();
            sums[i] += value;
            squares[i] += value * value;
        }
    }
    let rest = rest.iter().map(|&value| value.into());
    let all = [sums, squares].map(|lanes| lanes.iter().sum::<f64>() + 0.0);
    rest.fold(all, |[sum, squares], value: f64| [sum + value, squares + value * value])
}
