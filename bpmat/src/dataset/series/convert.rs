//! The types of annotations, the one that holds several of them, and changing to it.

use std::fmt;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::{Categories, Memo, Series};
use crate::{Column, DType, Error, Kind, Result};

/// The type of a [`Series`]. The order of the fields is part of the stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Type {
    /// The type of the values, or of the categories.
    pub kind: Kind,
    /// Whether values come with flags that tell which are missing.
    pub nullable: bool,
    /// Whether values come as codes of [`Categories`].
    pub categorical: bool,
    /// Whether missing text is pandas' `NA`, and not NaN as it is by default.
    pub uses_na: bool,
}

impl From<Kind> for Type {
    fn from(kind: Kind) -> Self {
        Self { kind, nullable: false, categorical: false, uses_na: false }
    }
}

impl Type {
    pub(super) const CODES: Kind = Kind::Number(DType::I32);

    /// The type of what a read gives.
    pub fn stored_kind(&self) -> &Kind {
        if self.categorical { &Self::CODES } else { &self.kind }
    }

    fn is_float(&self) -> bool {
        self.kind.dtype().is_some_and(DType::is_float)
    }

    /// The type that can also say that a value is missing. Only lists have flags in AnnData.
    pub(crate) fn with_gaps(&self, rank: usize) -> Self {
        match self.kind {
            _ if self.categorical || self.is_float() => self.clone(),
            _ if rank == 1 => Self { nullable: true, ..self.clone() },
            Kind::Number(_) => Kind::Number(DType::F64).into(),
            _ => self.clone(),
        }
    }

    /// The type that holds the values of both, if there is one.
    pub(crate) fn union(&self, other: &Self) -> Option<Self> {
        let kind = match (&self.kind, &other.kind) {
            (Kind::Number(a), Kind::Number(b)) => a.promote(*b).into(),
            (a, b) => (a == b).then(|| a.clone())?,
        };
        // anndata makes text categorical in the files where its values repeat, and not in others.
        let categorical = [self, other].map(|ty| ty.categorical);
        let categorical =
            categorical == [true; 2] || (categorical != [false; 2] && kind == Kind::Text);
        let [nullable, uses_na] = [self.nullable || other.nullable, self.uses_na || other.uses_na];
        let union = Self {
            kind,
            nullable: nullable && !categorical,
            categorical,
            uses_na: uses_na && !categorical,
        };
        Some(if self.categorical || other.categorical { union.with_gaps(1) } else { union })
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self { categorical: true, kind: Kind::Text, .. } => f.write_str("category"),
            Self { categorical: true, kind, .. } => write!(f, "category of {kind}"),
            Self { nullable: true, kind, .. } => write!(f, "nullable {kind}"),
            Self { kind, .. } => kind.fmt(f),
        }
    }
}

impl Series {
    /// This nullable text, with pandas' `NA` for its missing values.
    pub fn using_na(self) -> Self {
        let uses_na = self.ty.nullable && self.ty.kind == Kind::Text;
        Self { ty: Type { uses_na, ..self.ty }, ..self }
    }

    /// The values that its codes stand for, if it has any.
    pub(crate) fn decoded(&self) -> Self {
        let Some(categories) = self.categories.clone() else { return self.clone() };
        let ty = Type::from(self.ty.kind.clone()).with_gaps(1);
        let (kind, nullable) = (ty.kind.clone(), ty.nullable);
        let table = Memo::new(move || {
            let values = categories.get()?.values.clone().conform("a category", &kind, nullable)?;
            Column::concat(vec![Column::blank(&kind, nullable, 1)?, values])
        });
        self.map(ty, move |codes| {
            let places: Vec<_> =
                codes.typed::<i32>().iter().map(|&code| (code + 1) as u32).collect();
            table.get()?.gather(&places)
        })
    }

