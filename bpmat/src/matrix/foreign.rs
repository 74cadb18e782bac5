//! Matrices as other programs hold them: plain arrays that nobody has checked.

mod buffer;
mod dense;
mod entries;
mod number;
mod sparse;

use std::ops::Range;
use std::sync::Arc;

pub use buffer::Buffer;
pub(crate) use dense::dense;
pub(crate) use entries::{Collected, Entries};
pub(crate) use number::Number;
pub(crate) use sparse::{Zeros, sparse};

use super::{Matrix, Order};
use crate::dtype::{self, with_dtype};
use crate::runtime::Scratch;
use crate::{DType, Error, Result, Value};

/// A two-dimensional array of numbers, in memory or in a file. A list counts as one row.
pub(crate) trait Elements: Send + Sync {
    fn dtype(&self) -> DType;

    fn shape(&self) -> [usize; 2];

    /// The shape of the pieces that can only be decoded whole.
    fn tile(&self) -> [usize; 2] {
        [1, 1]
    }

    /// Copies a rectangle into `out`, row by row, in the machine's byte order.
    fn read(&self, rows: Range<usize>, cols: Range<usize>, out: &mut [u8]) -> Result<()>;

    /// An error that blames this array.
    fn damaged(&self, cause: String) -> Error;
}

/// Reads the integers of a list from `start` on, whatever type they are stored in.
fn read_as<U: Value>(list: &dyn Elements, start: usize, out: &mut [U]) -> Result<()> {
    let range = start..start + out.len();
    with_dtype!(list.dtype(), T => {
        let mut stored = Scratch::<T>::new(out.len())?;
        list.read(0..1, range, bytemuck::cast_slice_mut(&mut stored))?;
        dtype::cast(&stored, out).map_err(|i| {
            list.damaged(format!("element {} is {:?}, which is out of range", start + i, stored[i]))
        })
    })
}

impl Matrix {
    /// Wraps the three arrays of a CSR or CSC matrix, as SciPy has them.
    ///
    /// They are checked as they are read. Indices are sorted, repeats summed and zeros dropped.
    ///
    /// ```
    /// use bpmat::{Job, Matrix, Order};
    ///
    /// let (offsets, indices, values) = (vec![0, 3], vec![2, 0, 2], vec![1.0, 5.0, 0.5]);
    /// let (offsets, indices, values) = (offsets.into(), indices.into(), values.into());
    /// let row = Matrix::from_compressed([1, 3], Order::RowMajor, offsets, indices, values)?;
    /// assert_eq!(row.to_ndarray::<f64>(&Job::new())?, ndarray::array![[5.0, 0.0, 1.5]]);
    /// # Ok::<(), bpmat::Error>(())
    /// ```
    pub fn from_compressed(
        shape: [usize; 2],
        order: Order,
        offsets: Buffer,
        indices: Buffer,
        values: Buffer,
    ) -> Result<Self> {
        Self::wrap(shape, order, Zeros::Drop, [offsets, indices, values])
    }

    /// As [`Matrix::from_compressed`], but stored zeros stay: in a graph, a distance of zero is
    /// still a neighbour.
    pub fn from_graph(
        shape: [usize; 2],
        order: Order,
        offsets: Buffer,
        indices: Buffer,
        values: Buffer,
    ) -> Result<Self> {
        Self::wrap(shape, order, Zeros::Keep, [offsets, indices, values])
    }

    fn wrap(
        shape: [usize; 2],
        order: Order,
        zeros: Zeros,
        [offsets, indices, values]: [Buffer; 3],
    ) -> Result<Self> {
        let [offsets, indices, values] =
            [(offsets, "indptr"), (indices, "indices"), (values, "data")].map(|(buffer, name)| {
                let shape = [1, buffer.len()];
                Arc::new(buffer.shaped(name, shape)) as _
            });
        sparse(shape, order, zeros, offsets, indices, values)
    }

    /// Wraps a dense matrix, whose `values` lie in the given order.
    pub fn from_dense(shape: [usize; 2], order: Order, values: Buffer) -> Result<Self> {
        let ([rows, cols], len) = (shape, values.len());
        if rows.checked_mul(cols) != Some(len) {
            return Err(Error::Invalid(format!("{len} values don't make {rows} x {cols}")));
        }
        let matrix = dense(Arc::new(values.shaped("the array", order.major_first(shape))))?;
        Ok(if order == Order::RowMajor { matrix } else { matrix.t() })
    }
}
