//! `bpmat::dataset::Part`.

use bpmat::Kind;
use bpmat::dataset::{self, Categories, Form, Group, Series, Style};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::column::{self, ColumnParts, Values};
use crate::error::{detached, to_python};
use crate::job::Job;
use crate::matrix::Matrix;

#[pyclass(frozen, module = "bpmat._bpmat")]
pub struct Part(pub dataset::Part);

fn series(values: ColumnParts, shape: Vec<usize>) -> PyResult<Series> {
    let column = column::column(values)?;
    let (is_text, nullable) = (column.kind() == &Kind::Bytes, column.validity().is_some());
    let column =
        if is_text { column.conform("a string", &Kind::Text, nullable) } else { Ok(column) };
    column.and_then(|column| Series::from_column(column, shape)).map_err(to_python)
}

impl Part {
    fn wrong(&self, wanted: &str) -> PyErr {
        PyTypeError::new_err(format!("expected {wanted}, not {}", self.0))
    }

    fn series(&self) -> PyResult<&Series> {
        self.0.series().ok_or_else(|| self.wrong("an array"))
    }

    pub fn group(&self) -> PyResult<&Group> {
        self.0.group().ok_or_else(|| self.wrong("a group"))
    }
}

#[pymethods]
impl Part {
    #[staticmethod]
    fn null() -> Self {
        Self(dataset::Part::Null)
    }

    #[staticmethod]
    fn unsupported(why: String) -> Self {
        Self(dataset::Part::Unsupported(why))
    }

    #[staticmethod]
    fn from_array(values: ColumnParts, shape: Vec<usize>, uses_na: bool) -> PyResult<Self> {
        let series = series(values, shape)?;
        Ok(Self(if uses_na { series.using_na() } else { series }.into()))
    }

    #[staticmethod]
    fn from_codes(py: Python, codes: &Self, categories: &Self, ordered: bool) -> PyResult<Self> {
        let (codes, categories) = (codes.series()?, categories.series()?);
        let values = detached(py, || categories.read(&bpmat::Job::new()))?;
        Ok(Self(codes.with_categories(Categories { values, ordered }).map_err(to_python)?.into()))
    }

    #[staticmethod]
    fn from_matrix(matrix: &Matrix, is_dense: bool) -> Self {
        let form = if is_dense { Form::Dense } else { matrix.0.order().into() };
        Self(dataset::Part::Matrix(matrix.0.clone(), form))
    }

    #[staticmethod]
    fn from_members(
        kind: &str,
        members: Vec<(String, PyRef<Self>)>,
        index_name: Option<String>,
    ) -> Self {
        let style = match kind {
            "frame" => Style::Frame { index_name },
            "records" => Style::Records,
            _ => Style::Map,
        };
        Self(
            Group {
                style,
                members: members.into_iter().map(|(name, part)| (name, part.0.clone())).collect(),
            }
            .into(),
        )
    }

    #[getter]
    fn kind(&self) -> &'static str {
        match &self.0 {
            dataset::Part::Null => "null",
            dataset::Part::Array(_) => "array",
            dataset::Part::Matrix(_, form) => ["csr", "csc", "dense"][*form as usize],
            dataset::Part::Group(Group { style: Style::Map, .. }) => "map",
            dataset::Part::Group(Group { style: Style::Records, .. }) => "records",
            dataset::Part::Group(_) => "frame",
            dataset::Part::Unsupported(_) => "unsupported",
        }
    }

    fn __str__(&self) -> String {
        match &self.0 {
            dataset::Part::Unsupported(why) => format!("unsupported: {why}"),
            part => part.to_string(),
        }
    }

    fn members(&self) -> Vec<(String, Self)> {
        let members = self.0.group().into_iter().flat_map(|group| &group.members);
        members.map(|(name, part)| (name.clone(), Self(part.clone()))).collect()
    }

    #[getter]
    fn index_name(&self) -> Option<&str> {
        if let Style::Frame { index_name } = &self.0.group()?.style {
            index_name.as_deref()
        } else {
            None
        }
    }

    #[getter]
    fn matrix(&self) -> PyResult<Matrix> {
        self.0.matrix().cloned().map(Matrix).ok_or_else(|| self.wrong("a matrix"))
    }

    /// That of the values or the codes, where `string` is text with pandas' `NA`.
    #[getter]
    fn dtype(&self) -> PyResult<String> {
        let ty = self.series()?.ty();
        Ok(if ty.uses_na { "string".into() } else { ty.stored_kind().to_string() })
    }

    /// The values or the codes, and their shape.
    fn read<'py>(&self, py: Python<'py>, job: &Job) -> PyResult<(Values<'py>, Vec<usize>)> {
        let series = self.series()?;
        Ok((column::values(py, job.run(py, |job| series.read(job))?)?, series.shape().into()))
    }

    fn categories(&self, py: Python) -> PyResult<Option<(Self, bool)>> {
        let series = self.series()?;
        let categories = detached(py, || series.categories())?.cloned();
        Ok(categories
            .map(|Categories { values, ordered }| (Self(Series::from(values).into()), ordered)))
    }
}
