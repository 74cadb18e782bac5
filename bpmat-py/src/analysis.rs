//! `bpmat::analysis`.

use std::sync::Arc;

use bpmat::analysis::{
    self, GeneSet, Groups, Operand, PcaOptions, QcOptions, Statistic, VariableOptions,
};
use bpmat::dataset::{Group, Series};
use bpmat::{Axis, Selection};
use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2, ToPyArray};
use pyo3::prelude::*;

use crate::array::Value;
use crate::convert::{buffer, selection};
use crate::dataset::Dataset;
use crate::error::{detached, parse, to_python};
use crate::job::Job;
use crate::matrix::{Matrix, axis};
use crate::part::Part;
use crate::workers::Workers;

#[pyclass(frozen, module = "bpmat._bpmat")]
pub struct Lazy(analysis::LazyMatrix);

#[pyclass(frozen, module = "bpmat._bpmat")]
pub struct Pca(analysis::Pca);

#[derive(FromPyObject)]
enum OperandParts<'py> {
    Matrix(PyRef<'py, Lazy>),
    Values(Bound<'py, PyAny>, Option<usize>),
    Number(Value),
}

#[derive(FromPyObject)]
enum SetParts<'py> {
    Prefix(String),
    Mask(PyReadonlyArray1<'py, bool>),
    Names(Vec<String>),
}

/// Each cell's code, and the names of the groups.
type GroupParts<'py> = (PyReadonlyArray1<'py, i32>, Vec<String>);
/// The flavor, the number of genes, the ranges of means and dispersions, the bins and the span.
type VariableParts = (String, Option<usize>, [f64; 2], [f64; 2], usize, f64);
/// The number of components, whether to scale, where to clip, the seed and the most steps.
type PcaParts = (Option<usize>, bool, Option<f64>, u64, usize);

fn wrap(made: bpmat::Result<analysis::LazyMatrix>) -> PyResult<Lazy> {
    made.map(Lazy).map_err(to_python)
}

fn groups((codes, names): GroupParts) -> Groups {
    Groups { codes: codes.as_array().to_vec(), names }
}

fn columns(table: analysis::Table) -> Part {
    let members = table.into_iter().map(|(name, column)| (name, Series::from(column).into()));
    Part(Group { members: members.collect(), ..Group::default() }.into())
}

#[pymethods]
impl Lazy {
    #[new]
    fn new(matrix: &Matrix) -> Self {
        Self(matrix.0.clone().into())
    }

    #[staticmethod]
    fn of(py: Python, data: &Dataset, layer: Option<&str>) -> PyResult<Self> {
        detached(py, || analysis::LazyMatrix::of(&data.0, layer)).map(Self)
    }

    #[staticmethod]
    fn call(function: &str, operands: Vec<OperandParts>) -> PyResult<Self> {
        let operand = |parts| {
            Ok(match parts {
                OperandParts::Matrix(matrix) => (&matrix.0).into(),
                OperandParts::Values(flat, along) => {
                    Operand::Values(buffer(&flat)?.into(), along.map(axis))
                }
                OperandParts::Number(number) => Operand::Number(number.0),
            })
        };
        let operands = operands.into_iter().map(operand).collect::<PyResult<Vec<_>>>()?;
        wrap(analysis::LazyMatrix::call(parse(function)?, &operands))
    }

    #[staticmethod]
    fn stack(py: Python, parts: Vec<PyRef<Self>>, along: usize) -> PyResult<Self> {
        let parts: Vec<_> = parts.iter().map(|part| part.0.clone()).collect();
        detached(py, || analysis::LazyMatrix::stack(&parts, axis(along))).map(Self)
    }

    #[getter]
    fn base(&self) -> Matrix {
        Matrix(self.0.base().clone())
    }

