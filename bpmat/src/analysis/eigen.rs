//! The leading eigenvectors of a covariance, by block Lanczos with restarts. Each step takes one
//! product with a block, which for a wide matrix is two passes over it, so blocks are wide and few.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, Par, Side};
use twox_hash::XxHash3_64;

use crate::matrix::steps;
use crate::{Error, Job, Progress, Result};

/// The most that a residual may be, as a share of its eigenvalue. That is then good to about the
/// square of this.
const TOLERANCE: f64 = 1e-4;
/// An eigenvalue below this share of the greatest is only rounding.
pub(super) const NOISE: f64 = 1e-12;
/// The blocks in a full basis, and those of them that a restart keeps.
const BLOCKS: usize = 6;
const KEPT: usize = 2;

pub(super) struct Solver<'a> {
    pub len: usize,
    pub wanted: usize,
    pub seed: u64,
    pub max_steps: usize,
    /// The steps between looks at the residuals, which cost as much as a cheap step.
    pub patience: usize,
    pub job: &'a Job,
}

/// From the greatest down, with a column for each.
pub(super) struct Eigen {
    pub values: Vec<f64>,
    pub vectors: Mat<f64>,
}

impl Eigen {
    fn of(symmetric: MatRef<f64>, count: usize) -> Result<Self> {
        let failed = |error| Error::Invalid(format!("the PCA has not converged: {error:?}"));
        let all = symmetric.self_adjoint_eigen(Side::Lower).map_err(failed)?;
        let values = all.S().column_vector().iter().rev().take(count).copied().collect();
        Ok(Self { values, vectors: all.U().reverse_cols().subcols(0, count).to_owned() })
    }
}

/// `a` times `b`, on all threads, in stripes that don't depend on their number.
pub(super) fn times(a: MatRef<f64>, b: MatRef<f64>, job: &Job) -> Result<Mat<f64>> {
    let mut product = Mat::zeros(a.nrows(), b.ncols());
    let mut rest = Some(product.as_mut());
    let stripes = steps(0..a.nrows(), a.nrows().div_ceil(8).next_multiple_of(24).max(48))
        .map_while(|rows| {
            let (stripe, after) = rest.take()?.split_at_row_mut(rows.len());
            rest = Some(after);
            Some(Ok((stripe, a.subrows(rows.start, rows.len()))))
        });
    job.run("solving", 0, stripes, |_, (stripe, a)| {
        matmul(stripe, Accum::Replace, a, b, 1.0, Par::Seq);
        Ok(0)
    })?;
    Ok(product)
}

impl Solver<'_> {
    /// `apply` multiplies a block by the matrix, which has no negative eigenvalues.
    pub fn solve(&self, apply: impl Fn(MatRef<f64>) -> Result<Mat<f64>>) -> Result<Eigen> {
        let (len, width, job) = (self.len, (self.wanted + 4).next_multiple_of(8), self.job);
        if len <= (BLOCKS + 1) * width {
            return Eigen::of(apply(Mat::identity(len, len).as_ref())?.as_ref(), self.wanted);
        }
        let most = BLOCKS * width;
        let (mut basis, mut images, mut small) =
            (Mat::zeros(len, most), Mat::zeros(len, most), Mat::zeros(most, most));
        let (mut next, mut used) = (self.random(width, 0), 0);
        for step in 1..=self.max_steps {
            job.report(Progress {
                stage: "solving",
                done: step as u64,
                total: self.max_steps as u64,
            })?;
            let block = self.orthonormal(next, basis.subcols(0, used), step)?;
            next = apply(block.as_ref())?;
            basis.subcols_mut(used, width).copy_from(&block);
            images.subcols_mut(used, width).copy_from(&next);
            used += width;
            let overlaps = times(basis.subcols(0, used).transpose(), next.as_ref(), job)?;
            small.submatrix_mut(used - width, 0, width, used).copy_from(overlaps.transpose());
            if used < most && step % self.patience != 0 && step < self.max_steps {
                continue;
            }

            let kept = used.min(KEPT * width);
            let Eigen { mut values, vectors } = Eigen::of(small.submatrix(0, 0, used, used), kept)?;
            let [best, best_images] =
                [&basis, &images].map(|all| times(all.subcols(0, used), vectors.as_ref(), job));
            let (best, best_images) = (best?, best_images?);
            let residuals =
                Mat::from_fn(len, width, |i, j| best_images[(i, j)] - values[j] * best[(i, j)]);
            let is_close =
                |j| residuals.col(j).norm_l2() <= TOLERANCE * values[j] + NOISE * values[0];
            if (0..self.wanted).all(is_close) {
                values.truncate(self.wanted);
                return Ok(Eigen { values, vectors: best.subcols(0, self.wanted).to_owned() });
            }
            if used == most {
                basis.subcols_mut(0, kept).copy_from(&best);
                images.subcols_mut(0, kept).copy_from(&best_images);
                small.fill(0.0);
                (0..kept).for_each(|j| small[(j, j)] = values[j]);
                (next, used) = (residuals, kept);
            }
        }
        let steps = self.max_steps;
        Err(Error::Invalid(format!(
            "the PCA has not converged in {steps} steps: allow more, or ask for fewer components"
        )))
    }

    /// As many columns that are at right angles to each other and to `basis`.
    fn orthonormal(
        &self,
        mut block: Mat<f64>,
        basis: MatRef<f64>,
        step: usize,
    ) -> Result<Mat<f64>> {
        // A trace of noise gives new directions to columns that `basis` already has.
        let noise = self.random(block.ncols(), step);
        for (mut column, noise) in block.col_iter_mut().zip(noise.col_iter()) {
            let size = column.norm_l2().max(1e-100);
            column += noise * (1e-13 * size);
        }
        for _ in 0..2 {
            let overlaps = times(basis.transpose(), block.as_ref(), self.job)?;
            block = (block - times(basis, overlaps.as_ref(), self.job)?).qr().compute_thin_Q();
        }
        Ok(block)
    }

    fn random(&self, width: usize, step: usize) -> Mat<f64> {
        let bits = |place: [usize; 3]| {
            XxHash3_64::oneshot_with_seed(self.seed, bytemuck::bytes_of(&place))
        };
        Mat::from_fn(self.len, width, |i, j| bits([i, j, step]) as i64 as f64 / i64::MAX as f64)
    }
}
