//! `bpmat::Matrix`.

use std::path::PathBuf;

use bpmat::bpcells::{self, WriteOptions};
use bpmat::formats::h5ad;
use bpmat::{Axis, DType, Names};
use pyo3::prelude::*;

use crate::convert::{self, Arrays};
use crate::directory::Directory;
use crate::error::{detached, parse, to_python};
use crate::job::Job;

#[pyclass(frozen, module = "bpmat._bpmat")]
pub struct Matrix(pub bpmat::Matrix);

/// An axis as NumPy numbers it.
fn axis(number: usize) -> Axis {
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
    ) -> PyResult<Self> {
        let [indptr, indices, data] = [indptr, indices, data].map(convert::buffer);
        let matrix = bpmat::Matrix::from_compressed(shape, parse(order)?, indptr?, indices?, data?);
        matrix.map(Self).map_err(to_python)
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
        match self.0.dtype() {
            DType::U32 => convert::arrays::<u32>(py, job.run(py, |job| select()?.read(job))?),
            DType::F32 => convert::arrays::<f32>(py, job.run(py, |job| select()?.read(job))?),
            _ => convert::arrays::<f64>(py, job.run(py, |job| select()?.read(job))?),
        }
    }

    fn write(
        &self,
        py: Python,
        path: PathBuf,
        overwrite: bool,
        dtype: Option<&str>,
        job: &Job,
    ) -> PyResult<Directory> {
        let options = WriteOptions { overwrite, dtype: dtype.map(parse).transpose()? };
        job.run(py, |job| bpcells::Directory::write(&self.0, path, options, job)).map(Directory)
    }

    fn verify(&self, py: Python, job: &Job) -> PyResult<u64> {
        job.run(py, |job| self.0.verify(job))
    }
}
