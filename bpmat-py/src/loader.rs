//! `bpmat::loader`.

use std::sync::Mutex;
use std::time::Duration;

use bpmat::loader::{self, Batch, Options, Pass, Weights};
use bpmat::{DType, with_dtype};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::column::{self, Values};
use crate::convert;
use crate::dataset::Dataset;
use crate::error::{detached, parse, to_python};
use crate::job::Job;
use crate::matrix::Matrix;
use crate::part::Part;

/// How long Ctrl-C may wait.
const POLL: Duration = Duration::from_millis(50);

#[pyclass(frozen, module = "bpmat._bpmat")]
pub struct Loader(loader::Loader);

#[derive(FromPyObject)]
enum Given<'py> {
    Column(String),
    Each(PyReadonlyArray1<'py, f64>),
}

/// The size of a batch, whether to shuffle, the seed, whether to drop the last cells, and the size of
/// a block.
type Order = (usize, bool, u64, bool, usize);

/// The matrix, each column, and the positions.
type BatchParts<'py> = (Bound<'py, PyAny>, Vec<Values<'py>>, Bound<'py, PyArray1<i64>>);

type Next = dyn for<'py> FnMut(Python<'py>) -> PyResult<Option<BatchParts<'py>>> + Send;

#[pyclass(module = "bpmat._bpmat")]
pub struct Stream(Mutex<Box<Next>>);

/// It waits for its threads, which may be waiting for a server.
impl Drop for Stream {
    fn drop(&mut self) {
        let ended = std::mem::replace(&mut self.0, Mutex::new(Box::new(|_| Ok(None))));
        Python::try_attach(|py| py.detach(|| drop(ended)));
    }
}

impl Stream {
    fn new<X: Send + 'static>(
        mut batches: loader::Batches<X>,
        convert: for<'py> fn(Python<'py>, X) -> PyResult<Bound<'py, PyAny>>,
    ) -> Self {
        Self(Mutex::new(Box::new(move |py| {
            while !batches.wait(Duration::ZERO) && !py.detach(|| batches.wait(POLL)) {
                py.check_signals()?;
            }
            let Some(Batch { x, obs, index }) = batches.next().transpose().map_err(to_python)?
            else {
                return Ok(None);
            };
            let index: Vec<_> = index.into_iter().map(i64::from).collect();
            Ok(Some((
                convert(py, x)?,
                obs.into_iter()
                    .map(|values| column::values(py, values))
                    .collect::<PyResult<_>>()?,
                index.into_pyarray(py),
            )))
        })))
    }
}

#[pymethods]
impl Stream {
    fn next<'py>(&mut self, py: Python<'py>) -> PyResult<Option<BatchParts<'py>>> {
        self.0.get_mut().unwrap_or_else(std::sync::PoisonError::into_inner)(py)
    }
}

#[pymethods]
impl Loader {
    #[new]
    fn new(
        py: Python,
        data: Vec<PyRef<Dataset>>,
        order: Order,
        weights: Option<Given>,
        obs: Vec<String>,
        layer: Option<String>,
        job: &Job,
    ) -> PyResult<Self> {
        let weights = weights.map(|given| match given {
            Given::Column(name) => Weights::Column(name),
            Given::Each(each) => Weights::Each(each.as_array().iter().copied().collect()),
        });
        let (batch_size, shuffle, seed, drop_last, block_size) = order;
        let options =
            Options { batch_size, block_size, shuffle, seed, drop_last, weights, obs, layer };
        let data: Vec<_> = data.iter().map(|data| data.0.clone()).collect();
        job.run(py, |job| loader::Loader::new(&data, &options, job)).map(Self)
    }

    fn shard(&self, rank: usize, world_size: usize) -> PyResult<Self> {
        self.0.shard(rank, world_size).map(Self).map_err(to_python)
    }

    fn split(&self, py: Python, fraction: f64, seed: u64) -> PyResult<(Self, Self)> {
        Ok(detached(py, || self.0.split(fraction, seed))?.map(Self).into())
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    #[getter]
    fn x(&self) -> Matrix {
        Matrix(self.0.x().clone())
    }

    #[getter]
    fn obs(&self) -> Vec<Part> {
        self.0.obs().iter().map(|series| Part(series.clone().into())).collect()
    }

    fn start(
        &self,
        py: Python,
        batches: (u64, usize, usize),
        dtype: &str,
        is_dense: bool,
        job: &Job,
    ) -> PyResult<Stream> {
        let (epoch, first, step) = batches;
        let (pass, dtype) = (Pass { epoch, first, step }, parse::<DType>(dtype)?);
        with_dtype!(dtype, T => match is_dense {
            true => Ok(Stream::new(job.run(py, |job| self.0.dense::<T>(pass, job))?, |py, dense| {
                let shape = dense.dim();
                let flat = convert::array(py, dense.into_raw_vec_and_offset().0)?;
                flat.call_method1("reshape", (shape,))
            })),
            false => Ok(Stream::new(job.run(py, |job| self.0.sparse::<T>(pass, job))?, |py, csr| {
                convert::arrays(py, csr)?.into_bound_py_any(py)
            })),
        })
    }
}
