//! Building expressions.

use std::fmt;
use std::sync::Arc;

use indexmap::IndexSet;

use super::blocks::cells_of_shape;
use super::operand::{Operand, Source};
use super::{Function, NdArray, Term};
use crate::expr::{bind, show_shape};
use crate::{Column, DType, Error, Kind, Result, Scalar};

/// An array that is yet to be computed. It keeps the versions of the arrays that it was made from.
/// Cloning is cheap.
///
/// Operators, and methods such as [`Expr::sin`], take expressions, arrays and numbers, and follow
/// NumPy 2's rules for types and broadcasting. A Rust number counts as a bare Python one. They
/// can't return an error, so one stays in the result, and its first use returns it.
/// [`Expr::checked`] is such a use.
#[derive(Clone)]
pub struct Expr(Result<Arc<Lazy>, Arc<Error>>);

#[derive(Clone)]
pub(super) struct Lazy {
    /// All of one shape. Plain numbers are one field whose name is empty.
    pub fields: Vec<(String, Term)>,
    /// If there is one, the result is a list of the cells where it is true.
    pub mask: Option<Term>,
}

impl Lazy {
    /// That before any mask.
    pub fn shape(&self) -> &[usize] {
        self.fields[0].1.shape()
    }

    pub fn numbers(&self) -> Result<&Term> {
        match &self.fields[..] {
            [(name, term)] if name.is_empty() => Ok(term),
            _ => Err(Error::Type(format!("these are records: take one of {:?}", self.names()))),
        }
    }

    pub fn names(&self) -> Vec<&str> {
        self.fields.iter().map(|(name, _)| &**name).collect()
    }

    pub fn types(&self) -> Vec<(String, DType)> {
        self.fields.iter().map(|(name, term)| (name.clone(), term.dtype())).collect()
    }

    pub fn terms(&self) -> impl Iterator<Item = &Term> {
        self.fields.iter().map(|(_, term)| term)
    }

    pub fn field(&self, name: &str) -> Result<&Term> {
        let found = self.fields.iter().find(|(own, _)| own == name);
        found.map(|(_, term)| term).ok_or_else(|| match self.numbers() {
            Ok(_) => Error::Name(format!("there is no field {name:?}: these are plain numbers")),
            Err(_) => Error::Name(format!("there is no field {name:?}, only {:?}", self.names())),
        })
    }
}

impl From<Lazy> for Expr {
    fn from(lazy: Lazy) -> Self {
        Self(Ok(lazy.into()))
    }
}

impl Expr {
    /// Numbers in memory, in row-major order.
    pub fn from_column(column: Column, shape: &[usize]) -> Result<Self> {
        let cells = cells_of_shape(shape);
        if !matches!(column.kind(), Kind::Number(_)) || column.validity().is_some() {
            return Err(Error::Invalid("an operand must be numbers, with none missing".into()));
        }
        if cells != column.len() {
            let (len, shape) = (column.len(), show_shape(shape));
            return Err(Error::Invalid(format!("{len} values don't make {shape}")));
        }
        let operand = Operand { source: Source::Memory(column.into()), shape: shape.into() };
        Self::of_operands([(String::new(), operand)]).checked()
    }

