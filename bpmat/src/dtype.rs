//! The types of values, and exact conversion between them.

use std::fmt::{self, Debug, Display};
use std::str::FromStr;

use bytemuck::{Pod, Zeroable};
pub use half::f16;
use multiversion::multiversion;

use crate::Error;

/// The type of stored values. The order of the variants is part of the stored formats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[allow(missing_docs)]
pub enum DType {
    Bool,
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F16,
    F32,
    F64,
}

/// Evaluates `$body` with `$T` bound to the [`Value`] type of a [`DType`].
#[macro_export]
#[doc(hidden)]
macro_rules! with_dtype {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::with_dtype!(@arms $dtype, $T, $body,
            Bool $crate::Bool, U8 u8, U16 u16, U32 u32, U64 u64,
            I8 i8, I16 i16, I32 i32, I64 i64, F16 $crate::f16, F32 f32, F64 f64)
    };
    (@arms $dtype:expr, $T:ident, $body:expr, $($variant:ident $type:ty),*) => {
        match $dtype {
            $($crate::DType::$variant => {
                type $T = $type;
                $body
            })*
        }
    };
}
pub(crate) use with_dtype;

impl DType {
    pub(crate) const ALL: [Self; 12] = {
        use DType::*;
        [Bool, U8, U16, U32, U64, I8, I16, I32, I64, F16, F32, F64]
    };

    /// Bytes per value.
    pub fn size(self) -> usize {
        with_dtype!(self, T => size_of::<T>())
    }

    /// The name that NumPy uses, such as `uint32`.
    pub fn name(self) -> &'static str {
        with_dtype!(self, T => T::NAME)
    }

    /// The type that NumPy gives to a mixture of the two.
    pub(crate) fn promote(self, other: Self) -> Self {
        let holds = |wide: Self, narrow: Self| match (wide.is_float(), narrow.is_float()) {
            _ if wide == narrow || narrow == Self::Bool => true,
            (false, true) => false,
            _ => {
                wide.size() > narrow.size()
                    && (wide.is_float() || wide.is_signed() || !narrow.is_signed())
            }
        };
        let fitting = Self::ALL.into_iter().filter(|&wide| holds(wide, self) && holds(wide, other));
        fitting.min_by_key(|wide| (wide.is_float(), wide.size())).unwrap_or(Self::F64)
    }

    pub(crate) fn is_integer(self) -> bool {
        self != Self::Bool && !self.is_float()
    }

    #[inline]
    pub(crate) fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    #[inline]
    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }
}

impl Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let found = Self::ALL.into_iter().find(|dtype| dtype.name() == name);
        found.ok_or_else(|| Error::Invalid(format!("values of type {name} are not supported")))
    }
}

/// A Rust type that stands for a [`DType`].
pub trait Value: Pod + PartialEq + Debug + Send + Sync {
    /// The type as a value.
    const DTYPE: DType;
    #[doc(hidden)]
    const NAME: &'static str;

    /// Adds as NumPy does: integers wrap, and bools are or-ed.
    #[doc(hidden)]
    fn plus(self, other: Self) -> Self;

    /// The nearest `f64`, and whether it is exact.
    #[doc(hidden)]
    fn to_wide(self) -> (f64, bool);

    /// `wide` in this type, and whether it is exact.
    #[doc(hidden)]
    fn from_wide(wide: f64) -> (Self, bool);
}

/// A bool as NumPy and HDF5 store it: a byte, true unless zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Bool(pub u8);

macro_rules! values {
    ($plus:expr, $widen:expr, $narrow:expr; $($type:ty: $variant:ident $name:literal),*) => {$(
        #[allow(clippy::redundant_closure_call, clippy::unnecessary_cast)]
        impl Value for $type {
            const DTYPE: DType = DType::$variant;
            const NAME: &'static str = $name;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                ($plus)(self, other)
            }

            #[inline(always)]
            fn to_wide(self) -> (f64, bool) {
                ($widen)(self)
            }

            #[inline(always)]
            fn from_wide(wide: f64) -> (Self, bool) {
                let value: Self = ($narrow)(wide);
                let back = value.to_wide().0;
                (value, (back == wide) | (back.is_nan() & wide.is_nan()))
            }
        }
    )*};
}

/// Adding this leaves a small whole number in the low bits. Unlike `as`, that vectorises.
const ROUNDER: f64 = (3u64 << 51) as f64;

