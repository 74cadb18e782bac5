//! The types of columns, and single values of them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{DType, Error, Result, Value};

/// The type of the values in a column. It prints and parses as in NumPy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// Numbers or bools.
    Number(DType),
    /// A count of some unit since 1970, as `i64`. The unit is NumPy's, such as `ns` or `D`.
    Datetime(String),
    /// UTF-8 strings of any length.
    Text,
    /// Byte strings of any length.
    Bytes,
}

impl Kind {
    /// How values are stored, unless they vary in length.
    pub fn dtype(&self) -> Option<DType> {
        match self {
            Self::Number(dtype) => Some(*dtype),
            Self::Datetime(_) => Some(DType::I64),
            Self::Text | Self::Bytes => None,
        }
    }
}

impl From<DType> for Kind {
    fn from(dtype: DType) -> Self {
        Self::Number(dtype)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(dtype) => dtype.fmt(f),
            Self::Datetime(unit) => write!(f, "datetime64[{unit}]"),
            Self::Text => f.write_str("str"),
            Self::Bytes => f.write_str("bytes"),
        }
    }
}

impl FromStr for Kind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.strip_prefix("datetime64[").and_then(|rest| rest.strip_suffix(']')) {
            Some(unit) => Ok(Self::Datetime(unit.into())),
            None if name == "str" => Ok(Self::Text),
            None if name == "bytes" => Ok(Self::Bytes),
            None => name.parse().map(Self::Number),
        }
    }
}

/// One coordinate, fill value or item of metadata. A datetime is an `Int` of its unit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Scalar {
    Int(i128),
    Float(f64),
    Text(String),
    Bytes(Vec<u8>),
    Bool(bool),
}

macro_rules! scalars {
    ($($variant:ident: $($type:ty),*;)*) => {$($(
        impl From<$type> for Scalar {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*)*};
}
scalars!(Int: i32, i64, u32, u64, i128; Float: f32, f64; Text: &str, String; Bytes: &[u8]; Bool: bool;);

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Int(value) => value.fmt(f),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Text(value) => write!(f, "{value:?}"),
            Self::Bytes(value) => write!(f, "b\"{}\"", value.escape_ascii()),
            Self::Bool(value) => value.fmt(f),
        }
    }
}

/// A value in a form that sorts: the [`ordinal`] of a number, or the bytes of a string.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Key {
    Ordinal(u64),
    Bytes(Vec<u8>),
    /// Past every string, for a query with an open end. It is never stored.
    End,
}

const SIGN: u64 = 1 << 63;

/// An integer that sorts as `value` does. Neighbouring integers get neighbouring ordinals.
#[inline(always)]
pub(crate) fn ordinal<T: Value>(value: T) -> u64 {
    let mut bytes = [0; 8];
    bytes[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
    let (bits, unused) = (u64::from_le_bytes(bytes), 64 - 8 * size_of::<T>());
    if T::DTYPE.is_float() {
        // Adding zero makes -0.0 the same place as 0.0.
        let bits = (value.to_wide().0 + 0.0).to_bits();
        bits ^ ((bits as i64 >> 63) as u64 | SIGN)
    } else if T::DTYPE.is_signed() {
        ((bits << unused) as i64 >> unused) as u64 ^ SIGN
    } else {
        bits
    }
}

#[inline(always)]
pub(crate) fn float_at(ordinal: u64) -> f64 {
    f64::from_bits(if ordinal >= SIGN { ordinal ^ SIGN } else { !ordinal })
}

impl Key {
    /// `value` as a `kind`, if it is one. A float is rounded to the precision of its dimension.
    pub fn new(value: &Scalar, kind: &Kind) -> Option<Self> {
        let Some(dtype) = kind.dtype() else {
            return match value {
                Scalar::Text(text) => Some(Self::Bytes(text.clone().into())),
                Scalar::Bytes(bytes) => Some(Self::Bytes(bytes.clone())),
                _ => None,
            };
        };
        let (float, integer) = match *value {
            Scalar::Int(value) => (value as f64, Some(value)),
            Scalar::Float(value) => (value, (value.fract() == 0.0).then_some(value as i128)),
            Scalar::Bool(value) => (f64::from(u8::from(value)), Some(value.into())),
            _ => return None,
        };
        let bits = if dtype == DType::Bool { 1 } else { 8 * dtype.size() };
        Some(Self::Ordinal(match dtype {
            DType::F16 => ordinal(
                Some(crate::f16::from_f64(float)).filter(|v| v.is_finite() == float.is_finite())?,
            ),
            DType::F32 => {
                ordinal(Some(float as f32).filter(|v| v.is_finite() == float.is_finite())?)
            }
            DType::F64 => ordinal(float),
            _ if dtype.is_signed() => {
                ordinal(integer.filter(|v| matches!(v >> (bits - 1), 0 | -1))? as i64)
            }
            _ => integer.filter(|v| v >> bits == 0)? as u64,
        }))
    }

    pub fn to_scalar(&self, kind: &Kind) -> Scalar {
        match (self, kind.dtype()) {
            (Self::Bytes(bytes), _) if *kind == Kind::Text => {
                Scalar::Text(String::from_utf8_lossy(bytes).into())
            }
            (Self::Bytes(bytes), _) => Scalar::Bytes(bytes.clone()),
            (Self::Ordinal(at), Some(dtype)) if dtype.is_float() => Scalar::Float(float_at(*at)),
            (Self::Ordinal(at), Some(dtype)) if dtype.is_signed() => {
                Scalar::from((at ^ SIGN) as i64)
            }
            _ => Scalar::from(self.number()),
        }
    }

    /// The ordinal of a number. Strings have none, and give 0.
    pub fn number(&self) -> u64 {
        match self {
            Self::Ordinal(ordinal) => *ordinal,
            _ => 0,
        }
    }

    /// The bytes of a string. Numbers have none.
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            _ => &[],
        }
    }
}

/// The least and the greatest of some values.
pub(crate) type Interval = (Key, Key);
/// An interval for each dimension.
pub(crate) type Rect = Vec<Interval>;

/// The smallest rectangle around `rects`.
pub(crate) fn enclose<'a>(mut rects: impl Iterator<Item = &'a Rect>) -> Option<Rect> {
    let first = rects.next()?.clone();
    Some(rects.fold(first, |mut all, rect| {
        for (all, one) in all.iter_mut().zip(rect) {
            *all = ((&all.0).min(&one.0).clone(), (&all.1).max(&one.1).clone());
        }
        all
    }))
}