    /// Records, with a field for each of some expressions of one shape.
    pub fn records<'a>(fields: impl IntoIterator<Item = (&'a str, Self)>) -> Result<Self> {
        let (names, parts): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
        let (terms, mask) = Self::terms(&parts)?;
        if terms.is_empty() || terms.iter().any(|term| term.shape() != terms[0].shape()) {
            return Err(Error::Invalid("records need some fields, all of one shape".into()));
        }
        Ok(Lazy { fields: names.into_iter().map(Into::into).zip(terms).collect(), mask }.into())
    }

    /// The expression that `text` writes, with `operands` for its names. It is parsed, and never
    /// run as code. An error gives the position of its cause.
    ///
    /// It is written as in Python, with NumPy's names for functions, and those of types for casts.
    /// `&`, `^` and `|` bind less tightly than comparisons. Backticks quote an awkward name.
    pub fn parse<'a>(
        text: &str,
        operands: impl IntoIterator<Item = (&'a str, Self)>,
    ) -> Result<Self> {
        let (names, operands): (Vec<_>, Vec<_>) = operands.into_iter().unzip();
        let (terms, mask) = Self::terms(&operands)?;
        let term = bind(text, |name| match names.iter().position(|known| *known == name) {
            Some(found) => Ok(terms[found].clone().into()),
            None => Err(Error::Name(format!("there is no {name:?}, only {names:?}"))),
        })?;
        Ok(Self::of_term(Ok(term), mask))
    }

    /// A function of some expressions.
    pub fn call(function: Function, args: impl IntoIterator<Item = Self>) -> Result<Self> {
        let (terms, mask) = Self::terms(&Vec::from_iter(args))?;
        Ok(Self::of_term(Ok(Term::call(function, terms)?), mask))
    }

    /// In another type, as NumPy's `astype` makes it.
    pub fn cast(&self, dtype: DType) -> Self {
        let mask = self.lazy().ok().and_then(|lazy| lazy.mask.clone());
        Self::of_term(self.lazy().and_then(|lazy| lazy.numbers()?.cast(dtype)), mask)
    }

    /// One field of records.
    pub fn field(&self, name: &str) -> Result<Self> {
        let lazy = self.lazy()?;
        Ok(Self::of_term(Ok(lazy.field(name)?.clone()), lazy.mask.clone()))
    }

    /// What `text` writes in the names of this expression's fields. See [`Expr::parse`].
    pub fn of_fields(&self, text: &str) -> Result<Self> {
        let lazy = self.lazy()?;
        let term = bind(text, |name| lazy.field(name).map(|term| term.clone().into()))?;
        Ok(Self::of_term(Ok(term), lazy.mask.clone()))
    }

    /// The list of the cells, in row-major order, where bools of the same shape are true.
    pub fn filter(&self, condition: &Self) -> Result<Self> {
        let (lazy, other) = (self.lazy()?, condition.lazy()?);
        let flags = other.numbers()?;
        if flags.dtype() != DType::Bool {
            return Err(Error::Invalid(format!("a condition gives bools, not {}", flags.dtype())));
        }
        let mask = match (&lazy.mask, &other.mask) {
            (None, None) if flags.shape() == lazy.shape() => flags.clone(),
            (None, None) => {
                let (own, other) = (show_shape(lazy.shape()), show_shape(flags.shape()));
                return Err(Error::OutsideDomain(format!(
                    "the condition has the shape {other}, but the array has {own}"
                )));
            }
            (Some(own), Some(other)) if own.is_like(other) => {
                Term::call(Function::LogicalAnd, [own.clone(), flags.clone()])?
            }
            _ => return Err(unlike_filters()),
        };
        Ok(Lazy { mask: Some(mask), fields: lazy.fields.clone() }.into())
    }

    /// Whether it comes of [`Expr::filter`], so that its length is not known beforehand.
    pub fn is_filter(&self) -> bool {
        self.lazy().is_ok_and(|lazy| lazy.mask.is_some())
    }

    /// Itself, or the error that was met in building it.
    pub fn checked(self) -> Result<Self> {
        self.lazy()?;
        Ok(self)
    }

    /// The name and type of each field. Plain numbers are one field whose name is empty.
    pub fn fields(&self) -> Result<Vec<(String, DType)>> {
        self.lazy().map(Lazy::types)
    }

    /// Its text, with `o0`, `o1` and so on for its operands, and what each of those is.
    pub fn describe(&self) -> Result<(String, Vec<String>)> {
        let (lazy, mut operands) = (self.lazy()?, IndexSet::new());
        let mut show =
            |term: &Term| term.show(|leaf| format!("o{}", operands.insert_full(leaf.clone()).0));
        let mut text = match lazy.numbers() {
            Ok(term) => show(term),
            Err(_) => {
                let each = lazy.fields.iter().map(|(name, term)| format!("{name}: {}", show(term)));
                format!("{{{}}}", Vec::from_iter(each).join(", "))
            }
        };
        text.extend(lazy.mask.iter().map(|mask| format!("[{}]", show(mask))));
        Ok((text, operands.iter().map(ToString::to_string).collect()))
    }

    pub(super) fn lazy(&self) -> Result<&Lazy> {
        let again = |error: &Arc<Error>| {
            error.reworded(str::to_owned).unwrap_or_else(|| Error::Invalid(error.to_string()))
        };
        self.0.as_deref().map_err(again)
    }

    pub(super) fn deferring(result: Result<Self>) -> Self {
        result.unwrap_or_else(|error| Self(Err(error.into())))
    }

    pub(super) fn of_term(term: Result<Term>, mask: Option<Term>) -> Self {
        Self::deferring(term.map(|term| {
            // What is made of bare numbers alone is one value, whatever filter was at hand.
            let mask = mask.filter(|mask| mask.shape() == term.shape());
            Lazy { fields: vec![(String::new(), term)], mask }.into()
        }))
    }

    pub(super) fn of_operands(fields: impl IntoIterator<Item = (String, Operand)>) -> Self {
        let fields = fields.into_iter().map(|(name, operand)| Ok((name, operand.into_term()?)));
        Self::deferring(
            fields.collect::<Result<_>>().map(|fields| Lazy { fields, mask: None }.into()),
        )
    }

    /// The numbers of each, and the mask that all share but for single values.
    fn terms(parts: &[Self]) -> Result<(Vec<Term>, Option<Term>)> {
        let parts = parts.iter().map(Self::lazy).collect::<Result<Vec<_>>>()?;
        let mask = parts.iter().find_map(|part| part.mask.as_ref());
        let fits = |part: &&Lazy| match (&part.mask, mask) {
            (Some(own), Some(shared)) => own.is_like(shared),
            (_, shared) => shared.is_none() || part.shape().is_empty(),
        };
        if !parts.iter().all(fits) {
            return Err(unlike_filters());
        }
        Ok((
            parts.iter().map(|part| part.numbers().cloned()).collect::<Result<_>>()?,
            mask.cloned(),
        ))
    }
}

fn unlike_filters() -> Error {
    Error::Invalid(
        "a filtered array goes only with single values and with what has the same filter: \
         compute it first"
            .into(),
    )
}

impl From<&Self> for Expr {
    fn from(expr: &Self) -> Self {
        expr.clone()
    }
}

impl From<&NdArray> for Expr {
    fn from(array: &NdArray) -> Self {
        array.expr()
    }
}

impl From<Scalar> for Expr {
    fn from(number: Scalar) -> Self {
        Self::of_term(Term::constant(number), None)
    }
}

impl<T: crate::Value, D: ndarray::Dimension> From<ndarray::Array<T, D>> for Expr {
    fn from(array: ndarray::Array<T, D>) -> Self {
        let shape = array.shape().to_vec();
        Self::deferring(Self::from_column(array.into(), &shape))
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.describe() {
            Ok((text, operands)) => write!(f, "Expr({text}, {operands:?})"),
            Err(error) => write!(f, "Expr(error: {error})"),
        }
    }
}
