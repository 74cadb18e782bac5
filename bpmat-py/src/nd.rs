//! `bpmat::nd`. A handle here never changes: an assignment returns the new version.

pub mod arguments;

use std::ffi::OsStr;

use arguments::{Fields, Key, OptionParts, fields, from_fields, indices, options};
use bpmat::nd::{self, Function, Reduction};
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use crate::array::Value;
use crate::convert::buffer;
use crate::error::{detached, interrupted_by, parse, to_python};
use crate::job::Job;
use crate::location::Location;
use crate::snapshot::Snapshot;

#[pyclass(frozen, module = "bpmat._bpmat")]
pub struct NdArray(pub nd::NdArray);

#[pyclass(frozen, module = "bpmat._bpmat")]
pub struct Expr(nd::Expr);

/// The shape, words that start with the numbers or records, and the tiles and the bytes read.
type Read<'py> = (Vec<usize>, Bound<'py, PyArray1<u64>>, u64, u64);

fn wrap(built: bpmat::Result<nd::Expr>) -> PyResult<Expr> {
    built.and_then(nd::Expr::checked).map(Expr).map_err(to_python)
}

fn named<'a>(parts: &'a [(String, PyRef<Expr>)]) -> impl Iterator<Item = (&'a str, nd::Expr)> {
    parts.iter().map(|(name, part)| (&**name, part.0.clone()))
}

#[pymethods]
impl NdArray {
    #[staticmethod]
    fn of(snapshot: &Snapshot) -> PyResult<Self> {
        snapshot.0.clone().try_into().map(Self).map_err(to_python)
    }

    #[staticmethod]
    fn full(
        py: Python,
        shape: Vec<usize>,
        types: Fields,
        values: Vec<Value>,
        storage: OptionParts,
    ) -> PyResult<Self> {
        let (types, options) = (fields(types)?.into_iter().zip(values), options(storage)?);
        let fields: Vec<_> = types.map(|((name, dtype), value)| (name, dtype, value.0)).collect();
        detached(py, || nd::NdArray::full(&shape, &fields, &options)).map(Self)
    }

    /// `read` takes the start and stop of each axis, and gives a flat array for each field.
    #[staticmethod]
    fn from_fn(
        py: Python,
        shape: Vec<usize>,
        types: Fields,
        read: Py<PyAny>,
        storage: OptionParts,
        job: &Job,
    ) -> PyResult<Self> {
        let (fields, options) = (fields(types)?, options(storage)?);
        let made = job.run(py, |job| {
            nd::NdArray::from_fn(&shape, &fields, &options, job, |area| {
                let ends: Vec<_> = area.iter().map(|range| (range.start, range.end)).collect();
                let columns = Python::attach(|py| {
                    let arrays = read.bind(py).call1((ends,))?.try_iter()?;
                    arrays.map(|array| Ok(buffer(&array?)?.into())).collect::<PyResult<_>>()
                });
                columns.map_err(interrupted_by)
            })
        });
        made.map(Self)
    }

    #[getter]
    fn snapshot(&self) -> Snapshot {
        Snapshot(self.0.as_array().snapshot().clone())
    }

    #[getter]
    fn path(&self) -> Option<&OsStr> {
        self.0.path().map(AsRef::as_ref)
    }

    #[getter]
    fn tile(&self) -> Vec<usize> {
        self.0.tile()
    }

    #[getter]
    fn stored_bytes(&self) -> u64 {
        self.0.stored_bytes()
    }

    fn expr(&self) -> Expr {
        Expr(self.0.expr())
    }

    fn assign(&self, py: Python, key: Key, values: &Expr, job: &Job) -> PyResult<Self> {
        let (mut array, indices) = (self.0.clone(), indices(key)?);
        job.run(py, |job| array.assign(&indices, &values.0, job)).map(|()| Self(array))
    }

    fn assign_where(
        &self,
        py: Python,
        condition: &Expr,
        value: &Expr,
        job: &Job,
    ) -> PyResult<Self> {
        let mut array = self.0.clone();
        job.run(py, |job| array.assign_where(&condition.0, &value.0, job)).map(|()| Self(array))
    }

    fn consolidate(&self, py: Python, job: &Job) -> PyResult<Self> {
        let mut array = self.0.clone();
        job.run(py, |job| array.consolidate(job)).map(|()| Self(array))
    }
}

