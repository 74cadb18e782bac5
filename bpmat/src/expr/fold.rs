//! Reducing values along some axes, a box at a time.

use bytemuck::{Pod, cast, cast_slice, cast_slice_mut};
use multiversion::multiversion;

use crate::{Column, DType};

/// Independent chains of operations, which is what vectorises a run.
const LANES: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fold {
    Sum,
    Product,
    Min,
    Max,
}

impl Fold {
    /// The type in which values of `dtype` are folded. It is NumPy's for a sum of integers.
    pub fn working(dtype: DType) -> DType {
        match dtype {
            _ if dtype.is_float() => DType::F64,
            _ if dtype.is_signed() || dtype == DType::Bool => DType::I64,
            _ => DType::U64,
        }
    }
}

/// A way to fold. Its state is a value, and what that leaves out.
trait Folder {
    type T: Pod;
    const START: [Self::T; 2];

    fn push(state: [Self::T; 2], value: Self::T) -> [Self::T; 2];

    #[inline(always)]
    fn merge(state: [Self::T; 2], [value, _]: [Self::T; 2]) -> [Self::T; 2] {
        Self::push(state, value)
    }

    fn finish([value, _]: [Self::T; 2]) -> Self::T {
        value
    }
}

macro_rules! exact_folders {
    ($($name:ident: $type:ty = $start:expr, $combine:expr;)*) => {$(
        struct $name;

        impl Folder for $name {
            type T = $type;
            const START: [$type; 2] = [$start; 2];

            #[inline(always)]
            #[allow(clippy::redundant_closure_call)]
            fn push([all, unused]: [$type; 2], value: $type) -> [$type; 2] {
                [($combine)(all, value), unused]
            }
        }
    )*};
}

exact_folders! {
    IntegerSum: u64 = 0, u64::wrapping_add;
    IntegerProduct: u64 = 1, u64::wrapping_mul;
    SignedMin: i64 = i64::MAX, i64::min;
    SignedMax: i64 = i64::MIN, i64::max;
    UnsignedMin: u64 = u64::MAX, u64::min;
    UnsignedMax: u64 = u64::MIN, u64::max;
    FloatMin: f64 = f64::INFINITY, |a: f64, b: f64| if a < b || a.is_nan() { a } else { b };
    FloatMax: f64 = f64::NEG_INFINITY, |a: f64, b: f64| if a > b || a.is_nan() { a } else { b };
}

/// Keeps the rounding error of each addition, so a sum is as good as one in twice the precision.
struct FloatSum;

impl Folder for FloatSum {
    type T = f64;
    const START: [f64; 2] = [0.0; 2];

    #[inline(always)]
    fn push([sum, error]: [f64; 2], value: f64) -> [f64; 2] {
        let total = sum + value;
        let taken = total - sum;
        [total, error + ((sum - (total - taken)) + (value - taken))]
    }

    #[inline(always)]
    fn merge([sum, error]: [f64; 2], [value, more]: [f64; 2]) -> [f64; 2] {
        Self::push([sum, error + more], value)
    }

    fn finish([sum, error]: [f64; 2]) -> f64 {
        if error.is_finite() { sum + error } else { sum }
    }
}

/// Keeps the exponent apart, so that whether a product overflows does not depend on its order.
struct FloatProduct;

impl Folder for FloatProduct {
    type T = f64;
    const START: [f64; 2] = [1.0, 0.0];

    #[inline(always)]
    fn push([product, exponent]: [f64; 2], value: f64) -> [f64; 2] {
        if (1e-150..1e150).contains(&(product * value).abs()) {
            return [product * value, exponent];
        }
        let [(a, a_exponent), (b, b_exponent)] = [product, value].map(libm::frexp);
        [a * b, exponent + f64::from(a_exponent + b_exponent)]
    }

    fn merge([product, exponent]: [f64; 2], [value, more]: [f64; 2]) -> [f64; 2] {
        Self::push([product, exponent + more], value)
    }

    fn finish([product, exponent]: [f64; 2]) -> f64 {
        libm::ldexp(product, exponent as i32)
    }
}