    #[getter]
    fn dtype(&self) -> &'static str {
        self.0.dtype().name()
    }

    #[getter]
    fn is_sparse(&self) -> bool {
        self.0.is_sparse()
    }

    fn to_matrix(&self) -> PyResult<Matrix> {
        self.0.to_matrix().map(Matrix).map_err(to_python)
    }

    fn cast(&self, dtype: &str) -> PyResult<Self> {
        wrap(self.0.cast(parse(dtype)?))
    }

    fn transpose(&self) -> Self {
        Self(self.0.t())
    }

    fn densified(&self) -> PyResult<Self> {
        wrap(self.0.densified())
    }

    fn log1p(&self) -> PyResult<Self> {
        wrap(self.0.log1p())
    }

    fn select(&self, rows: &Bound<PyAny>, cols: &Bound<PyAny>) -> PyResult<Self> {
        let (py, rows, cols) = (rows.py(), selection(rows)?, selection(cols)?);
        detached(py, || self.0.select(rows, cols)).map(Self)
    }

    fn normalized(&self, totals: PyReadonlyArray1<f64>, target: Option<f64>) -> PyResult<Self> {
        wrap(self.0.normalized(totals.as_slice()?, target))
    }

    fn gene_moments(&self, py: Python, job: &Job) -> PyResult<[Vec<f64>; 3]> {
        job.run(py, |job| self.0.gene_moments(job))
    }

    fn scaled(&self, mean: Vec<f64>, variance: Vec<f64>, max_value: Option<f64>) -> PyResult<Self> {
        wrap(self.0.scaled(&mean, &variance, max_value))
    }

    fn on(&self, ask: Py<PyAny>) -> Self {
        Self(self.0.on(Arc::new(Workers(ask))))
    }

    fn answer(
        &self,
        py: Python,
        rows: (usize, usize),
        question: &[u8],
        job: &Job,
    ) -> PyResult<Vec<u8>> {
        job.run(py, |job| self.0.answer(rows.0..rows.1, question, job))
    }

    fn statistics<'py>(
        &self,
        py: Python<'py>,
        wanted: Vec<(Option<usize>, String)>,
        ddof: f64,
        job: &Job,
    ) -> PyResult<Vec<Bound<'py, PyArray1<f64>>>> {
        let one = |(each, name): (Option<usize>, String)| {
            Ok((each.map(axis), parse::<Statistic>(&name)?.with_ddof(ddof)))
        };
        let wanted: Vec<(Option<Axis>, _)> =
            wanted.into_iter().map(one).collect::<PyResult<_>>()?;
        let found = job.run(py, |job| self.0.statistics(&wanted, job))?;
        Ok(found.into_iter().map(|values| values.into_pyarray(py)).collect())
    }

    fn dot<'py>(
        &self,
        dense: PyReadonlyArray2<'py, f64>,
        job: &Job,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let (py, dense) = (dense.py(), dense.as_array());
        Ok(job.run(py, |job| self.0.dot(dense, job))?.into_pyarray(py))
    }

    fn pseudobulk<'py>(
        &self,
        py: Python<'py>,
        by: GroupParts,
        name: &str,
        job: &Job,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let (groups, what) = (groups(by), parse::<Statistic>(name)?.with_ddof(1.0));
        Ok(job.run(py, |job| self.0.pseudobulk(&groups, what, job))?.into_pyarray(py))
    }

    fn qc_metrics(
        &self,
        py: Python,
        sets: Vec<(String, SetParts)>,
        top: Vec<usize>,
        job: &Job,
    ) -> PyResult<[Part; 2]> {
        let set = |parts| match parts {
            SetParts::Prefix(start) => GeneSet::Prefix(start),
            SetParts::Mask(flags) => GeneSet::Mask(flags.as_array().to_vec()),
            SetParts::Names(names) => GeneSet::Names(names),
        };
        let options = QcOptions {
            sets: sets.into_iter().map(|(name, parts)| (name, set(parts))).collect(),
            top,
        };
        Ok(job.run(py, |job| self.0.qc_metrics(&options, job))?.map(columns))
    }

    fn highly_variable_genes(
        &self,
        py: Python,
        options: VariableParts,
        by: Option<GroupParts>,
        job: &Job,
    ) -> PyResult<Part> {
        let (flavor, top, means, dispersions, bins, span) = options;
        let [means, dispersions] = [means, dispersions].map(|[low, high]| low..high);
        let (flavor, batches) = (parse(&flavor)?, by.map(groups));
        let options = VariableOptions { flavor, top, batches, means, dispersions, bins, span };
        job.run(py, |job| self.0.highly_variable_genes(&options, job)).map(columns)
    }

    fn pca(&self, genes: &Bound<PyAny>, options: PcaParts, job: &Job) -> PyResult<Pca> {
        let (components, scale, max_value, seed, max_steps) = options;
        let (py, genes): (_, Selection) = (genes.py(), selection(genes)?);
        let options = PcaOptions { components, genes, scale, max_value, seed, max_steps };
        job.run(py, |job| self.0.pca(&options, job)).map(Pca)
    }
}

#[pymethods]
impl Pca {
    fn scores<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray2<f32>> {
        self.0.scores.to_pyarray(py)
    }

    fn components<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray2<f64>> {
        self.0.components.to_pyarray(py)
    }

    /// The variances, their ratios, the means and the genes.
    fn lists(&self) -> (Vec<f64>, Vec<f64>, Vec<f64>, Vec<usize>) {
        let analysis::Pca { variance, variance_ratio, mean, genes, .. } = &self.0;
        (variance.clone(), variance_ratio.clone(), mean.clone(), genes.clone())
    }

    fn project<'py>(
        &self,
        py: Python<'py>,
        x: &Lazy,
        job: &Job,
    ) -> PyResult<Bound<'py, PyArray2<f32>>> {
        Ok(job.run(py, |job| self.0.project(&x.0, job))?.into_pyarray(py))
    }
}