    /// A list of text as categories, in the order that they appear.
    fn encoded(&self) -> Self {
        let all = self.clone();
        let found = Memo::new(move || {
            let mut found = IndexSet::<Box<[u8]>>::new();
            for rows in all.steps(1) {
                let column = all.read_rows(rows)?;
                found.extend(
                    (0..column.len())
                        .filter(|&i| !column.is_blank(i))
                        .map(|i| column.string(i).into()),
                );
            }
            Ok(found)
        });
        let (known, ty) = (found.clone(), Type { categorical: true, ..Kind::Text.into() });
        let codes = self.map(ty, move |column| {
            let known = known.get()?;
            let code = |i| known.get_index_of(column.string(i)).filter(|_| !column.is_blank(i));
            Ok((0..column.len())
                .map(|i| code(i).map_or(-1, |code| code as i32))
                .collect::<Vec<_>>()
                .into())
        });
        let categories = Memo::new(move || {
            let values = Column::from_byte_strings(found.get()?).conform(
                "a category",
                &Kind::Text,
                false,
            )?;
            Ok(Categories { values, ordered: false })
        });
        Self { categories: Some(categories), ..codes }
    }

    /// Whether every value is missing.
    pub(crate) fn is_blank(&self) -> Result<bool> {
        let values = self.decoded();
        values.steps(1).try_fold(true, |so_far, rows| {
            Ok(so_far
                && values
                    .read_rows(rows)
                    .map(|column| (0..column.len()).all(|i| column.is_blank(i)))?)
        })
    }

    /// Its values as names, in a series of their own.
    pub(crate) fn as_text(&self, suffix: &str) -> Self {
        let suffix = suffix.to_owned();
        self.decoded().map(Kind::Text.into(), move |column| {
            Ok(Column::from_strings(
                (0..column.len()).map(|i| format!("{}{suffix}", column.label(i))),
            ))
        })
    }

    /// The same values in a type that is a [union](Type::union) with its own. A read of one that
    /// would change is an error that calls it `name`.
    pub(crate) fn conform(&self, ty: &Type, name: &str) -> Result<Self> {
        let (name, to) = (name.to_owned(), ty.clone());
        Ok(match self.categories.clone() {
            _ if self.ty == *ty => self.clone(),
            Some(categories) if ty.categorical => {
                let cast = Memo::new(move || {
                    let Categories { values, ordered } = categories.get()?.clone();
                    Ok(Categories { values: values.conform(&name, &to.kind, false)?, ordered })
                });
                Self { ty: ty.clone(), categories: Some(cast), ..self.clone() }
            }
            Some(_) => {
                // Where floats take the place of integers, NaN takes that of the flags.
                let cast =
                    self.conform(&Type { categorical: true, ..ty.kind.clone().into() }, &name)?;
                cast.decoded().conform(ty, &name)?
            }
            None if ty.categorical && self.ty.kind == Kind::Text => self.encoded(),
            None if ty.categorical => {
                return Err(Error::Invalid(format!("{name} has no categories")));
            }
            None => self.map(ty.clone(), move |mut column| {
                // NaN is how plain floats say that a value is missing.
                if to.nullable && column.validity().is_none() {
                    let flags = (0..column.len()).map(|i| u8::from(!column.is_blank(i))).collect();
                    column = column.flagged(Some(flags));
                }
                column.conform(&name, &to.kind, to.nullable)
            }),
        })
    }

    /// A sample's share of a joined array: in its type, as wide as it, and blank if there is none.
    pub(crate) fn fitted(
        own: Option<&Self>,
        ty: &Type,
        shape: Vec<usize>,
        name: &str,
    ) -> Result<Self> {
        let own = match own {
            Some(own) if own.ty.union(ty).as_ref() == Some(ty) || !own.is_blank()? => own,
            _ => return Ok(Self::blank(ty.clone(), shape)),
        };
        match (own.shape(), &shape[..]) {
            (own_shape, shape) if own_shape == shape => own.conform(ty, name),
            ([own_rows, narrow], [rows, wide]) if own_rows == rows && narrow < wide => {
                Ok(own.conform(ty, name)?.widen(*wide))
            }
            (own, _) => Err(Error::Invalid(format!("{name} has the shape {own:?}, not {shape:?}"))),
        }
    }

    /// A table with blank columns added, to make `width`.
    fn widen(&self, width: usize) -> Self {
        let (old, ty) = (self.width(), self.ty.clone());
        let shape = vec![self.rows(), width];
        if old == 0 {
            return Self::blank(ty, shape);
        }
        let wide = self.map(ty.clone(), move |narrow| {
            let blank = Column::blank(&ty.kind, ty.nullable, width - old)?;
            let row = |row| [(&narrow, row * old..(row + 1) * old), (&blank, 0..width - old)];
            Column::join((0..narrow.len() / old).flat_map(row))
        });
        Self { shape, step: (self.step * old / width).max(1), ..wide }
    }
}
