//! A condition on the rows of a table, whose fields may be text, categories or missing.

use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

use indexmap::IndexSet;

use super::bind::{Named, Values, bind, join};
use super::{Bounds, Function, Program, Term};
use crate::{Column, DType, Error, Kind, Result, Scalar};

pub(crate) struct FieldType {
    /// That of its values, or of its categories.
    pub kind: Kind,
    pub nullable: bool,
    /// What its `i32` codes stand for, and whether their order has a meaning.
    pub categories: Option<(Column, bool)>,
}

pub(crate) struct Condition {
    program: Program<Input>,
    /// The names in it.
    pub fields: IndexSet<String>,
}

/// Something of the field with this place in `fields`.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Input(usize, Reading);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Reading {
    Numbers,
    Validity,
    /// Whether a string is one of these or, if there is just one, stands so to it.
    Strings(Function, BTreeSet<Vec<u8>>),
    /// A flag for each code.
    Codes(Vec<u8>),
}

impl Condition {
    pub fn parse(text: &str, describe: impl Fn(&str) -> Result<FieldType>) -> Result<Self> {
        let mut fields = IndexSet::new();
        let term = bind(text, |name| {
            let ty = describe(name)?;
            named(fields.insert_full(name.to_owned()).0, name.to_owned(), ty)
        })?;
        match term.dtype() {
            DType::Bool => Ok(Self { program: Program::new(&term)?, fields }),
            dtype => Err(Error::Invalid(format!("{text:?} gives {dtype}, not true or false"))),
        }
    }

    /// A bool for each of some rows. There is a column for each of `fields`.
    pub fn test(&self, columns: &[&Column], rows: Range<usize>) -> Result<Column> {
        self.program.run(rows.len(), |Input(field, reading), out| {
            reading.load(columns[*field], rows.clone(), out);
            Ok(())
        })
    }

    /// Whether it can hold of any numbers within the bounds of each of `fields`.
    pub fn may_hold(&self, bounds: impl Fn(usize) -> Bounds) -> bool {
        self.program.may_hold(|Input(field, reading)| match reading {
            Reading::Numbers => bounds(*field),
            _ => Bounds::UNKNOWN,
        })
    }
}

fn named(field: usize, name: String, ty: FieldType) -> Result<Named<'static, Input>> {
    let FieldType { kind, nullable, categories } = ty;
    let flags = move |reading| Term::leaf(Input(field, reading), DType::Bool, &[]);
    let mut is_there = match &categories {
        Some((values, _)) => Some(flags(Reading::Codes(vec![1; values.len()]))?),
        None => nullable.then(|| flags(Reading::Validity)).transpose()?,
    };
    if let (Some(dtype), None) = (kind.dtype(), &categories) {
        let numbers = Term::leaf(Input(field, Reading::Numbers), dtype, &[])?;
        if let Kind::Datetime(_) = kind {
            // NumPy's "not a time".
            let is_time =
                Term::call(Function::NotEqual, [numbers.clone(), Term::constant(i64::MIN)?])?;
            let all = is_there.into_iter().map(Ok).chain([Ok(is_time)]);
            is_there = join(Function::LogicalAnd, all)?;
        }
        return Ok(Named { values: Values::Numbers(numbers), is_there });
    }
    let test = move |function, values: &[Scalar]| {
        let is_text = kind.dtype().is_none();
        if let Some(odd) = values.iter().find(|value| matches!(value, Scalar::Text(_)) != is_text) {
            return Err(Error::Invalid(format!(
                "{name} is {kind}, and can't be compared with {odd}"
            )));
        }
        flags(match &categories {
            None => Reading::strings(function, values),
            Some((all, true)) if function != Function::Equal => {
                let found = matching(all, Function::Equal, values)?.iter().position(|&is| is != 0);
                let missing = || Error::Invalid(format!("{name} has no category {}", values[0]));
                let bound = found.ok_or_else(missing)?;
                Reading::Codes(
                    (0..all.len()).map(|code| function.holds(code.cmp(&bound)).into()).collect(),
                )
            }
            Some(_) if is_text && function != Function::Equal => {
                let cause = "are text, and have no order; list those to keep with in [...]";
                return Err(Error::Invalid(format!("the categories of {name} {cause}")));
            }
            Some((all, _)) => Reading::Codes(matching(all, function, values)?),
        })
    };
    Ok(Named { values: Values::Labels(Rc::new(test)), is_there })
}

/// A flag for each of `categories`: whether a comparison holds with any of `values`.
fn matching(categories: &Column, function: Function, values: &[Scalar]) -> Result<Vec<u8>> {
    let (mut flags, all) = (vec![0; categories.len()], 0..categories.len());
    let Some(dtype) = categories.kind().dtype() else {
        Reading::strings(function, values).load(categories, all, &mut flags);
        return Ok(flags);
    };
    for value in values {
        let term =
            Term::call(function, [Term::leaf((), dtype, &[])?, Term::constant(value.clone())?])?;
        let holds = Program::new(&term)?.run(all.len(), |(), out| {
            Reading::Numbers.load(categories, all.clone(), out);
            Ok(())
        })?;
        flags.iter_mut().zip(holds.bytes()).for_each(|(flag, holds)| *flag |= holds);
    }
    Ok(flags)
}

impl Reading {
    fn strings(function: Function, values: &[Scalar]) -> Self {
        let bytes = |value: &Scalar| match value {
            Scalar::Text(text) => Some(text.clone().into_bytes()),
            _ => None,
        };
        Self::Strings(function, values.iter().filter_map(bytes).collect())
    }

    fn load(&self, column: &Column, rows: Range<usize>, out: &mut [u8]) {
        match self {
            Self::Numbers => out.copy_from_slice(column.bytes_of(rows)),
            Self::Validity => match column.validity() {
                Some(flags) => out.copy_from_slice(&flags[rows]),
                None => out.fill(1),
            },
            Self::Strings(function, values) => {
                let holds = |string: &[u8]| match (function, values.first()) {
                    (Function::Equal, _) | (_, None) => values.contains(string),
                    (_, Some(only)) => function.holds(string.cmp(only)),
                };
                out.iter_mut().zip(rows).for_each(|(out, i)| *out = holds(column.string(i)).into());
            }
            Self::Codes(flags) => {
                let pairs = out.iter_mut().zip(&column.typed::<i32>()[rows]);
                pairs.for_each(|(out, &code)| *out = flags.get(code as usize).map_or(0, |&is| is));
            }
        }
    }
}

/// The places of the true ones.
pub(crate) fn chosen(flags: &Column) -> Vec<u32> {
    const STRETCH: usize = 16;
    let count = flags.bytes().iter().map(|&flag| u32::from(flag != 0)).sum::<u32>() as usize;
    let (mut places, mut len) = (vec![0; count + 1], 0);
    for (stretch, start) in flags.bytes().chunks(STRETCH).zip((0..).step_by(STRETCH)) {
        if stretch != [0; STRETCH] {
            for (&flag, place) in stretch.iter().zip(start..) {
                places[len] = place;
                len += usize::from(flag != 0);
            }
        }
    }
    places.truncate(count);
    places
}
