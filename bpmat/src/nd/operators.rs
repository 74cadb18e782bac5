//! Rust's operators, and a method for each other function.

use std::ops;

use super::{Expr, Function, NdArray};
use crate::Scalar;

fn call<const N: usize>(function: Function, args: [Expr; N]) -> Expr {
    Expr::deferring(Expr::call(function, args))
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl From<$type> for Expr {
            fn from(number: $type) -> Self {
                Scalar::from(number).into()
            }
        }
    )*};
}
numbers!(bool, i32, i64, u64, f64);

macro_rules! operators {
    ($($trait:ident $method:ident: $function:ident),*) => {$(
        operators!(@for $trait $method $function: Expr, &Expr, &NdArray);
    )*};
    (@for $trait:ident $method:ident $function:ident: $($type:ty),*) => {$(
        impl<R: Into<Expr>> ops::$trait<R> for $type {
            type Output = Expr;

            fn $method(self, right: R) -> Expr {
                call(Function::$function, [self.into(), right.into()])
            }
        }
        operators!(@after $trait $method $function $type: i32, f64);
    )*};
    (@after $trait:ident $method:ident $function:ident $type:ty: $($number:ty),*) => {$(
        impl ops::$trait<$type> for $number {
            type Output = Expr;

            fn $method(self, right: $type) -> Expr {
                call(Function::$function, [self.into(), right.into()])
            }
        }
    )*};
}
operators!(
    Add add: Add, Sub sub: Subtract, Mul mul: Multiply, Div div: Divide, Rem rem: Remainder,
    BitAnd bitand: BitwiseAnd, BitOr bitor: BitwiseOr, BitXor bitxor: BitwiseXor,
    Shl shl: LeftShift, Shr shr: RightShift
);

macro_rules! prefixes {
    ($($trait:ident $method:ident: $function:ident for $($type:ty),*;)*) => {$($(
        impl ops::$trait for $type {
            type Output = Expr;

            fn $method(self) -> Expr {
                call(Function::$function, [self.into()])
            }
        }
    )*)*};
}
prefixes! {
    Neg neg: Negative for Expr, &Expr, &NdArray;
    Not not: Invert for Expr, &Expr, &NdArray;
}

macro_rules! methods {
    ($($method:ident($($arg:ident),*): $function:ident),*) => {
        /// The commonest functions. [`Expr::call`] has them all.
        impl Expr {$(
            #[doc = concat!("[`Function::", stringify!($function), "`].")]
            pub fn $method(&self $(, $arg: impl Into<Self>)*) -> Self {
                call(Function::$function, [self.clone() $(, $arg.into())*])
            }
        )*}
    };
}
methods!(
    abs(): Absolute, floor(): Floor, ceil(): Ceil, sqrt(): Sqrt, exp(): Exp, expm1(): Expm1,
    log(): Log, log1p(): Log1p, sin(): Sin, cos(): Cos, tan(): Tan, tanh(): Tanh, is_nan(): IsNan,
    pow(exponent): Power, floor_divide(divisor): FloorDivide,
    maximum(other): Maximum, minimum(other): Minimum,
    equal(other): Equal, not_equal(other): NotEqual, less(other): Less,
    less_equal(other): LessEqual, greater(other): Greater, greater_equal(other): GreaterEqual,
    choose(if_true, if_false): Where
);
