//! Integers, as NumPy has them: they wrap, and a division by zero gives zero.

use std::num::Wrapping;
use std::ops::{Div, Rem};

use bytemuck::{Pod, cast_slice};
use num_traits::{PrimInt, WrappingAdd, WrappingMul, WrappingNeg, WrappingSub};

use super::{Kernel, binary, unary};
use crate::expr::Function::{self, *};

pub(super) fn kernel<T>(function: Function) -> Option<Kernel>
where
    T: Pod + PrimInt + WrappingAdd + WrappingSub + WrappingMul + WrappingNeg,
    Wrapping<T>: Div<Output = Wrapping<T>> + Rem<Output = Wrapping<T>>,
{
    Some(match function {
        Negative => unary(|a: T| a.wrapping_neg()),
        Absolute => unary(|a: T| if a < T::zero() { a.wrapping_neg() } else { a }),
        Sign => unary(|a: T| if a < T::zero() { !T::zero() } else { a.min(T::one()) }),
        Reciprocal => unary(|a: T| divide(T::one(), a).0),
        Invert => unary(|a: T| !a),
        Add => binary(|a: T, b| a.wrapping_add(&b)),
        Subtract => binary(|a: T, b| a.wrapping_sub(&b)),
        Multiply => binary(|a: T, b| a.wrapping_mul(&b)),
        Maximum | Fmax => binary(T::max),
        Minimum | Fmin => binary(T::min),
        BitwiseAnd => binary(|a: T, b| a & b),
        BitwiseOr => binary(|a: T, b| a | b),
        BitwiseXor => binary(|a: T, b| a ^ b),
        LeftShift => binary(|a: T, b| shift(b).map_or(T::zero(), |bits| a << bits)),
        RightShift => binary(|a: T, b| match shift(b) {
            Some(bits) => a >> bits,
            None if a < T::zero() => !T::zero(),
            None => T::zero(),
        }),
        Fmod => binary(|a: T, b| divide(a, b).1),
        FloorDivide => binary(|a: T, b| match divide(a, b) {
            (quotient, rest) if overshoots(rest, b) => quotient - T::one(),
            (quotient, _) => quotient,
        }),
        Remainder => binary(|a: T, b| match divide(a, b).1 {
            rest if overshoots(rest, b) => rest + b,
            rest => rest,
        }),
        Power => {
            let kernel = binary(power::<T>);
            Box::new(move |args, out| {
                match cast_slice(args[1]).iter().any(|&b: &T| b < T::zero()) {
                    true => Err("integers can't be raised to a negative integer power"),
                    false => kernel(args, out),
                }
            })
        }
        _ => return None,
    })
}

/// Towards zero, with the remainder.
fn divide<T: PrimInt>(a: T, b: T) -> (T, T)
where
    Wrapping<T>: Div<Output = Wrapping<T>> + Rem<Output = Wrapping<T>>,
{
    let (a, by) = (Wrapping(a), Wrapping(b));
    if b.is_zero() { (b, b) } else { ((a / by).0, (a % by).0) }
}

/// Whether a division that left `rest` was rounded up.
fn overshoots<T: PrimInt>(rest: T, divisor: T) -> bool {
    !rest.is_zero() && (rest < T::zero()) != (divisor < T::zero())
}

/// `None` if it shifts every bit out.
fn shift<T: PrimInt>(bits: T) -> Option<usize> {
    bits.to_usize().filter(|&bits| bits < 8 * size_of::<T>())
}

fn power<T: PrimInt + WrappingMul>(mut base: T, mut exponent: T) -> T {
    let mut result = T::one();
    while exponent > T::zero() {
        if (exponent & T::one()).is_one() {
            result = result.wrapping_mul(&base);
        }
        (base, exponent) = (base.wrapping_mul(&base), exponent >> 1);
    }
    result
}
