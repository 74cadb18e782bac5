//! To and from `sprs` and `ndarray`.

use ndarray::{Array2, ShapeBuilder};
use sprs::{CsMatI, SpIndex};

use super::batch::Batch;
use super::{Matrix, Order, plan};
use crate::runtime::arbitrary;
use crate::{Error, Job, Result, Value};

impl Matrix {
    /// Decodes the matrix into a `sprs` matrix of the same storage order.
    ///
    /// ```
    /// use bpmat::{Job, Matrix};
    ///
    /// let identity = Matrix::try_from(sprs::CsMat::<f64>::eye(3))?;
    /// let last_rows = identity.select(1.., ..)?.to_sprs::<f32>(&Job::new())?;
    /// assert_eq!(last_rows.shape(), (2, 3));
    /// assert_eq!(last_rows.get(1, 2), Some(&1.0));
    /// # Ok::<(), bpmat::Error>(())
    /// ```
    pub fn to_sprs<T: Value>(&self, job: &Job) -> Result<CsMatI<T, u32, u64>> {
        let read = self.read(job)?;
        let new = match read.order {
            Order::RowMajor => CsMatI::try_new,
            Order::ColMajor => CsMatI::try_new_csc,
        };
        new(read.shape.into(), read.offsets, read.indices, read.values)
            .map_err(|(.., error)| Error::Invalid(error.to_string()))
    }

    /// Decodes the matrix into a dense array of the same storage order.
    pub fn to_ndarray<T: Value>(&self, job: &Job) -> Result<Array2<T>> {
        let [major, minor] = self.order.major_first(self.shape);
        let mut dense = arbitrary(major * minor)?;
        let (source, mut rest) = (&*self.cast(T::DTYPE).source.get(job)?, &mut dense[..]);
        let spans = plan::spans(source, 0..major, source.info().grain);
        let tasks = spans.map(|span| {
            let span = span?;
            Ok((rest.split_off_mut(..span.vectors.len() * minor).unwrap_or_default(), span))
        });
        job.run("reading", major as u64, tasks, |_, (vectors, span)| {
            Batch::read_unordered(source, &span)?.scatter_into::<T>(vectors, minor);
            Ok(span.vectors.len() as u64)
        })?;
        Array2::from_shape_vec(self.shape.set_f(self.order == Order::ColMajor), dense)
            .map_err(|error| Error::Invalid(error.to_string()))
    }
}

/// Takes over the matrix's arrays, without a copy.
impl<T, I, Offset> TryFrom<CsMatI<T, I, Offset>> for Matrix
where
    T: Value,
    I: SpIndex + bytemuck::Pod,
    Offset: SpIndex + bytemuck::Pod,
{
    type Error = Error;

    fn try_from(matrix: CsMatI<T, I, Offset>) -> Result<Self> {
        let order = if matrix.is_csr() { Order::RowMajor } else { Order::ColMajor };
        let (shape, offsets) = (matrix.shape().into(), matrix.proper_indptr().into_owned());
        let (_, indices, values) = matrix.into_raw_storage();
        let [offsets, indices] =
            [super::Buffer::unsigned(offsets), super::Buffer::unsigned(indices)];
        Self::from_compressed(shape, order, offsets, indices, values.into())
    }
}

/// Gives a col-major matrix for an array in Fortran order, and else a row-major one.
impl<T: Value> TryFrom<Array2<T>> for Matrix {
    type Error = Error;

    fn try_from(array: Array2<T>) -> Result<Self> {
        if !array.is_standard_layout() && array.t().is_standard_layout() {
            return Ok(Self::try_from(array.reversed_axes())?.t());
        }
        Self::from_dense(array.dim().into(), Order::RowMajor, into_row_major(array).into())
    }
}

/// The elements of an array, which are not copied if they lie in row-major order already.
pub(crate) fn into_row_major<T: Copy, D: ndarray::Dimension>(
    array: ndarray::Array<T, D>,
) -> Vec<T> {
    if !array.is_standard_layout() {
        return array.iter().copied().collect();
    }
    let len = array.len();
    let (mut values, start) = array.into_raw_vec_and_offset();
    values.drain(..start.unwrap_or(0));
    values.truncate(len);
    values
}