#[pymethods]
impl Expr {
    #[staticmethod]
    fn constant(value: Value) -> PyResult<Self> {
        wrap(Ok(value.0.into()))
    }

    #[staticmethod]
    fn borrow(flat: &Bound<PyAny>, shape: Vec<usize>) -> PyResult<Self> {
        wrap(nd::Expr::from_column(buffer(flat)?.into(), &shape))
    }

    #[staticmethod]
    fn arange(ends: [Value; 3], dtype: &str, shape: Option<Vec<usize>>) -> PyResult<Self> {
        let [start, stop, step] = ends.map(|end| end.0);
        wrap(nd::Expr::arange(start, stop, step, parse(dtype)?, shape.as_deref()))
    }

    #[staticmethod]
    fn linspace(
        ends: [f64; 2],
        count: usize,
        has_end: bool,
        dtype: &str,
        shape: Option<Vec<usize>>,
    ) -> PyResult<Self> {
        wrap(nd::Expr::linspace(ends, count, has_end, parse(dtype)?, shape.as_deref()))
    }

    #[staticmethod]
    fn records(fields: Vec<(String, PyRef<Self>)>) -> PyResult<Self> {
        wrap(nd::Expr::records(named(&fields)))
    }

    #[staticmethod]
    fn parse(text: &str, operands: Vec<(String, PyRef<Self>)>) -> PyResult<Self> {
        wrap(nd::Expr::parse(text, named(&operands)))
    }

    #[staticmethod]
    fn has_function(name: &str) -> bool {
        name.parse::<Function>().is_ok()
    }

    #[staticmethod]
    fn call(function: &str, args: Vec<PyRef<Self>>) -> PyResult<Self> {
        wrap(nd::Expr::call(parse(function)?, args.iter().map(|arg| arg.0.clone())))
    }

    #[staticmethod]
    fn open(py: Python, location: Location) -> PyResult<Self> {
        detached(py, || nd::Expr::open(location.0)).map(Self)
    }

    fn cast(&self, dtype: &str) -> PyResult<Self> {
        wrap(Ok(self.0.cast(parse(dtype)?)))
    }

    fn field(&self, name: &str) -> PyResult<Self> {
        wrap(self.0.field(name))
    }

    fn of_fields(&self, text: &str) -> PyResult<Self> {
        wrap(self.0.of_fields(text))
    }

    fn filter(&self, condition: &Self) -> PyResult<Self> {
        wrap(self.0.filter(&condition.0))
    }

    fn fields(&self) -> PyResult<Fields> {
        self.0.fields().map(from_fields).map_err(to_python)
    }

    fn describe(&self) -> PyResult<(String, Vec<String>)> {
        self.0.describe().map_err(to_python)
    }

    #[getter]
    fn is_filter(&self) -> bool {
        self.0.is_filter()
    }

    fn shape(&self, py: Python, job: &Job) -> PyResult<Vec<usize>> {
        job.run(py, |job| self.0.shape(job))
    }

    fn read<'py>(&self, py: Python<'py>, key: Key, job: &Job) -> PyResult<Read<'py>> {
        let indices = indices(key)?;
        let (shape, touched, words) = job.run(py, |job| {
            let cells = self.0.read(&indices, job)?;
            Ok((cells.shape.clone(), cells.touched, nd::into_records(cells, job)?))
        })?;
        Ok((shape, words.into_pyarray(py), touched.tiles, touched.bytes))
    }

    fn compute(&self, py: Python, key: Key, storage: OptionParts, job: &Job) -> PyResult<NdArray> {
        let (indices, options) = (indices(key)?, options(storage)?);
        job.run(py, |job| self.0.compute(&indices, &options, job)).map(NdArray)
    }

    fn reduce(
        &self,
        py: Python,
        how: (String, f64),
        axes: Option<Vec<i64>>,
        keep_axes: bool,
        job: &Job,
    ) -> PyResult<Self> {
        let (name, ddof) = how;
        let how = match parse(&name)? {
            Reduction::Var { .. } => Reduction::Var { ddof },
            Reduction::Std { .. } => Reduction::Std { ddof },
            how => how,
        };
        job.run(py, |job| self.0.reduce(how, axes.as_deref(), keep_axes, job)).map(Self)
    }

    fn save(&self, py: Python, location: Location, overwrite: bool) -> PyResult<()> {
        detached(py, || self.0.save(location.0, overwrite))
    }
}
