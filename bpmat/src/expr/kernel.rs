//! The loops of the functions. Each is plain, and is compiled for AVX2 as well.

mod float;
mod integer;
mod maths;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use multiversion::multiversion;
use num_traits::AsPrimitive;

use super::function::{Function, Rule};
use crate::dtype::with_dtype;
use crate::{Bool, DType, Error, Result, Value, f16};

/// Fills its output from as many values of each argument, or says why it can't.
pub(super) type Kernel = Box<dyn Fn([&[u8]; 3], &mut [u8]) -> Outcome + Send + Sync>;
type Outcome = Result<(), &'static str>;

/// The kernel of a call that has been lowered, on arguments of `dtype`.
pub(super) fn call(function: Function, dtype: DType) -> Result<Kernel> {
    macro_rules! by_type {
        ($($variant:ident $type:ty: $module:ident),*) => {
            match dtype {
                $(DType::$variant if function.rule() == Rule::Compare => compare::<$type>(function),
                DType::$variant if function == Function::Where => Some(choose::<$type>()),
                DType::$variant => $module::kernel::<$type>(function),)*
                DType::F16 => None,
            }
        };
    }
    let kernel = by_type!(
        Bool u8: integer, U8 u8: integer, U16 u16: integer, U32 u32: integer, U64 u64: integer,
        I8 i8: integer, I16 i16: integer, I32 i32: integer, I64 i64: integer,
        F32 f32: float, F64 f64: float
    );
    kernel.ok_or_else(|| Error::Invalid(format!("{function} does not take {dtype}")))
}

fn unary<T: Pod, U: Pod>(f: impl Fn(T) -> U + Send + Sync + 'static) -> Kernel {
    #[multiversion(targets("x86_64+avx2+fma"))]
    fn map<T: Pod, U: Pod, F: Fn(T) -> U>(a: &[T], out: &mut [U], f: &F) {
        for (out, &a) in out.iter_mut().zip(a) {
            *out = f(a);
        }
    }
    Box::new(move |[a, ..], out| {
        map(cast_slice(a), cast_slice_mut(out), &f);
        Ok(())
    })
}

fn binary<T: Pod, U: Pod>(f: impl Fn(T, T) -> U + Send + Sync + 'static) -> Kernel {
    #[multiversion(targets("x86_64+avx2+fma"))]
    fn map<T: Pod, U: Pod, F: Fn(T, T) -> U>(a: &[T], b: &[T], out: &mut [U], f: &F) {
        for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
            *out = f(a, b);
        }
    }
    Box::new(move |[a, b, _], out| {
        map(cast_slice(a), cast_slice(b), cast_slice_mut(out), &f);
        Ok(())
    })
}

fn choose<T: Pod>() -> Kernel {
    #[multiversion(targets("x86_64+avx2+fma"))]
    fn map<T: Pod>(flags: &[u8], a: &[T], b: &[T], out: &mut [T]) {
        for (((out, &flag), &a), &b) in out.iter_mut().zip(flags).zip(a).zip(b) {
            *out = std::hint::select_unpredictable(flag != 0, a, b);
        }
    }
    Box::new(|[flags, a, b], out| {
        map::<T>(flags, cast_slice(a), cast_slice(b), cast_slice_mut(out));
        Ok(())
    })
}

fn compare<T: Pod + PartialOrd>(function: Function) -> Option<Kernel> {
    Some(match function {
        Function::Equal => binary(|a: T, b| u8::from(a == b)),
        Function::NotEqual => binary(|a: T, b| u8::from(a != b)),
        Function::Less => binary(|a: T, b| u8::from(a < b)),
        Function::LessEqual => binary(|a: T, b| u8::from(a <= b)),
        _ => return None,
    })
}

/// A value of any type, by way of the widest of its kind. The compiler cuts the detour.
trait Cast: Value {
    fn to<U: Cast>(self) -> U;
    fn from_signed(value: i64) -> Self;
    fn from_unsigned(value: u64) -> Self;
    fn from_float(value: f64) -> Self;
}

macro_rules! casts {
    ($from:ident, $widen:expr, $narrow:expr; $($type:ty),*) => {$(
        #[allow(clippy::redundant_closure_call)]
        impl Cast for $type {
            #[inline(always)]
            fn to<U: Cast>(self) -> U {
                U::$from(($widen)(self))
            }

            #[inline(always)]
            fn from_signed(value: i64) -> Self {
                ($narrow)(value)
            }

            #[inline(always)]
            fn from_unsigned(value: u64) -> Self {
                ($narrow)(value)
            }

            #[inline(always)]
            fn from_float(value: f64) -> Self {
                ($narrow)(value)
            }
        }
    )*};
}
casts!(from_signed, i64::from, AsPrimitive::as_; i8, i16, i32, i64);
casts!(from_unsigned, u64::from, AsPrimitive::as_; u8, u16, u32, u64);
casts!(from_float, f64::from, AsPrimitive::as_; f32, f64);
casts!(from_float, f16::to_f64, |value| f16::from_f64(AsPrimitive::as_(value)); f16);
casts!(
    from_unsigned,
    |flag: Bool| u64::from(flag.0 != 0),
    |value| Bool(u8::from(!num_traits::Zero::is_zero(&value)));
    Bool
);

/// Integers wrap. Floats round, and are cut and then clamped to become integers.
pub(super) fn cast(from: DType, to: DType) -> Kernel {
    with_dtype!(from, T => with_dtype!(to, U => unary(T::to::<U>)))
}

/// Casts the value in the low bytes of `bits`.
pub(super) fn cast_one(bits: u64, from: DType, to: DType) -> u64 {
    let (from_bytes, mut out) = (&bytemuck::bytes_of(&bits)[..from.size()], 0u64);
    _ = cast(from, to)([from_bytes, &[], &[]], &mut bytemuck::bytes_of_mut(&mut out)[..to.size()]);
    out
}

/// Repeats the low `size` bytes of `bits`.
pub(super) fn fill(bits: u64, size: usize, out: &mut [u8]) {
    match size {
        1 => out.fill(bits as u8),
        2 => cast_slice_mut(out).fill(bits as u16),
        4 => cast_slice_mut(out).fill(bits as u32),
        _ => cast_slice_mut(out).fill(bits),
    }
}
