//! Numbers whose type nobody has stated, and the smallest usual type that holds them all.

use crate::dtype::cast;
use crate::{Column, DType, Error, Result, Value};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Number {
    Whole(i64),
    /// Any other: a fraction, NaN, or one too large to be told from its neighbours.
    Float(f64),
}

impl From<f64> for Number {
    fn from(float: f64) -> Self {
        match float.fract() == 0.0 && float.abs() <= (1u64 << 53) as f64 {
            true => Self::Whole(float as i64),
            false => Self::Float(float),
        }
    }
}

impl Number {
    /// A decimal number, NaN or infinity. One that even 64 bits can't hold is `None`.
    pub fn parse(text: &str) -> Option<Self> {
        if text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'+')) {
            return text.parse().ok().map(Self::Whole);
        }
        let float: f64 = text.parse().ok()?;
        let overflows = float.is_infinite() && text.bytes().any(|byte| byte.is_ascii_digit());
        (!overflows).then(|| float.into())
    }

    pub(super) fn count(self) -> Option<u32> {
        if let Self::Whole(whole) = self { whole.try_into().ok() } else { None }
    }

    /// `counts`, with `others` in their places, as `i64` if they are all whole or else as `f64`.
    pub(super) fn column(counts: &[u32], others: &[(usize, Self)]) -> Result<Column> {
        let mut wholes: Vec<i64> = counts.iter().map(|&count| count.into()).collect();
        let mut floats = Vec::new();
        for &(place, other) in others {
            match other {
                Self::Whole(whole) => wholes[place] = whole,
                Self::Float(float) => floats.push((place, float)),
            }
        }
        if floats.is_empty() {
            return Ok(wholes.into());
        }
        let mut all = vec![0f64; wholes.len()];
        cast(&wholes, &mut all).map_err(|i| Error::Inexact {
            place: "beside fractions".into(),
            value: wholes[i].to_string(),
            dtype: DType::F64,
        })?;
        floats.into_iter().for_each(|(place, float)| all[place] = float);
        Ok(all.into())
    }
}

/// What some values need of a type.
#[derive(Clone, Copy, Default)]
pub(crate) struct Range {
    has_floats: bool,
    exceeds_i32: bool,
    exceeds_f32: bool,
}

impl Range {
    pub(super) fn include<T: Value>(&mut self, values: &[T]) {
        fn exceeds<T: Value, U: Value>(values: &[T]) -> bool {
            let mut room = [U::zeroed(); 512];
            values.chunks(512).any(|some| cast(some, &mut room[..some.len()]).is_err())
        }
        self.merge(Self {
            has_floats: T::DTYPE.is_float(),
            exceeds_i32: exceeds::<T, i32>(values),
            exceeds_f32: exceeds::<T, f32>(values),
        });
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.has_floats |= other.has_floats;
        self.exceeds_i32 |= other.exceeds_i32;
        self.exceeds_f32 |= other.exceeds_f32;
    }

    /// The type of 32 bits if that will do, or else of 64. With `as_floats`, whole numbers get a
    /// float type too.
    pub fn dtype(self, as_floats: bool) -> DType {
        match (self.has_floats || as_floats, self) {
            (true, Self { exceeds_f32: false, .. }) => DType::F32,
            (true, _) => DType::F64,
            (false, Self { exceeds_i32: false, .. }) => DType::I32,
            (false, _) => DType::I64,
        }
    }
}
