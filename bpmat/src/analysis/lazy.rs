//! A matrix, seen through an expression.

use std::fmt;
use std::sync::Arc;

use super::cluster::{Argument, Cluster, Step};
use super::gaps::{Gaps, evaluate};
use crate::dataset::Dataset;
use crate::expr::{Function, Node, Term};
use crate::matrix::{Along, Input, Picks};
use crate::{Axis, Column, DType, Error, Kind, Matrix, Order, Result, Scalar, Selection};

/// Functions of a sparse matrix's values, of numbers, and of a value for each row or column.
/// Nothing is computed until it is read, and cloning is cheap.
///
/// What its zeros turn into is kept beside its entries, so a centred matrix takes no more work than
/// a sparse one.
#[derive(Clone)]
pub struct LazyMatrix {
    base: Matrix,
    /// What `base` has where it has no entry.
    base_gaps: Gaps,
    term: Term<Input>,
    /// What `term` makes of those, unless that varies along both axes.
    pub(super) gaps: Option<Gaps>,
    /// The dataset whose cells and genes it has, and the axis of the cells.
    home: Option<(Dataset, Axis)>,
    pub(super) cluster: Option<Arc<Cluster>>,
}

/// An argument of a function.
#[derive(Clone)]
pub enum Operand {
    /// All of those in one call must be made from the same matrix.
    Matrix(LazyMatrix),
    /// A bare number, which takes the type of the others if that is of its kind.
    Number(Scalar),
    /// A value for each row or for each column or, with no axis, one for all.
    Values(Column, Option<Axis>),
}

impl From<Matrix> for LazyMatrix {
    fn from(matrix: Matrix) -> Self {
        let made = Gaps::zero(matrix.dtype()).and_then(|gaps| Self::new(matrix, Some(gaps), None));
        made.unwrap_or_else(|_| unreachable!("every type has a zero"))
    }
}

impl LazyMatrix {
    /// With no `gaps`, `base` has an entry everywhere.
    fn new(base: Matrix, gaps: Option<Gaps>, home: Option<(Dataset, Axis)>) -> Result<Self> {
        let base_gaps = gaps.clone().map_or_else(|| Gaps::zero(base.dtype()), Ok)?;
        let term = Term::leaf(Input::Entry, base.dtype(), &[])?;
        Ok(Self { term, base, base_gaps, gaps, home, cluster: None })
    }

    /// A dataset's `X`, or a layer, with all its features. It knows their symbols, and which genes
    /// each cell's sample measured. [`Dataset::rna`] leaves out features that are not genes.
    pub fn of(data: &Dataset, layer: Option<&str>) -> Result<Self> {
        let data = layer.map_or_else(|| Ok(data.clone()), |layer| data.using_layer(layer))?;
        let matrix = Self::from(data.matrix(&["X"])?.clone());
        Ok(Self { home: Some((data, Axis::Row)), ..matrix })
    }

    /// The numbers of rows and columns.
    pub fn shape(&self) -> [usize; 2] {
        self.base.shape()
    }

    /// The type of its values.
    pub fn dtype(&self) -> DType {
        self.term.dtype()
    }

    /// The matrix that it is computed from, which has its names and its order.
    pub fn base(&self) -> &Matrix {
        &self.base
    }

    /// Whether zeros have stayed zeros.
    pub fn is_sparse(&self) -> bool {
        self.gaps.as_ref().is_some_and(Gaps::is_zero)
    }

    /// A function of some operands, of which one at least is a matrix. Types are as in NumPy 2.
    pub fn call(function: Function, operands: &[Operand]) -> Result<Self> {
        Self::apply(operands, |args| Term::call(function, args))
    }

    /// A function of this matrix, and then of `others`.
    pub fn with(
        &self,
        function: Function,
        others: impl IntoIterator<Item = Operand>,
    ) -> Result<Self> {
        let operands = Vec::from_iter([self.into()].into_iter().chain(others));
        let arguments = || operands[1..].iter().map(Argument::of).collect::<Option<_>>();
        let step = || Some(Step::With(function.to_string(), arguments()?));
        Ok(Self::call(function, &operands)?.made_from(self, step))
    }

