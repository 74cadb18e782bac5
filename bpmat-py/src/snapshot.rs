//! `bpmat::fragment::Snapshot`: what arrays and datasets have in common.

use std::ffi::OsStr;
use std::time::{Duration, SystemTime};

use bpmat::fragment::{self, DEFAULT_RETENTION, Version};
use pyo3::prelude::*;

use crate::error::detached;
use crate::job::Job;
use crate::location::Location;

type CommitParts = (u64, SystemTime, String, Vec<String>, bool);

#[pyclass(frozen, module = "bpmat._bpmat")]
pub struct Snapshot(pub fragment::Snapshot);

/// A number or a tag.
#[derive(FromPyObject)]
pub enum Wanted {
    Number(i64),
    Tag(String),
}

fn version(wanted: Option<Wanted>) -> bpmat::Result<Version> {
    Ok(match wanted {
        None => Version::Latest,
        Some(Wanted::Number(number)) => Version::Number(
            number
                .try_into()
                .map_err(|_| bpmat::Error::Name(format!("there is no version {number}")))?,
        ),
        Some(Wanted::Tag(tag)) => Version::Tag(tag),
    })
}

#[pymethods]
impl Snapshot {
    #[new]
    fn at(py: Python, location: Location, wanted: Option<Wanted>) -> PyResult<Self> {
        detached(py, || fragment::Snapshot::at(location.0, &version(wanted)?)).map(Self)
    }

    #[staticmethod]
    fn find(py: Python, location: Location, wanted: Option<Wanted>) -> PyResult<Option<Self>> {
        Ok(detached(py, || fragment::Snapshot::find(location.0, &version(wanted)?))?.map(Self))
    }

    #[getter]
    fn kind(&self) -> &str {
        self.0.kind()
    }

    #[getter]
    fn location(&self) -> Location {
        Location(self.0.location())
    }

    #[getter]
    fn path(&self) -> &OsStr {
        self.0.path().as_os_str()
    }

    #[getter]
    fn store_id(&self) -> u128 {
        self.0.store_id()
    }

    #[getter]
    fn version(&self) -> u64 {
        self.0.version()
    }

    fn vacuum(
        &self,
        py: Python,
        retention: Option<Duration>,
        job: &Job,
    ) -> PyResult<(u64, u64, u64)> {
        let freed =
            job.run(py, |job| self.0.vacuum(retention.unwrap_or(DEFAULT_RETENTION), job))?;
        Ok((freed.versions, freed.files, freed.bytes))
    }

    fn history(&self, py: Python) -> PyResult<Vec<CommitParts>> {
        let commits = detached(py, || self.0.history())?.into_iter();
        Ok(commits.map(|c| (c.version, c.time, c.operation, c.tags, c.is_vacuumed)).collect())
    }

    fn tag(&self, py: Python, name: &str) -> PyResult<()> {
        detached(py, || self.0.tag(name))
    }

    fn untag(&self, py: Python, name: &str) -> PyResult<()> {
        detached(py, || self.0.untag(name))
    }

    fn verify(&self, py: Python, job: &Job) -> PyResult<u64> {
        job.run(py, |job| self.0.verify(job))
    }
}
