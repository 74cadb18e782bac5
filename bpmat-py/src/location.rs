//! `bpmat::Location`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::PathBuf;

use pyo3::prelude::*;

#[pyclass(frozen, from_py_object, module = "bpmat._bpmat")]
#[derive(Clone)]
pub struct Location(pub bpmat::Location);

#[pymethods]
impl Location {
    #[new]
    fn new(path: PathBuf, options: BTreeMap<String, String>) -> Self {
        Self(bpmat::Location::from(path).with_options(options))
    }

    fn __getnewargs__(&self) -> (&OsStr, &BTreeMap<String, String>) {
        (self.path(), self.0.options())
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }

    #[getter]
    fn path(&self) -> &OsStr {
        self.0.path().as_os_str()
    }

    #[getter]
    fn is_remote(&self) -> bool {
        self.0.is_remote()
    }
}
