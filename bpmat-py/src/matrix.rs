//! `bpmat::Matrix`.

use std::path::PathBuf;

use bpmat::bpcells::{self, WriteOptions};
use bpmat::formats::h5ad;
use bpmat::{Axis, DType, Names, Order, with_dtype};
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

use crate::convert::{self, Arrays};
use crate::directory::Directory;
use crate::error::{detached, parse, to_python};
use crate::job::Job;
use crate::location::Location;

#[pyclass(frozen, module = "bpmat._bpmat")]
pub struct Matrix(pub bpmat::Matrix);

/// An axis as NumPy numbers it.
pub fn axis(number: usize) -> Axis {
    if number == 0 { Axis::Row } else { Axis::Col }
}

#[pymethods]
impl Matrix {
    #[staticmethod]
    fn from_h5ad(py: Python, path: PathBuf, group: &str) -> PyResult<Self> {
        detached(py, || h5ad::open_matrix(path, group)).map(Self)
    }

    #[staticmethod]
    fn from_compressed(
        shape: [usize; 2],
        order: &str,
        indptr: &Bound<PyAny>,
        indices: &Bound<PyAny>,
        data: &Bound<PyAny>,
        keep_zeros: bool,
    ) -> PyResult<Self> {
        let [indptr, indices, data] = [indptr, indices, data].map(convert::buffer);
        let wrap =
            if keep_zeros { bpmat::Matrix::from_graph } else { bpmat::Matrix::from_compressed };
        wrap(shape, parse(order)?, indptr?, indices?, data?).map(Self).map_err(to_python)
    }

    #[staticmethod]
    fn from_dense(shape: [usize; 2], values: &Bound<PyAny>) -> PyResult<Self> {
        bpmat::Matrix::from_dense(shape, Order::RowMajor, convert::buffer(values)?)
            .map(Self)
            .map_err(to_python)
    }

    #[staticmethod]
    fn blank(shape: [usize; 2], dtype: &str) -> PyResult<Self> {
        bpmat::Matrix::zeros(shape, parse(dtype)?).map(Self).map_err(to_python)
    }

    #[staticmethod]
    fn stack(py: Python, parts: Vec<PyRef<Self>>, along: usize) -> PyResult<Self> {
        let parts: Vec<_> = parts.iter().map(|part| part.0.clone()).collect();
        detached(py, || bpmat::Matrix::stack(&parts, axis(along))).map(Self)
    }

    #[getter]
    fn shape(&self) -> (usize, usize) {
        self.0.shape().into()
    }

    #[getter]
    fn dtype(&self) -> &'static str {
        self.0.dtype().name()
    }

    #[getter]
    fn order(&self) -> String {
        self.0.order().to_string()
    }

    fn names(&self, py: Python, along: usize) -> PyResult<Option<Vec<String>>> {
        detached(py, || self.0.names(axis(along)).map(Names::to_vec).transpose())
    }

    fn with_names(&self, along: usize, names: Vec<String>) -> PyResult<Self> {
        self.0
            .clone()
            .with_names(axis(along), names.into_iter().collect())
            .map(Self)
            .map_err(to_python)
    }

    fn without_names(&self) -> Self {
        Self(self.0.clone().without_names())
    }

    fn with_order(&self, order: &str) -> PyResult<Self> {
        Ok(Self(self.0.with_order(parse(order)?)))
    }

    fn transpose(&self) -> Self {
        Self(self.0.t())
    }

    fn read<'py>(
        &self,
        rows: &Bound<'py, PyAny>,
        cols: &Bound<PyAny>,
        job: &Job,
    ) -> PyResult<Arrays<'py>> {
        let (py, rows, cols) = (rows.py(), convert::selection(rows)?, convert::selection(cols)?);
        let select = || self.0.select(rows, cols);
        // SciPy has no float16.
        with_dtype!(if self.0.dtype() == DType::F16 { DType::F32 } else { self.0.dtype() }, T => {
            convert::arrays::<T>(py, job.run(py, |job| select()?.read(job))?)
        })
    }

    fn read_dense<'py>(&self, py: Python<'py>, job: &Job) -> PyResult<Bound<'py, PyAny>> {
        let (order, shape) = (self.0.order(), self.shape());
        let flat = with_dtype!(self.0.dtype(), T => {
            let dense = job.run(py, |job| self.0.to_ndarray::<T>(job))?;
            convert::array(py, dense.into_raw_vec_and_offset().0)?
        });
        let settings =
            [("order", if order == Order::RowMajor { "C" } else { "F" })].into_py_dict(py)?;
        flat.call_method("reshape", (shape,), Some(&settings))
    }

    fn nnz(&self, py: Python, job: &Job) -> PyResult<u64> {
        job.run(py, |job| self.0.nnz(job))
    }

    fn write(
        &self,
        py: Python,
        location: Location,
        overwrite: bool,
        dtype: Option<&str>,
        job: &Job,
    ) -> PyResult<Directory> {
        let options = WriteOptions { overwrite, dtype: dtype.map(parse).transpose()? };
        job.run(py, |job| bpcells::Directory::write(&self.0, location.0, options, job))
            .map(Directory)
    }

    fn verify(&self, py: Python, job: &Job) -> PyResult<u64> {
        job.run(py, |job| self.0.verify(job))
    }
}
