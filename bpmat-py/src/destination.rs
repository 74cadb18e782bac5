//! A location to write, with its `bpmat::formats::WriteOptions`.

use bpmat::formats::WriteOptions;
use pyo3::prelude::*;

use crate::error::{detached, parse, to_python};
use crate::job::Job;
use crate::location::Location;

#[pyclass(frozen, module = "bpmat._bpmat")]
pub struct Destination {
    pub location: bpmat::Location,
    pub options: WriteOptions,
    /// It spills beside the location.
    #[pyo3(get)]
    pub job: Job,
}

/// The format, whether to overwrite, whether to be lossy, the compression, the version of Zarr, and
/// the axis for the cells.
type Parts = (Option<String>, bool, bool, Option<String>, Option<u8>, Option<String>);

#[pymethods]
impl Destination {
    #[new]
    fn new(py: Python, location: Location, options: Parts, job: &Job) -> PyResult<Self> {
        let (format, overwrite, lossy, compression, zarr_version, cells) = options;
        let options = WriteOptions {
            format: format.as_deref().map(parse).transpose()?,
            overwrite,
            lossy,
            compression: compression.as_deref().map(parse).transpose()?,
            zarr_version,
            cells: cells.as_deref().map(parse).transpose()?,
            ..WriteOptions::default()
        };
        let job = Job(detached(py, || options.prepare(&location.0, &job.0))?);
        Ok(Self { location: location.0, options, job })
    }

    #[getter]
    fn format(&self) -> PyResult<String> {
        self.options.format_for(&self.location).map(|format| format.to_string()).map_err(to_python)
    }
}
