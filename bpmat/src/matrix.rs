//! Sparse matrices. Selection, stacking, reordering and threading are written once, over a
//! [`Source`] of major vectors; [`Matrix`] adds the rows, columns and names that users think in.

mod arrange;
mod axis;
mod batch;
pub mod bpcells;
pub(crate) mod compact;
mod compose;
pub(crate) mod foreign;
mod formula;
mod herald;
mod interop;
mod lazy;
pub(crate) mod names;
mod pass;
mod plan;
mod read;
mod reorder;
mod selection;
mod sort;
mod source;
mod spill;
mod stacking;
mod subset;
mod survey;
mod transpose;
mod view;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use axis::{Axis, Order};
pub(crate) use batch::Batch;
pub use foreign::Buffer;
pub(crate) use formula::{Along, Input, Vector};
pub(crate) use interop::into_row_major;
use lazy::Lazy;
pub use names::Names;
pub(crate) use pass::Stretch;
pub(crate) use plan::steps;
pub use read::Compressed;
pub use selection::Selection;
pub(crate) use selection::{Picks, Placement};
use source::Source;

use crate::{DType, Error, Job, Location, Result};

/// A sparse matrix: stored, imported, or a lazy view of others. Cloning is cheap.
#[derive(Clone)]
pub struct Matrix {
    source: Lazy,
    shape: [usize; 2],
    order: Order,
    dtype: DType,
    names: [Option<Names>; 2],
    /// The files and directories that it reads, which a write must not replace.
    inputs: Arc<[PathBuf]>,
}

impl Matrix {
    /// The most rows, and the most columns, that a matrix can have.
    pub const MAX_LEN: usize = u32::MAX as usize;

    /// Opens a BPCells directory. [`bpcells::Directory`] tells more about one, or loads it.
    pub fn open(location: impl Into<Location>) -> Result<Self> {
        Ok(bpcells::Directory::open(location)?.matrix().clone())
    }

    /// A row-major matrix with no entries.
    pub fn zeros(shape: [usize; 2], dtype: DType) -> Result<Self> {
        check_shape(shape).map(|()| Self::blank(shape, dtype)).map_err(Error::Invalid)
    }

    fn new(source: Lazy, shape: [usize; 2], order: Order, dtype: DType) -> Self {
        Self { source, shape, order, dtype, names: [None, None], inputs: Arc::default() }
    }

    pub(crate) fn reading(self, inputs: impl Into<Arc<[PathBuf]>>) -> Self {
        Self { inputs: inputs.into(), ..self }
    }

    pub(crate) fn named(self, names: [Option<Names>; 2]) -> Self {
        Self { names, ..self }
    }

    pub(crate) fn inputs(&self) -> &[PathBuf] {
        &self.inputs
    }

    /// The numbers of rows and columns.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// Whether rows or columns lie together, and so are quick to read.
    pub fn order(&self) -> Order {
        self.order
    }

    /// The type of the values as they are stored.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The names of the rows or columns, if they have any.
    pub fn names(&self, axis: Axis) -> Option<&Names> {
        self.names[axis as usize].as_ref()
    }

    /// This matrix with names for its rows or columns.
    pub fn with_names(mut self, axis: Axis, names: Names) -> Result<Self> {
        let (given, len) = (names.len(), self.shape[axis as usize]);
        if given != len {
            return Err(Error::Invalid(format!("{given} names were given for {len} {axis}s")));
        }
        self.names[axis as usize] = Some(names);
        Ok(self)
    }

    /// This matrix with no names.
    pub fn without_names(self) -> Self {
        self.named([None, None])
    }

    /// The transpose. It is free: the same vectors count as columns instead of rows.
    pub fn t(&self) -> Self {
        let mut transposed = self.clone();
        transposed.shape.reverse();
        transposed.names.reverse();
        transposed.order = self.order.flipped();
        transposed
    }

