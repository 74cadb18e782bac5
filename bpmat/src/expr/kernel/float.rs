//! Floats. Arithmetic is done in their own type, and the rest of the maths in `f64`.

use std::f64::consts::LN_2;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use multiversion::multiversion;
use num_traits::{AsPrimitive, Float};

use super::maths::{self, Vectorised};
use super::{Kernel, binary, unary};
use crate::expr::Function::{self, *};

pub(super) fn kernel<T>(function: Function) -> Option<Kernel>
where
    T: Pod + Float + Into<f64>,
    f64: AsPrimitive<T>,
{
    let of_one = |f: fn(f64) -> f64| unary(move |a: T| f(a.into()).as_());
    let of_two = |f: fn(f64, f64) -> f64| binary(move |a: T, b| f(a.into(), b.into()).as_());
    Some(match function {
        Negative => unary(|a: T| -a),
        Absolute => unary(T::abs),
        Sign => unary(|a: T| if a.is_zero() { T::zero() } else { a.signum() }),
        Reciprocal => unary(T::recip),
        Floor => unary(T::floor),
        Ceil => unary(T::ceil),
        Trunc => unary(T::trunc),
        Rint => unary(|a: T| a.into().round_ties_even().as_()),
        Sqrt => unary(T::sqrt),
        Radians => unary(T::to_radians),
        Degrees => unary(T::to_degrees),
        IsNan => unary(|a: T| u8::from(a.is_nan())),
        IsInf => unary(|a: T| u8::from(a.is_infinite())),
        IsFinite => unary(|a: T| u8::from(a.is_finite())),
        Signbit => unary(|a: T| u8::from(a.is_sign_negative())),
        Add => binary(|a: T, b| a + b),
        Subtract => binary(|a: T, b| a - b),
        Multiply => binary(|a: T, b| a * b),
        Divide => binary(|a: T, b| a / b),
        Maximum => binary(|a: T, b| if a > b || a.is_nan() { a } else { b }),
        Minimum => binary(|a: T, b| if a < b || a.is_nan() { a } else { b }),
        Fmax => binary(T::max),
        Fmin => binary(T::min),
        Copysign => binary(T::copysign),
        Fmod => binary(|a: T, b| a % b),
        FloorDivide => binary(|a: T, b| divide(a, b).0),
        Remainder => binary(|a: T, b| divide(a, b).1),
        Power => binary(T::powf),
        Arctan2 => of_two(f64::atan2),
        Hypot => of_two(f64::hypot),
        Logaddexp => of_two(|a, b| match a == b {
            true => a + LN_2,
            false => a.max(b) + (-(a - b).abs()).exp().ln_1p(),
        }),
        Cbrt => of_one(f64::cbrt),
        Exp2 => of_one(f64::exp2),
        Log10 => of_one(f64::log10),
        Arcsin => of_one(f64::asin),
        Arccos => of_one(f64::acos),
        Arctan => of_one(f64::atan),
        // The standard library's own versions of these three lose digits.
        Arcsinh => of_one(libm::asinh),
        Arccosh => of_one(|a| if a < 1.0 { f64::NAN } else { libm::acosh(a) }),
        Arctanh => of_one(libm::atanh),
        Exp => vectorised::<T, maths::Exp>(),
        Expm1 => vectorised::<T, maths::Expm1>(),
        Log => vectorised::<T, maths::Log>(),
        Log2 => vectorised::<T, maths::Log2>(),
        Log1p => vectorised::<T, maths::Log1p>(),
        Sin => vectorised::<T, maths::Sin>(),
        Cos => vectorised::<T, maths::Cos>(),
        Tan => vectorised::<T, maths::Tan>(),
        Sinh => vectorised::<T, maths::Sinh>(),
        Cosh => vectorised::<T, maths::Cosh>(),
        Tanh => vectorised::<T, maths::Tanh>(),
        _ => return None,
    })
}

fn vectorised<T: Pod + Into<f64>, F: Vectorised>() -> Kernel
where
    f64: AsPrimitive<T>,
{
    Box::new(|[a, ..], out| {
        usual_then_rare::<T, F>(cast_slice(a), cast_slice_mut(out));
        Ok(())
    })
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn usual_then_rare<T: Pod + Into<f64>, F: Vectorised>(args: &[T], out: &mut [T])
where
    f64: AsPrimitive<T>,
{
    let mut rare = 0u64;
    for (out, &arg) in out.iter_mut().zip(args) {
        rare |= u64::from(!F::is_usual(arg.into()));
        *out = F::usual(arg.into(), size_of::<T>() == 4).as_();
    }
    if rare != 0 {
        for (out, &arg) in out.iter_mut().zip(args).filter(|(_, arg)| !F::is_usual((**arg).into()))
        {
            *out = F::RARE(arg.into()).as_();
        }
    }
}

/// Python's `divmod`: the quotient is rounded down, and the remainder has the divisor's sign.
fn divide<T: Float>(a: T, b: T) -> (T, T) {
    let mut rest = a % b;
    if b.is_zero() {
        return (a / b, rest);
    }
    let mut quotient = (a - rest) / b;
    if rest.is_zero() {
        rest = rest.copysign(b);
    } else if (rest < T::zero()) != (b < T::zero()) {
        (quotient, rest) = (quotient - T::one(), rest + b);
    }
    // It is whole, but for the error of the division.
    let (low, half) = (quotient.floor(), (T::one() + T::one()).recip());
    let whole = if quotient - low > half { low + T::one() } else { low };
    (if quotient.is_zero() { quotient.copysign(a / b) } else { whole }, rest)
}