values!(
    |a: Self, b: Self| Self(u8::from(a.0 | b.0 != 0)),
    |v: Self| (f64::from(v.0.min(1)), true),
    |wide: f64| Self(u8::from(wide != 0.0));
    Bool: Bool "bool"
);
values!(
    Self::wrapping_add, |v: Self| (v as f64, true), |wide: f64| (wide + ROUNDER).to_bits() as Self;
    u8: U8 "uint8", u16: U16 "uint16", u32: U32 "uint32",
    i8: I8 "int8", i16: I16 "int16", i32: I32 "int32"
);
values!(
    Self::wrapping_add,
    // `as` saturates, which makes `MAX` alone seem to survive the round trip.
    |v: Self| (v as f64, (v as f64 as Self == v) & (v != Self::MAX)),
    |wide: f64| if wide < Self::MAX as f64 { wide as Self } else { 0 };
    u64: U64 "uint64", i64: I64 "int64"
);
values!(|a, b| a + b, |v: Self| (v.to_f64(), true), Self::from_f64; f16: F16 "float16");
values!(
    |a, b| a + b, |v: Self| (v as f64, true), |wide: f64| wide as Self;
    f32: F32 "float32", f64: F64 "float64"
);

#[inline(always)]
fn convert<T: Value, U: Value>(value: T) -> (U, bool) {
    let (wide, kept) = value.to_wide();
    let (value, fits) = U::from_wide(wide);
    (value, kept & fits)
}

/// Converts `from` into `to`, and fails with the position of the first value that changed, if any.
#[multiversion(targets("x86_64+avx2"))]
pub(crate) fn cast<T: Value, U: Value>(from: &[T], to: &mut [U]) -> Result<(), usize> {
    if T::DTYPE == U::DTYPE {
        to.copy_from_slice(bytemuck::cast_slice(from));
        return Ok(());
    }
    if (T::DTYPE, U::DTYPE) == (DType::F32, DType::U32)
        && small_counts(bytemuck::cast_slice(from), bytemuck::cast_slice_mut(to))
    {
        return Ok(());
    }
    let mut changed = 0u32;
    for (from, to) in from.iter().zip(to) {
        let exact;
        (*to, exact) = convert(*from);
        changed |= u32::from(!exact);
    }
    match changed {
        0 => Ok(()),
        _ => Err(from.iter().take_while(|&&value| convert::<T, U>(value).1).count()),
    }
}

/// The commonest cast, twice as fast for staying 32 bits wide. It succeeds only below 2^23.
#[inline(always)]
fn small_counts(from: &[f32], to: &mut [u32]) -> bool {
    const ROUNDER: f32 = (1 << 23) as f32;
    let mut changed = 0;
    for (&from, to) in from.iter().zip(to) {
        *to = (from + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits());
        changed |= *to >> 23 | u32::from(*to as i32 as f32 != from);
    }
    changed == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exactly<T: Value, U: Value>(value: T) -> Option<U> {
        let mut to = [U::zeroed()];
        cast(&[value], &mut to).ok().map(|()| to[0])
    }

    #[test]
    fn only_whole_numbers_in_range_become_integers() {
        assert_eq!(exactly(4_294_967_295.0), Some(u32::MAX));
        assert_eq!(exactly(-128.0f32), Some(i8::MIN));
        assert_eq!(exactly(Bool(7)), Some(1u32));
        for count in [0u32, 1, (1 << 23) - 1, 1 << 23, (1 << 23) + 1, 1 << 31] {
            assert_eq!(exactly(count as f32), Some(count));
        }
        for value in [0.5f32, -1.0, -0.25, 8_388_607.5, 4_294_967_296.0, f32::NAN] {
            assert_eq!(exactly::<f32, u32>(value), None, "{value}");
        }
        for value in [2.5, -1.0, 4_294_967_296.0, 1e300, f64::NAN, f64::INFINITY, 1e-320] {
            assert_eq!(exactly::<f64, u32>(value), None, "{value}");
        }
        assert_eq!(exactly::<f64, i64>(2f64.powi(63)), None);
        assert_eq!(exactly(-(2f64.powi(63))), Some(i64::MIN));
    }

    #[test]
    fn floats_take_only_what_they_can_hold() {
        assert_eq!(exactly(1i64 << 60), Some(2f32.powi(60)));
        assert_eq!(exactly::<i64, f64>((1 << 53) + 1), None);
        assert_eq!(exactly::<u64, f64>(u64::MAX), None);
        assert_eq!(exactly::<u32, f32>((1 << 24) + 1), None);
        assert_eq!(exactly::<f64, f32>(1e300), None);
        assert!(exactly::<f64, f32>(f64::NAN).is_some_and(f32::is_nan));
    }

    #[test]
    fn mixtures_get_numpys_types() {
        use DType::*;
        let cases = [
            [Bool, U8, U8],
            [U8, I8, I16],
            [U8, U16, U16],
            [U32, I32, I64],
            [U64, I8, F64],
            [I8, F16, F16],
            [I16, F32, F32],
            [I32, F32, F64],
            [I64, F32, F64],
            [F16, F32, F32],
            [Bool, Bool, Bool],
        ];
        for [a, b, expected] in cases {
            assert_eq!([a.promote(b), b.promote(a)], [expected; 2]);
        }
    }

    #[test]
    fn a_failed_cast_points_at_the_first_bad_value() {
        assert_eq!(cast(&[1.0f32, 2.0, 0.5, -1.0], &mut [0u32; 4]), Err(2));
    }
}
