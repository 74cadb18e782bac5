//! `bpmat::array::Array`. A handle here never changes: a commit returns the new version.

mod values;

use std::collections::BTreeMap;

use bpmat::array::{self, Transaction};

use pyo3::prelude::*;
use values::{CellsParts, QueryParts, SchemaParts, SpanParts};
pub use values::{CodecParts, Value, codec};

use crate::column::{ColumnParts, column};
use crate::error::{detached, to_python};
use crate::job::Job;
use crate::location::Location;
use crate::snapshot::Snapshot;

#[pyclass(frozen, module = "bpmat._bpmat")]
pub struct Array(array::Array);

#[pyclass(module = "bpmat._bpmat")]
pub struct Batches(array::Batches);

impl Array {
    fn commit(
        &self,
        py: Python,
        job: &Job,
        change: impl FnOnce(&mut Transaction, &bpmat::Job) -> bpmat::Result<()> + Send,
    ) -> PyResult<Self> {
        job.run(py, |job| {
            let mut array = self.0.clone();
            let mut changes = array.transaction();
            change(&mut changes, job)?;
            changes.commit().map(|()| Self(array))
        })
    }
}

#[pymethods]
impl Array {
    #[staticmethod]
    fn complete(schema: SchemaParts) -> PyResult<SchemaParts> {
        values::schema(schema)?.complete().map(values::from_schema).map_err(to_python)
    }

    #[staticmethod]
    fn create(
        py: Python,
        location: Location,
        schema: SchemaParts,
        overwrite: bool,
    ) -> PyResult<Self> {
        let schema = values::schema(schema)?;
        detached(py, || array::Array::create(location.0, schema, overwrite)).map(Self)
    }

    #[staticmethod]
    fn of(snapshot: &Snapshot) -> PyResult<Self> {
        snapshot.0.clone().try_into().map(Self).map_err(to_python)
    }

    #[getter]
    fn snapshot(&self) -> Snapshot {
        Snapshot(self.0.snapshot().clone())
    }

    fn schema(&self) -> SchemaParts {
        values::from_schema(self.0.schema().clone())
    }

    fn fragments(&self) -> Vec<(u64, u64)> {
        self.0.fragments().collect()
    }

    fn nonempty_domain(&self) -> Option<Vec<(Value, Value)>> {
        Some(
            self.0
                .nonempty_domain()?
                .into_iter()
                .map(|(low, high)| (Value(low), Value(high)))
                .collect(),
        )
    }

    fn metadata<'py>(&self, py: Python<'py>) -> PyResult<BTreeMap<String, Bound<'py, PyAny>>> {
        let items = self.0.metadata().map_err(to_python)?.into_iter();
        items.map(|(key, value)| Ok((key, values::from_metadata(py, value)?))).collect()
    }

    fn read<'py>(
        &self,
        py: Python<'py>,
        query: QueryParts,
        job: &Job,
    ) -> PyResult<CellsParts<'py>> {
        let query = values::query(query);
        values::from_cells(py, job.run(py, |job| self.0.read(&query, job))?)
    }

    fn batches(&self, py: Python, query: QueryParts, cells: usize, job: &Job) -> PyResult<Batches> {
        let query = values::query(query);
        job.run(py, |job| self.0.batches(&query, cells, job)).map(Batches)
    }

    fn write(
        &self,
        py: Python,
        spans: Option<Vec<SpanParts>>,
        columns: Vec<ColumnParts>,
        job: &Job,
    ) -> PyResult<Self> {
        let columns = columns.into_iter().map(column).collect::<PyResult<Vec<_>>>()?;
        self.commit(py, job, |changes, job| match spans {
            Some(spans) => changes.write_dense(spans.into_iter().map(values::span), columns, job),
            None => changes.write_sparse(columns, job),
        })
    }

    fn set_metadata(
        &self,
        py: Python,
        items: BTreeMap<String, Option<Bound<PyAny>>>,
        job: &Job,
    ) -> PyResult<Self> {
        let convert = |(key, value): (String, Option<Bound<PyAny>>)| {
            Ok((key, value.as_ref().map(values::metadata).transpose()?))
        };
        let items = items.into_iter().map(convert).collect::<PyResult<Vec<_>>>()?;
        self.commit(py, job, |changes, _| {
            items.into_iter().try_for_each(|(key, value)| changes.set_metadata(&key, value))
        })
    }

    fn consolidate(&self, py: Python, job: &Job) -> PyResult<Self> {
        let mut array = self.0.clone();
        job.run(py, |job| array.consolidate(job)).map(|()| Self(array))
    }
}

#[pymethods]
impl Batches {
    fn next<'py>(&mut self, py: Python<'py>, job: &Job) -> PyResult<Option<CellsParts<'py>>> {
        job.run(py, |job| self.0.next(job))?.map(|cells| values::from_cells(py, cells)).transpose()
    }
}
