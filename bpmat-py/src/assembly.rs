//! `bpmat::dataset::Assembly` and `bpmat::nd::Assembly`.

use std::sync::{Mutex, PoisonError};

use bpmat::dataset::{self, Shard};
use bpmat::{Error, nd};
use pyo3::prelude::*;

use crate::convert::buffer;
use crate::dataset::{Dataset, JoinParts, Stored, join_options};
use crate::destination::Destination;
use crate::error::detached;
use crate::job::Job;
use crate::location::Location;
use crate::nd::NdArray;
use crate::nd::arguments::{Fields, OptionParts, fields, options};

/// What a commit, or closing, uses up.
struct Once<T>(Mutex<Option<T>>);

impl<T> Once<T> {
    fn new(value: T) -> Self {
        Self(Some(value).into())
    }

    fn take(&self) -> bpmat::Result<T> {
        let taken = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        taken.ok_or_else(|| Error::Invalid("this write has ended".into()))
    }
}

#[pyclass(frozen, module = "bpmat._bpmat")]
pub struct DatasetAssembly {
    assembly: Once<dataset::Assembly>,
    #[pyo3(get)]
    location: Location,
    job: Job,
}

#[pymethods]
impl DatasetAssembly {
    #[new]
    fn begin(py: Python, to: &Destination) -> PyResult<Self> {
        let assembly = detached(py, || to.options.begin_assembly(&to.location))?;
        let (location, job) = (Location(assembly.location()), to.job.clone());
        Ok(Self { assembly: Once::new(assembly), location, job })
    }

    #[staticmethod]
    fn write(py: Python, data: &Dataset, location: Location, job: &Job) -> PyResult<Vec<u8>> {
        job.run(py, |job| Shard::write(&data.0, location.0, job)?.to_bytes())
    }

    fn concat(
        &self,
        py: Python,
        samples: Vec<(Vec<u8>, Option<String>)>,
        options: JoinParts,
    ) -> PyResult<Stored> {
        let options = join_options(options)?;
        let sample = |(shard, key): (Vec<u8>, _)| Ok((Shard::from_bytes(&shard)?, key));
        self.job.run(py, |job| {
            let samples = samples.into_iter().map(sample).collect::<bpmat::Result<Vec<_>>>()?;
            self.assembly.take()?.concat(&samples, &options, job).map(Stored)
        })
    }

    fn commit(
        &self,
        py: Python,
        data: &Dataset,
        stacks: Vec<(Vec<String>, Vec<Vec<u8>>)>,
    ) -> PyResult<Stored> {
        let stack = |(address, shards): (_, Vec<Vec<u8>>)| {
            Ok((
                address,
                shards.iter().map(|one| Shard::from_bytes(one)).collect::<bpmat::Result<_>>()?,
            ))
        };
        self.job.run(py, |job| {
            let stacks = stacks.into_iter().map(stack).collect::<bpmat::Result<Vec<_>>>()?;
            self.assembly.take()?.commit(&data.0, &stacks, job).map(Stored)
        })
    }

    fn close(&self) {
        _ = self.assembly.take();
    }
}

#[pyclass(frozen, module = "bpmat._bpmat")]
pub struct ArrayAssembly {
    assembly: Once<nd::Assembly>,
    #[pyo3(get)]
    orders: (Location, Vec<u8>),
}

#[pymethods]
impl ArrayAssembly {
    #[new]
    fn begin(py: Python, shape: Vec<usize>, types: Fields, storage: OptionParts) -> PyResult<Self> {
        let (fields, options) = (fields(types)?, options(storage)?);
        detached(py, || {
            let assembly = nd::Assembly::begin(&shape, &fields, &options)?;
            let (location, plan) = assembly.orders()?;
            Ok(Self { assembly: Once::new(assembly), orders: (Location(location), plan) })
        })
    }

    /// `ends` has the start and stop of each axis, and `columns` a flat array for each field.
    #[staticmethod]
    fn write(
        py: Python,
        orders: (Location, Vec<u8>),
        ends: Vec<(usize, usize)>,
        columns: Vec<Bound<PyAny>>,
        job: &Job,
    ) -> PyResult<Vec<u8>> {
        let area = Vec::from_iter(ends.into_iter().map(|(start, stop)| start..stop));
        let columns =
            columns.iter().map(|flat| Ok(buffer(flat)?.into())).collect::<PyResult<_>>()?;
        job.run(py, |job| nd::Assembly::write((&orders.0.0, &orders.1), &area, columns, job))
    }

    fn commit(&self, py: Python, receipts: Vec<Vec<u8>>) -> PyResult<NdArray> {
        detached(py, || self.assembly.take()?.commit(&receipts)).map(NdArray)
    }

    fn close(&self) {
        _ = self.assembly.take();
    }
}