    /// In another type, as NumPy's `astype` makes it.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        let cast = Self::apply(&[self.into()], |args| args[0].cast(dtype))?;
        Ok(cast.made_from(self, || Some(Step::Cast(dtype))))
    }

    pub(super) fn with_cluster(self, cluster: Option<Cluster>) -> Self {
        Self { cluster: cluster.map(Arc::new), ..self }
    }

    /// On the workers of `source`, if it has any, and they can take the `step` that led here.
    fn made_from(self, source: &Self, step: impl FnOnce() -> Option<Step>) -> Self {
        self.with_cluster(source.cluster.as_ref().and_then(|cluster| Some(cluster.then(step()?))))
    }

    fn apply(
        operands: &[Operand],
        make: impl Fn(Vec<Term<Input>>) -> Result<Term<Input>>,
    ) -> Result<Self> {
        let first = operands
            .iter()
            .find_map(|one| if let Operand::Matrix(x) = one { Some(x) } else { None });
        let first = first.ok_or_else(|| Error::Invalid("no operand is a matrix".into()))?;
        let pairs = operands.iter().map(|operand| first.terms_of(operand));
        let (terms, gaps): (Vec<_>, Vec<_>) =
            pairs.collect::<Result<Vec<_>>>()?.into_iter().unzip();
        let (term, gaps) =
            (make(terms)?, gaps.into_iter().collect::<Option<_>>().map(make).transpose()?);
        let gaps = gaps.map(|gaps| evaluate(&gaps)).transpose()?.flatten();
        Ok(Self { term, gaps, cluster: None, ..first.clone() })
    }

    /// What an operand is at this matrix's entries, and between them.
    fn terms_of(&self, operand: &Operand) -> Result<(Term<Input>, Option<Term<Input>>)> {
        let term = match operand {
            Operand::Matrix(other) if other.base.is(&self.base) => {
                return Ok((other.term.clone(), other.gaps.as_ref().map(Gaps::term).transpose()?));
            }
            Operand::Matrix(_) => {
                return Err(Error::Invalid(
                    "two matrices combine only if both come from one".into(),
                ));
            }
            Operand::Number(number) => Term::constant(number.clone())?,
            Operand::Values(values, axis) => {
                let (given, len) =
                    (values.len(), axis.map_or(1, |axis| self.shape()[axis as usize]));
                if given != len
                    || !matches!(values.kind(), Kind::Number(_))
                    || values.validity().is_some()
                {
                    let each =
                        axis.map(|axis| format!(", one for each {axis}")).unwrap_or_default();
                    return Err(Error::Invalid(format!(
                        "expected {len} numbers{each}, but got {given} values"
                    )));
                }
                let along = axis.map_or(Along::Neither, |axis| self.base.along(axis));
                Gaps::new(along, values.slice(0..len)?)?.term()?
            }
        };
        Ok((term.clone(), Some(term)))
    }

    /// The transpose, which is free.
    pub fn t(&self) -> Self {
        let home = self.home.clone().map(|(data, cells)| (data, cells.other()));
        Self { base: self.base.t(), home, cluster: None, ..self.clone() }
    }

    /// Some rows and some columns. See [`Matrix::select`].
    pub fn select(&self, rows: impl Into<Selection>, cols: impl Into<Selection>) -> Result<Self> {
        self.pick(self.base.resolve(rows.into(), cols.into())?)
    }

    pub(super) fn pick(&self, picks: [Picks; 2]) -> Result<Self> {
        let [major, minor] = self.base.order().major_first(picks.clone());
        let pick = |Gaps(along, values): &Gaps| {
            let picks = match along {
                Along::Neither => &Picks::Range(0..1),
                Along::Major => &major,
                Along::Minor => &minor,
            };
            Gaps::new(
                *along,
                values.0.gather(&Vec::from_iter(picks.positions().map(|i| i as u32)))?,
            )
        };
        let home = self.home.as_ref().map(|(data, cells)| {
            let [obs, var] = [*cells, cells.other()].map(|axis| Some(picks[axis as usize].clone()));
            (data.pick(&[obs, var, None]), *cells)
        });
        let gaps = self.gaps.as_ref().map(pick).transpose()?;
        let genes = || Step::Genes(picks[1].positions().map(|gene| gene as u32).collect());
        let picked = Self::new(self.entries()?.pick(picks.clone()), gaps, home)?;
        Ok(picked.made_from(self, || picks[0].is_all_of(self.shape()[0]).then(genes)))
    }

    /// The rows, or the columns, of each of `parts` in turn. See [`Matrix::stack`].
    pub fn stack(parts: &[Self], axis: Axis) -> Result<Self> {
        let all = parts
            .iter()
            .map(|part| if part.is_sparse() { part.to_matrix() } else { part.everywhere() });
        let stacked = Self::from(Matrix::stack(&all.collect::<Result<Vec<_>>>()?, axis)?);
        Ok(Self {
            gaps: stacked.gaps.clone().filter(|_| parts.iter().all(Self::is_sparse)),
            ..stacked
        })
    }

    /// It as a lazy matrix, to read, write or train on. That is an error unless it
    /// [is sparse](Self::is_sparse).
    pub fn to_matrix(&self) -> Result<Matrix> {
        match self.is_sparse() {
            true => self.base.map(&self.term, true),
            false => Err(Error::Invalid(
                "this matrix's zeros have turned into other values, so it would be stored dense: \
                 to ask for that, call densified()"
                    .into(),
            )),
        }
    }

    /// The same values, with an entry for each that is not zero.
    pub fn densified(&self) -> Result<Self> {
        let all = if self.is_sparse() { self.entries()? } else { self.everywhere()? };
        Ok(Self { home: self.home.clone(), ..all.into() }.made_from(self, || Some(Step::Densified)))
    }

    /// Its values, apart from its gaps.
    pub(super) fn entries(&self) -> Result<Matrix> {
        match (&self.gaps, self.term.node()) {
            (None, _) => self.everywhere(),
            (_, Node::Leaf(_)) => Ok(self.base.clone()),
            _ => self.base.map(&self.term, false),
        }
    }

    fn everywhere(&self) -> Result<Matrix> {
        match &self.gaps {
            Some(Gaps(along, values)) => Ok(self.entries()?.filled(*along, values.clone())),
            None => {
                self.base.filled(self.base_gaps.0, self.base_gaps.1.clone()).map(&self.term, false)
            }
        }
    }

    /// Itself, unless its gaps vary along `axis`. Then they become entries.
    pub(super) fn with_gaps_alike_along(&self, axis: Axis) -> Result<Self> {
        match &self.gaps {
            Some(Gaps(along, _)) if *along != self.base.along(axis) => Ok(self.clone()),
            _ => self.densified(),
        }
    }

    /// The same in row-major order, which a change is sorted into when it is first read.
    pub(super) fn by_rows(&self) -> Result<Self> {
        if self.base.order() == Order::RowMajor {
            return Ok(self.clone());
        }
        let flip = |Gaps(along, values): Gaps| match along {
            Along::Neither => Gaps(along, values),
            Along::Major => Gaps(Along::Minor, values),
            Along::Minor => Gaps(Along::Major, values),
        };
        let (entries, gaps) = (self.entries()?.with_order(Order::RowMajor), self.gaps.clone());
        Ok(Self::new(entries, gaps.map(flip), self.home.clone())?
            .made_from(self, || Some(Step::ByRows)))
    }

    /// The same values, apart from any dataset.
    pub(super) fn detached(&self) -> Self {
        Self { home: None, ..self.clone() }
    }

    /// The dataset whose cells are its rows, if there is one.
    pub(super) fn dataset(&self) -> Option<&Dataset> {
        self.home.as_ref().filter(|(_, cells)| *cells == Axis::Row).map(|(data, _)| data)
    }
}

impl From<&LazyMatrix> for Operand {
    fn from(matrix: &LazyMatrix) -> Self {
        Self::Matrix(matrix.clone())
    }
}

impl From<f64> for Operand {
    fn from(number: f64) -> Self {
        Self::Number(number.into())
    }
}

impl fmt::Debug for LazyMatrix {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let text =
            self.term.show(|input| if *input == Input::Entry { "x" } else { "values" }.into());
        write!(f, "LazyMatrix({text}, where x is {:?})", self.base)
    }
}
