//! Making a term of text, by what its names stand for.

use std::rc::Rc;

use super::function::Function::{self, *};
use super::function::Rule;
use super::parse::{Item, parse, sign_of};
use super::program::Program;
use super::term::{Leaf, Term};
use crate::{DType, Error, Result, Scalar};

/// More of an expression than this is not repeated in an error.
const MAX_QUOTED: usize = 200;

/// Makes the term that tells where a comparison holds with any of some values.
type Test<'a, L> = dyn Fn(Function, &[Scalar]) -> Result<Term<L>> + 'a;

/// What a name stands for.
#[derive(Clone)]
pub(crate) struct Named<'a, L> {
    pub values: Values<'a, L>,
    /// False where a value is missing. That fails every comparison but `!=`, as NaN does.
    pub is_there: Option<Term<L>>,
}

#[derive(Clone)]
pub(crate) enum Values<'a, L> {
    Numbers(Term<L>),
    /// Strings or categories, which can only be compared with given values.
    Labels(Rc<Test<'a, L>>),
    Text(Scalar),
    None,
}

impl<L: Leaf> From<Term<L>> for Named<'_, L> {
    fn from(term: Term<L>) -> Self {
        Self { values: Values::Numbers(term), is_there: None }
    }
}

/// Errors say where in `text` they are.
pub(crate) fn bind<'a, L: Leaf>(
    text: &str,
    mut lookup: impl FnMut(&str) -> Result<Named<'a, L>>,
) -> Result<Term<L>> {
    let locate = |at: usize, cause: &str| {
        let quoted = &text[..text.floor_char_boundary(MAX_QUOTED)];
        let (more, position) =
            (if quoted == text { "" } else { "…" }, text[..at].chars().count() + 1);
        format!("at character {position} of {quoted:?}{more}: {cause}")
    };
    let blame = |at, error: Error| error.reworded(|cause| locate(at, cause)).unwrap_or(error);
    let mut bound: Vec<Named<L>> = Vec::new();
    for (at, item) in parse(text).map_err(|(at, cause)| blame(at, Error::Invalid(cause)))? {
        let pick = |ids: Vec<usize>| ids.into_iter().map(|id| &bound[id]).collect::<Vec<_>>();
        let named = match item {
            Item::Name(name) => lookup(&name).or_else(|error| match &*name {
                "nan" | "inf" => Term::constant(name.parse().unwrap_or(f64::NAN)).map(Into::into),
                _ => Err(error),
            }),
            Item::Value(text @ Scalar::Text(_)) => {
                Ok(Named { values: Values::Text(text), is_there: None })
            }
            Item::Value(number) => Term::constant(number).map(Into::into),
            Item::None => Ok(Named { values: Values::None, is_there: None }),
            Item::Cast(dtype, id) => bound[id].cast(dtype),
            Item::In(id, members) => bound[id].compare(Equal, &pick(members)).map(Into::into),
            Item::Call(function, args) => call(function, &pick(args)),
        };
        bound.push(named.map_err(|error| blame(at, error))?);
    }
    bound[bound.len() - 1].truth().map_err(|error| blame(0, error))
}

fn call<'a, L: Leaf>(function: Function, args: &[&Named<'a, L>]) -> Result<Named<'a, L>> {
    if let (Rule::Compare, &[a, b]) = (function.rule(), args) {
        let is_reversed = a.as_scalar().is_some() || matches!(a.values, Values::None);
        let (a, function, b) =
            if is_reversed { (b, function.mirrored(), a) } else { (a, function, b) };
        return match function {
            NotEqual => Term::call(LogicalNot, [a.compare(Equal, &[b])?]),
            _ => a.compare(function, &[b]),
        }
        .map(Into::into);
    }
    if let (IsNan, [only @ Named { is_there: Some(_), .. }]) = (function, args) {
        let none = Named { values: Values::None, is_there: None };
        return only.compare(Equal, &[&none]).map(Into::into);
    }
    let terms = args.iter().map(|arg| arg.truth()).collect::<Result<Vec<_>>>()?;
    let flags = terms.iter().filter(|term| term.dtype() == DType::Bool).count();
    let sign = sign_of(function);
    if let (Rule::Bits, 2, 1, Some(sign)) = (function.rule(), terms.len(), flags, sign) {
        return Err(Error::Invalid(format!(
            "{sign} is between a condition and a number; for bits, write as in (a {sign} b) > 0"
        )));
    }
    let is_arithmetic = sign.is_some() && !matches!(function.rule(), Rule::Logic | Rule::Compare);
    if is_arithmetic
        && terms.len() == function.arity()
        && terms.iter().all(|term| term.as_constant().is_some())
    {
        return of_constants(function, terms).map(Into::into);
    }
    let (is_logic, term) = (function.rule() == Rule::Logic, Term::call(function, terms)?);
    if (is_logic || function.rule() == Rule::Bits) && flags == args.len() {
        return Ok(Named { is_there: is_decided(function, args, &term)?, ..term.into() });
    }
    // A missing bool has been taken as false.
    let numbers = args.iter().filter(|arg| !is_logic && !arg.is_flag());
    let gaps = numbers.filter_map(|arg| arg.is_there.clone());
    Ok(Named { is_there: join(LogicalAnd, gaps.map(Ok))?, ..term.into() })
}