/// Evaluates `$body` with `$F` bound to the folder of a [`Partial`].
macro_rules! with_folder {
    ($partial:expr, $F:ident => $body:expr) => {
        with_folder!(@arms $partial, $F, $body,
            (Sum, F64) => FloatSum, (Sum, _) => IntegerSum,
            (Product, F64) => FloatProduct, (Product, _) => IntegerProduct,
            (Min, F64) => FloatMin, (Min, I64) => SignedMin, (Min, _) => UnsignedMin,
            (Max, F64) => FloatMax, (Max, I64) => SignedMax, (Max, _) => UnsignedMax)
    };
    (@arms $partial:expr, $F:ident, $body:expr, $($case:pat_param => $folder:ty),*) => {{
        use {DType::*, Fold::*};
        match ($partial.fold, $partial.dtype) {
            $($case => {
                type $F = $folder;
                $body
            })*
        }
    }};
}

/// Some results of a fold, so far.
pub(crate) struct Partial {
    fold: Fold,
    /// A [working](Fold::working) type.
    dtype: DType,
    /// The two parts of each state.
    parts: [Vec<u64>; 2],
}

impl Partial {
    pub fn new(fold: Fold, dtype: DType, len: usize) -> Self {
        let mut partial = Self { fold, dtype, parts: Default::default() };
        partial.parts = with_folder!(partial, F => F::START.map(|part| vec![cast(part); len]));
        partial
    }

    /// Takes in a row-major box. Each axis comes with its length, and whether it is folded.
    pub fn add(&mut self, values: &Column, axes: impl Iterator<Item = (usize, bool)>) {
        let mut axes: Vec<_> = axes.filter(|&(len, _)| len != 1).collect();
        axes.dedup_by(|(len, is_folded), (earlier, was_folded)| {
            let is_alike = is_folded == was_folded;
            *earlier *= if is_alike { *len } else { 1 };
            is_alike
        });
        let [first, second] = &mut self.parts;
        with_folder!(self, F => {
            add::<F>(values.typed(), &axes, [first, second].map(|part| cast_slice_mut(part)))
        });
    }

    pub fn merge(&mut self, other: &Self) {
        let ([first, second], [more, rest]) = (&mut self.parts, &other.parts);
        with_folder!(self, F => {
            let others = [more, rest].map(|part| cast_slice(part));
            merge_each::<F>([first, second].map(|part| cast_slice_mut(part)), others)
        });
    }

    pub fn finish(self) -> Column {
        let pairs = self.parts[0].iter().zip(&self.parts[1]);
        let bits: Vec<u64> =
            with_folder!(self, F => pairs.map(|(&a, &b)| cast(F::finish(cast([a, b])))).collect());
        Column::from_words(self.dtype, bits)
    }
}

fn add<F: Folder>(values: &[F::T], axes: &[(usize, bool)], [first, second]: [&mut [F::T]; 2]) {
    match *axes {
        [] | [(_, false)] => add_each::<F>(values, first, second),
        [(_, true)] => [first[0], second[0]] = add_all::<F>(values, [first[0], second[0]]),
        [(len, is_folded), ref inner @ ..] => {
            let results = if is_folded { first.len() } else { first.len() / len };
            for (i, values) in values.chunks(values.len() / len).enumerate() {
                let at = if is_folded { 0..results } else { i * results..(i + 1) * results };
                add::<F>(values, inner, [&mut first[at.clone()], &mut second[at]]);
            }
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn add_each<F: Folder>(values: &[F::T], first: &mut [F::T], second: &mut [F::T]) {
    for ((first, second), &value) in first.iter_mut().zip(second).zip(values) {
        [*first, *second] = F::push([*first, *second], value);
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn merge_each<F: Folder>([first, second]: [&mut [F::T]; 2], [more, rest]: [&[F::T]; 2]) {
    for ((first, second), (&more, &rest)) in first.iter_mut().zip(second).zip(more.iter().zip(rest))
    {
        [*first, *second] = F::merge([*first, *second], [more, rest]);
    }
}

fn add_all<F: Folder>(values: &[F::T], state: [F::T; 2]) -> [F::T; 2] {
    if values.len() < LANES {
        return values.iter().fold(state, |state, &value| F::push(state, value));
    }
    let (mut first, mut second) = ([F::START[0]; LANES], [F::START[1]; LANES]);
    values.chunks(LANES).for_each(|row| add_each::<F>(row, &mut first, &mut second));
    for half in (0..LANES.ilog2()).rev().map(|level| 1 << level) {
        let ((first, more), (second, rest)) = (first.split_at_mut(half), second.split_at_mut(half));
        merge_each::<F>([first, second], [more, rest]);
    }
    F::merge(state, [first[0], second[0]])
}
