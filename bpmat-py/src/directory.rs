//! `bpmat::bpcells::Directory`.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::PathBuf;

use bpmat::bpcells;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::error::{detached, to_python};
use crate::job::Job;
use crate::location::Location;
use crate::matrix::Matrix;

#[pyclass(frozen, module = "bpmat._bpmat")]
pub struct Directory(pub bpcells::Directory);

#[pymethods]
impl Directory {
    #[new]
    fn open(py: Python, location: Location) -> PyResult<Self> {
        detached(py, || bpcells::Directory::open(location.0)).map(Self)
    }

    #[staticmethod]
    fn from_files(path: PathBuf, files: HashMap<String, Bound<PyBytes>>) -> PyResult<Self> {
        let files = files.into_iter().map(|(name, bytes)| (name, bytes.as_bytes().into()));
        bpcells::Directory::from_files(&path, files).map(Self).map_err(to_python)
    }

    fn load(&self, py: Python, job: &Job) -> PyResult<Self> {
        job.run(py, |job| self.0.load(job)).map(Self)
    }

    fn files<'py>(&self, py: Python<'py>) -> PyResult<HashMap<&str, Bound<'py, PyBytes>>> {
        let files =
            self.0.files().map(|file| file.map(|(name, bytes)| (name, PyBytes::new(py, &bytes))));
        files.collect::<bpmat::Result<_>>().map_err(to_python)
    }

    fn fingerprint(&self, py: Python) -> PyResult<u64> {
        detached(py, || self.0.fingerprint())
    }

    #[getter]
    fn matrix(&self) -> Matrix {
        Matrix(self.0.matrix().clone())
    }

    #[getter]
    fn path(&self) -> &OsStr {
        self.0.path().as_os_str()
    }

    #[getter]
    fn location(&self) -> Location {
        Location(self.0.location().clone())
    }

    #[getter]
    fn nnz(&self) -> u64 {
        self.0.nnz()
    }

    #[getter]
    fn nbytes(&self) -> u64 {
        self.0.bytes()
    }
}