/// Where logic on bools has a `result` whatever the missing ones are, as in pandas and SQL.
fn is_decided<L: Leaf>(
    function: Function,
    args: &[&Named<L>],
    result: &Term<L>,
) -> Result<Option<Term<L>>> {
    let known = args.iter().filter_map(|arg| arg.is_there.clone().map(Ok));
    let Some(all_known) = join(LogicalAnd, known)? else { return Ok(None) };
    let no = Term::constant(false)?.into();
    let decisive = match function {
        LogicalAnd | BitwiseAnd => args.iter().map(|arg| arg.compare(Equal, &[&no])).collect(),
        LogicalOr | BitwiseOr => vec![Ok(result.clone())],
        _ => Vec::new(),
    };
    join(LogicalOr, decisive.into_iter().chain([Ok(all_known)]))
}

/// `terms` with `function` between them, if there are any.
pub(super) fn join<L: Leaf>(
    function: Function,
    terms: impl Iterator<Item = Result<Term<L>>>,
) -> Result<Option<Term<L>>> {
    terms.reduce(|a, b| Term::call(function, [a?, b?])).transpose()
}

/// An operator on bare numbers gives a bare number, as in Python, whose integers never wrap.
fn of_constants<L: Leaf>(function: Function, terms: Vec<Term<L>>) -> Result<Term<L>> {
    let integer = |term: &Term<L>| {
        if let Some(&Scalar::Int(value)) = term.as_constant() { Some(value) } else { None }
    };
    if let Some(integers) = terms.iter().map(integer).collect::<Option<Vec<_>>>()
        && let (a, b) = (integers[0], integers[integers.len() - 1])
        && function != Divide
        && (function != Power || b >= 0)
    {
        let undefined = || Error::Overflow("the result is undefined, or past 128 bits".into());
        return Term::constant(of_integers(function, a, b).ok_or_else(undefined)?);
    }
    if terms.iter().all(|term| term.dtype() == DType::Bool) {
        return Term::call(function, terms);
    }
    let floats = terms.iter().map(|term| term.cast(DType::F64)).collect::<Result<Vec<_>>>()?;
    let result = Term::call(function, floats)?;
    Term::constant(Program::new(&result)?.run(1, |_, _| Ok(()))?.to_f64()[0])
}

fn of_integers(function: Function, a: i128, b: i128) -> Option<i128> {
    let floored = || Some(a.checked_div(b)? - i128::from(a % b != 0 && (a < 0) != (b < 0)));
    match function {
        Negative => a.checked_neg(),
        Invert => Some(!a),
        Add => a.checked_add(b),
        Subtract => a.checked_sub(b),
        Multiply => a.checked_mul(b),
        FloorDivide => floored(),
        Remainder => a.checked_sub(floored()?.checked_mul(b)?),
        Power => a.checked_pow(b.try_into().ok()?),
        LeftShift => a.checked_mul(2i128.checked_pow(b.try_into().ok()?)?),
        RightShift => Some(a >> u32::try_from(b.min(127)).ok()?),
        BitwiseAnd => Some(a & b),
        BitwiseOr => Some(a | b),
        BitwiseXor => Some(a ^ b),
        _ => Some(a),
    }
}

impl<L: Leaf> Named<'_, L> {
    fn as_scalar(&self) -> Option<&Scalar> {
        match &self.values {
            Values::Numbers(term) => term.as_constant(),
            Values::Text(text) => Some(text),
            _ => None,
        }
    }

    fn is_flag(&self) -> bool {
        matches!(&self.values, Values::Numbers(term) if term.dtype() == DType::Bool)
    }

    fn numbers(&self) -> Result<&Term<L>> {
        Err(Error::Invalid(match &self.values {
            Values::Numbers(term) => return Ok(term),
            Values::Labels(_) => {
                "text and categories can only be compared with given values".into()
            }
            Values::Text(text) => {
                format!("numbers can't be compared with {text}, or mixed with it")
            }
            Values::None => "None goes only with == and !=".into(),
        }))
    }

    /// Its numbers, with any missing bools as false.
    fn truth(&self) -> Result<Term<L>> {
        match (self.numbers()?.clone(), &self.is_there) {
            (flags, Some(is_there)) if self.is_flag() => {
                Term::call(LogicalAnd, [flags, is_there.clone()])
            }
            (term, _) => Ok(term),
        }
    }

    fn cast(&self, dtype: DType) -> Result<Self> {
        Ok(Self { is_there: self.is_there.clone(), ..self.numbers()?.cast(dtype)?.into() })
    }

    /// Where a comparison holds with any of `others`.
    fn compare(&self, function: Function, others: &[&Self]) -> Result<Term<L>> {
        if let (Equal, [Self { values: Values::None, .. }]) = (function, others) {
            let gaps = self.is_there.iter().map(|flags| Term::call(LogicalNot, [flags.clone()]));
            let nans = self.numbers().into_iter().map(|term| Term::call(IsNan, [term.clone()]));
            return join(LogicalOr, gaps.chain(nans))?.map_or_else(|| Term::constant(false), Ok);
        }
        let scalars: Option<Vec<_>> =
            others.iter().map(|other| other.as_scalar().cloned()).collect();
        let holds = match (&self.values, scalars) {
            (Values::Labels(test), Some(scalars)) => test(function, &scalars)?,
            _ => {
                let test = |other: &&Self| {
                    Term::call(function, [self.numbers()?.clone(), other.numbers()?.clone()])
                };
                join(LogicalOr, others.iter().map(test))?
                    .map_or_else(|| Term::constant(false), Ok)?
            }
        };
        let mut gaps = [&self].into_iter().chain(others).filter_map(|side| side.is_there.clone());
        gaps.try_fold(holds, |holds, is_there| Term::call(LogicalAnd, [holds, is_there]))
    }
}
