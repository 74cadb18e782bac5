//! `bpmat::dataset::Dataset` and `StoredDataset`.

use bpmat::Axis;
use bpmat::dataset::{self, JoinOptions, Sample, StoredDataset};
use bpmat::formats::{self, Format, ReadOptions, Written};
use pyo3::prelude::*;

use crate::convert::selection;
use crate::destination::Destination;
use crate::directory::Directory;
use crate::error::{detached, parse, to_python};
use crate::job::Job;
use crate::location::Location;
use crate::matrix::Matrix;
use crate::part::Part;
use crate::snapshot::Snapshot;

#[pyclass(frozen, module = "bpmat._bpmat")]
pub struct Dataset(pub dataset::Dataset);

#[pyclass(frozen, module = "bpmat._bpmat")]
pub struct Stored(pub StoredDataset);

/// Each dataset, with its key.
type Samples<'py> = Vec<(PyRef<'py, Dataset>, Option<String>)>;

fn samples(given: Samples) -> Vec<Sample> {
    given.into_iter().map(|(data, key)| Sample { key, ..data.0.clone().into() }).collect()
}

/// The join, `on`, the label, whether to add none, `index_unique` and `force`.
pub type JoinParts = (String, Option<String>, Option<String>, bool, Option<String>, bool);

pub fn join_options(
    (join, on, label, unlabelled, index_unique, force): JoinParts,
) -> PyResult<JoinOptions> {
    Ok(JoinOptions { join: parse(&join)?, on, label, unlabelled, index_unique, force })
}

#[derive(IntoPyObject)]
enum Output {
    Stored(Stored),
    Directory(Directory),
}

#[pymethods]
impl Dataset {
    #[new]
    fn new(py: Python, root: &Part) -> PyResult<Self> {
        let root = root.group()?.clone();
        detached(py, || dataset::Dataset::new(root)).map(Self)
    }

    #[staticmethod]
    fn open_all(
        py: Python,
        locations: Vec<Location>,
        options: (Option<String>, Option<String>, bool),
        job: &Job,
    ) -> PyResult<Vec<Self>> {
        let (cells, group, as_stored) = options;
        let options =
            ReadOptions { cells: cells.as_deref().map(parse).transpose()?, group, as_stored };
        let locations = Vec::from_iter(locations.into_iter().map(|location| location.0));
        let opened = job.run(py, |job| formats::open_all(&locations, &options, job))?;
        Ok(opened.into_iter().map(Self).collect())
    }

    #[staticmethod]
    fn format_at(py: Python, location: Location, group: Option<&str>) -> PyResult<String> {
        detached(py, || Format::detect(location.0, group)).map(|format| format.to_string())
    }

    #[staticmethod]
    fn from_matrix(matrix: &Matrix, cells: Option<&str>) -> PyResult<Self> {
        formats::from_matrix(&matrix.0, cells.map(parse).transpose()?).map(Self).map_err(to_python)
    }

    #[staticmethod]
    fn concat(
        py: Python,
        parts: Samples,
        along_genes: bool,
        options: JoinParts,
        job: &Job,
    ) -> PyResult<Self> {
        let (parts, options) = (samples(parts), join_options(options)?);
        let axis = if along_genes { Axis::Col } else { Axis::Row };
        job.run(py, |job| dataset::concat(&parts, axis, &options, job)).map(Self)
    }

    #[getter]
    fn shape(&self) -> (usize, usize) {
        self.0.shape().into()
    }

    #[getter]
    fn root(&self) -> Part {
        Part(self.0.root().clone().into())
    }

    fn get(&self, address: Vec<String>) -> PyResult<Part> {
        self.0.get(&address).cloned().map(Part).map_err(to_python)
    }

    fn rna_positions(&self, py: Python) -> PyResult<Vec<usize>> {
        detached(py, || self.0.rna_positions())
    }

    fn raw(&self) -> Option<Self> {
        self.0.raw().map(Self)
    }

    fn select(&self, cells: &Bound<PyAny>, genes: &Bound<PyAny>) -> PyResult<Self> {
        let (py, cells, genes) = (cells.py(), selection(cells)?, selection(genes)?);
        detached(py, || self.0.select(cells, genes)).map(Self)
    }

    fn without(&self, parts: Vec<String>, must_exist: bool) -> PyResult<Self> {
        self.0.without(&parts, must_exist).map(Self).map_err(to_python)
    }

    fn using_layer(&self, name: &str) -> PyResult<Self> {
        self.0.using_layer(name).map(Self).map_err(to_python)
    }

    fn hold(&self, py: Python) -> PyResult<()> {
        detached(py, || self.0.hold())
    }

    fn check(&self) -> PyResult<()> {
        self.0.check().map_err(to_python)
    }

    fn write(&self, py: Python, to: &Destination) -> PyResult<Option<Output>> {
        Ok(match to.job.run(py, |job| formats::write(&self.0, &to.location, &to.options, job))? {
            Written::Bpmat(stored) => Some(Output::Stored(Stored(stored))),
            Written::Bpcells(directory) => Some(Output::Directory(Directory(directory))),
            Written::Other { .. } => None,
        })
    }
}

impl Stored {
    /// The handle that `change` moves a copy of this one to.
    fn changed(
        &self,
        py: Python,
        job: &Job,
        change: impl FnOnce(&mut StoredDataset, &bpmat::Job) -> bpmat::Result<()> + Send,
    ) -> PyResult<Self> {
        let mut stored = self.0.clone();
        job.run(py, |job| change(&mut stored, job)).map(|()| Self(stored))
    }
}

#[pymethods]
impl Stored {
    #[new]
    fn of(py: Python, snapshot: &Snapshot) -> PyResult<Self> {
        detached(py, || snapshot.0.clone().try_into()).map(Self)
    }

    #[getter]
    fn data(&self) -> Dataset {
        Dataset(dataset::Dataset::clone(&self.0))
    }

    #[getter]
    fn snapshot(&self) -> Snapshot {
        Snapshot(self.0.snapshot().clone())
    }

    /// The cells and the bytes of each, and whether it is a part of an index.
    fn fragments(&self) -> Vec<(usize, u64, bool)> {
        self.0
            .fragments()
            .into_iter()
            .map(|file| (file.cells.len(), file.bytes, file.is_index))
            .collect()
    }

    fn indexed(&self) -> Vec<String> {
        self.0.indexed()
    }

    fn load(&self, py: Python, job: &Job) -> PyResult<Self> {
        job.run(py, |job| self.0.load(job)).map(Self)
    }

    fn append(&self, py: Python, parts: Samples, options: JoinParts, job: &Job) -> PyResult<Self> {
        let (parts, options) = (samples(parts), join_options(options)?);
        self.changed(py, job, |stored, job| stored.append(&parts, &options, job))
    }

    fn update(&self, py: Python, changes: &Part, remove: Vec<String>, job: &Job) -> PyResult<Self> {
        let changes = changes.group()?;
        self.changed(py, job, |stored, job| stored.update(changes, &remove, job))
    }

    fn build_gene_index(&self, py: Python, layer: Option<&str>, job: &Job) -> PyResult<Self> {
        self.changed(py, job, |stored, job| stored.build_gene_index(layer, job))
    }

    fn consolidate(&self, py: Python, job: &Job) -> PyResult<Self> {
        self.changed(py, job, StoredDataset::consolidate)
    }
}
