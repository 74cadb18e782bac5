//! Products with dense matrices.

use multiversion::multiversion;
use ndarray::{Array2, ArrayView2};

use super::cluster::{Flat, Pass};
use super::tally::{floats, with_float};
use super::{LazyMatrix, Operand};
use crate::expr::Function;
use crate::matrix::Stretch;
use crate::runtime::{arbitrary, zeroed};
use crate::{Axis, DType, Error, Job, Matrix, Order, Result, Value};

/// A matrix as a sparse one plus a value for each row or column, or one for all.
pub(super) struct Split {
    pub sparse: Matrix,
    pub offsets: Vec<f64>,
    pub is_by_row: bool,
}

impl LazyMatrix {
    /// This matrix times `dense`. For a product on the other side, transpose both.
    pub fn dot(&self, dense: ArrayView2<f64>, job: &Job) -> Result<Array2<f64>> {
        let ([rows, cols], (given, width)) = (self.shape(), dense.dim());
        if given != cols {
            return Err(Error::Invalid(format!(
                "{rows} x {cols} can't be multiplied by {given} x {width}"
            )));
        }
        if let Some(cluster) = &self.cluster {
            let stack = |all: &mut Flat, more: Flat| all.1.extend(more.1);
            return cluster.ask(Pass::Dot(Flat::new(dense)), stack)?.table(rows);
        }
        let (Split { sparse, offsets, is_by_row }, dense) =
            (self.split()?, dense.as_standard_layout());
        let (sparse, flat) = (floats(&sparse), dense.as_slice().unwrap_or_default());
        let values = match sparse.order() {
            _ if width == 0 => Vec::new(),
            Order::RowMajor => gather(&sparse, flat, width, job)?,
            Order::ColMajor => scatter(&sparse, flat, width, job)?,
        };
        let mut product = Array2::from_shape_vec((rows, width), values)
            .map_err(|e| Error::Invalid(e.to_string()))?;
        if offsets != [0.0] {
            let weight = |col: usize| if is_by_row { 1.0 } else { offsets[col % offsets.len()] };
            let shift = ndarray::Array1::from_shape_fn(cols, weight).dot(&dense);
            for (mut row, &offset) in product.rows_mut().into_iter().zip(offsets.iter().cycle()) {
                row.scaled_add(if is_by_row { offset } else { 1.0 }, &shift);
            }
        }
        Ok(product)
    }

    pub(super) fn split(&self) -> Result<Split> {
        let offsets = self.gap_values();
        let Some(gaps) = self.gaps.as_ref().filter(|gaps| !gaps.is_zero()) else {
            return Ok(Split { sparse: self.entries()?, offsets: vec![0.0], is_by_row: false });
        };
        if !offsets.iter().all(|offset| offset.is_finite()) {
            return self.densified()?.split();
        }
        let axis =
            [Axis::Row, Axis::Col].into_iter().find(|&axis| self.base().along(axis) == gaps.0);
        let less = [Operand::Values(offsets.clone().into(), axis)];
        let sparse = self.cast(DType::F64)?.with(Function::Subtract, less)?.entries()?;
        Ok(Split { sparse, offsets, is_by_row: axis == Some(Axis::Row) })
    }
}

/// Each vector makes one row of the product.
fn gather(matrix: &Matrix, dense: &[f64], width: usize, job: &Job) -> Result<Vec<f64>> {
    let product = arbitrary(matrix.shape()[0].saturating_mul(width))?;
    let work = |stretch: Stretch| {
        let (start, mut rows) = (stretch.vectors.start, arbitrary(stretch.vectors.len() * width)?);
        for batch in stretch.batches() {
            let (first, batch) = batch?;
            let outs = rows[(first - start) * width..].chunks_mut(width);
            with_float!(batch, T => for ((indices, values), out) in batch.iter::<T>().zip(outs) {
                combine_rows(indices, values, dense, out);
            });
        }
        Ok((start * width, rows))
    };
    matrix.pass(("multiplying", 1 << 20), product, job, work, |product, (start, rows)| {
        product[start..][..rows.len()].copy_from_slice(&rows);
        Ok(())
    })
}

/// Each vector adds its row of `dense` to many of the product's.
fn scatter(matrix: &Matrix, dense: &[f64], width: usize, job: &Job) -> Result<Vec<f64>> {
    let len = matrix.shape()[0].saturating_mul(width);
    matrix.accumulate(
        ("multiplying", len),
        job,
        || zeroed::<f64>(len),
        |product, first, batch| {
            let rows = dense[first * width..].chunks(width);
            with_float!(batch, T => for ((indices, values), row) in batch.iter::<T>().zip(rows) {
                spread_row(indices, values, row, product);
            });
        },
        |product, other| product.iter_mut().zip(other).for_each(|(sum, more)| *sum += more),
    )
}

/// `W` columns of the rows of `dense` at `indices`, each times its value, added up in registers.
#[inline(always)]
pub(super) fn weighted_sum<T: Value + Into<f64>, const W: usize>(
    indices: &[u32],
    values: &[T],
    dense: &[f64],
    width: usize,
) -> [f64; W] {
    let mut sums = [0.0; W];
    for (&index, &value) in indices.iter().zip(values) {
        let (row, value) = (&dense[index as usize * width..][..W], value.into());
        for i in 0..W {
            sums[i] = row[i].mul_add(value, sums[i]);
        }
    }
    sums
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn combine_rows<T: Value + Into<f64>>(
    indices: &[u32],
    values: &[T],
    dense: &[f64],
    out: &mut [f64],
) {
    let (width, mut done) = (out.len(), 0);
    macro_rules! by_panels_of {
        ($($len:literal),*) => {$(
            while width - done >= $len {
                let rest = dense.get(done..).unwrap_or_default();
                let sums = weighted_sum::<T, $len>(indices, values, rest, width);
                out[done..][..$len].copy_from_slice(&sums);
                done += $len;
            }
        )*};
    }
    by_panels_of!(32, 16, 8, 4, 2, 1);
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn spread_row<T: Value + Into<f64>>(
    indices: &[u32],
    values: &[T],
    row: &[f64],
    product: &mut [f64],
) {
    for (&index, &value) in indices.iter().zip(values) {
        for (sum, weight) in product[index as usize * row.len()..][..row.len()].iter_mut().zip(row)
        {
            *sum = weight.mul_add(value.into(), *sum);
        }
    }
}