    /// A lazy view of the cross product of some rows and some columns.
    ///
    /// ```
    /// use bpmat::{Job, Matrix, Selection};
    /// use ndarray::array;
    ///
    /// let matrix = Matrix::try_from(array![[1, 0, 4], [0, 2, 5]])?;
    /// let view = matrix.select(Selection::Mask(vec![false, true]), [-1, 1, -1])?;
    /// assert_eq!(view.to_ndarray::<i32>(&Job::new())?, array![[5, 2, 5]]);
    /// # Ok::<(), bpmat::Error>(())
    /// ```
    pub fn select(&self, rows: impl Into<Selection>, cols: impl Into<Selection>) -> Result<Self> {
        Ok(self.pick(self.resolve(rows.into(), cols.into())?))
    }

    pub(crate) fn resolve(&self, rows: Selection, cols: Selection) -> Result<[Picks; 2]> {
        let resolve = |selection: Selection, axis: Axis| {
            selection.resolve(axis.name(), self.shape[axis as usize], self.names(axis))
        };
        Ok([resolve(rows, Axis::Row)?, resolve(cols, Axis::Col)?])
    }

    pub(crate) fn pick(&self, picks: [Picks; 2]) -> Self {
        let shape = picks.each_ref().map(|picks| picks.len());
        let names = [0, 1].map(|i| self.names[i].as_ref().map(|names| names.select(&picks[i])));
        let [major, minor] = self.order.major_first(picks);
        let source =
            self.source.map(move |inner, _| view::select(inner, major.clone(), minor.clone()));
        Self { source, shape, names, inputs: self.inputs.clone(), ..*self }
    }

    /// The same matrix in the given storage order. If that is a change, the first read or write
    /// sorts all of it, through scratch space on disk and within the job's memory budget.
    ///
    /// ```
    /// use bpmat::{Job, Matrix, Order};
    ///
    /// let by_row = Matrix::try_from(ndarray::array![[1, 2], [3, 0]])?;
    /// let by_col = by_row.with_order(Order::ColMajor).read::<u8>(&Job::new())?;
    /// assert_eq!(by_col.values, [1, 3, 2]);
    /// # Ok::<(), bpmat::Error>(())
    /// ```
    pub fn with_order(&self, order: Order) -> Self {
        if order == self.order {
            return self.clone();
        }
        Self { source: self.source.map(reorder::reorder), order, ..self.clone() }
    }

    /// A lazy view with values of another type. Reading a value that would change is an error.
    pub fn cast(&self, dtype: DType) -> Self {
        self.convert(dtype, false)
    }

    /// As [`Matrix::cast`], but a float type takes the nearest value that it has, short of
    /// infinity.
    pub fn round(&self, dtype: DType) -> Self {
        self.convert(dtype, dtype.is_float())
    }

    fn convert(&self, dtype: DType, rounds: bool) -> Self {
        if dtype == self.dtype {
            return self.clone();
        }
        let (order, input) = (self.order, self.only_input().map(PathBuf::from));
        let cast = move |inner, _: &Job| Ok(view::cast(inner, dtype, rounds, order, input.clone()));
        Self { source: self.source.map(cast), dtype, ..self.clone() }
    }

    fn only_input(&self) -> Option<&Path> {
        match &*self.inputs {
            [input] => Some(input),
            _ => None,
        }
    }
}

impl fmt::Debug for Matrix {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Matrix")
            .field("shape", &self.shape)
            .field("order", &self.order)
            .field("dtype", &self.dtype)
            .finish_non_exhaustive()
    }
}

pub(crate) fn check_shape(shape: [usize; 2]) -> Result<(), String> {
    let ([rows, cols], limit) = (shape, Matrix::MAX_LEN);
    match rows.max(cols) <= limit {
        true => Ok(()),
        false => Err(format!("the shape {rows} x {cols} is past the limit of {limit} per axis")),
    }
}

type SharedSource = Arc<dyn Source>;
