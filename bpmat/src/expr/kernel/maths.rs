//! Transcendental functions without branches, so that their loops vectorise. Each brings its
//! argument near zero and sums a series there. Multiplications are fused on every processor, so
//! results are the same on all. `docs/expressions.md` has the bounds of their errors.

use std::f64::consts::{FRAC_1_PI, FRAC_1_SQRT_2, FRAC_PI_2, LN_2, LOG2_E};

pub(super) trait Vectorised: 'static {
    /// The system's version, for arguments that are not usual.
    const RARE: fn(f64) -> f64;

    fn is_usual(x: f64) -> bool;

    /// With `is_short`, it is only good enough for an `f32`.
    fn usual(x: f64, is_short: bool) -> f64;
}

macro_rules! vectorised {
    ($(
        $name:ident($x:ident, $is_short:ident) if $is_usual:expr => $usual:expr, else $rare:path;
    )*) => {$(
        pub(super) struct $name;

        impl Vectorised for $name {
            const RARE: fn(f64) -> f64 = $rare;

            #[inline(always)]
            fn is_usual($x: f64) -> bool {
                $is_usual
            }

            #[inline(always)]
            fn usual($x: f64, $is_short: bool) -> f64 {
                $usual
            }
        }
    )*};
}

vectorised! {
    Sin(x, short) if x.abs() < MAX_ANGLE => sin(x, short), else f64::sin;
    Cos(x, short) if x.abs() < MAX_ANGLE => cos(x, short), else f64::cos;
    Tan(x, short) if x.abs() < MAX_ANGLE => sin(x, short) / cos(x, short), else f64::tan;
    Exp(x, short) if x.abs() < MAX_EXPONENT => exp(x, short), else f64::exp;
    Expm1(x, short) if x.abs() < MAX_EXPONENT => expm1(x, short), else f64::exp_m1;
    Sinh(x, short) if x.abs() < MAX_EXPONENT => sinh(x, short), else f64::sinh;
    Cosh(x, short) if x.abs() < MAX_EXPONENT => cosh(x, short), else f64::cosh;
    Tanh(x, short) if !x.is_nan() => tanh(x, short), else f64::tanh;
    Log(x, short) if has_log(x) => log(x, 0.0, short), else f64::ln;
    Log2(x, short) if has_log(x) => log2(x, short), else f64::log2;
    Log1p(x, short) if has_log(x + 1.0) => log1p(x, short), else f64::ln_1p;
}

const MAX_ANGLE: f64 = 1e9;
/// Up to here, a power of e and its inverse are normal numbers.
const MAX_EXPONENT: f64 = 700.0;
/// Adding this rounds to a whole number, and leaves it in the low bits.
const ROUNDER: f64 = (3u64 << 51) as f64;
/// Each part is what those before it leave of the true value.
const HALF_PI_PARTS: [f64; 3] = [FRAC_PI_2, 6.123233995736766e-17, -1.4973849048591698e-33];
const LN_2_PARTS: [f64; 2] = [LN_2, 2.3190468138462996e-17];

/// `1 / n!` for `n` from `first` on, by `step`.
const fn inverse_factorials<const N: usize>(first: u128, step: u128) -> [f64; N] {
    let (mut terms, mut i, mut n, mut factorial) = ([0.0; N], 0, 1, 1u128);
    while i < N {
        if n == first + step * i as u128 {
            terms[i] = 1.0 / factorial as f64;
            i += 1;
        }
        n += 1;
        factorial *= n;
    }
    terms
}

/// The sum of `terms` times the powers of `x`. Half of them and one are enough for an `f32`.
#[inline(always)]
fn series<const N: usize>(terms: [f64; N], x: f64, is_short: bool) -> f64 {
    // Even and odd powers are summed apart, which halves the chain of waiting operations.
    let (mut sums, square) = ([0.0; 2], x * x);
    let len = if is_short { N / 2 + 1 } else { N };
    let mut i = len;
    while i > 0 {
        i -= 1;
        sums[i % 2] =
            if i + 2 >= len { terms[i] } else { f64::mul_add(sums[i % 2], square, terms[i]) };
    }
    sums[1].mul_add(x, sums[0])
}

/// The sine of `x` less some quarter turns, which must leave no more than one. It is negated if the
/// lowest bit of `flip` is set.
#[inline(always)]
fn turned_sine(x: f64, quarters: f64, flip: f64, is_short: bool) -> f64 {
    let [high, middle, low] = HALF_PI_PARTS;
    let r = quarters.mul_add(-low, quarters.mul_add(-middle, quarters.mul_add(-high, x)));
    let minus_square = -r * r;
    let tail = series(const { inverse_factorials::<10>(3, 2) }, minus_square, is_short);
    let sine = (r * minus_square).mul_add(tail, r);
    f64::from_bits(sine.to_bits() ^ flip.to_bits() << 63)
}

#[inline(always)]
fn sin(x: f64, is_short: bool) -> f64 {
    let halves = x.mul_add(FRAC_1_PI, ROUNDER);
    let sine = turned_sine(x, (halves - ROUNDER) * 2.0, halves, is_short);
    if x == 0.0 { x } else { sine }
}

#[inline(always)]
fn cos(x: f64, is_short: bool) -> f64 {
    let halves = x.mul_add(FRAC_1_PI, 0.5) + ROUNDER;
    turned_sine(x, (halves - ROUNDER).mul_add(2.0, -1.0), halves, is_short)
}

/// A power of two and a small number, such that `exp(x)` is `scale * (1 + small)`.
#[inline(always)]
fn exp_parts(x: f64, is_short: bool) -> (f64, f64) {
    let rounded = x.mul_add(LOG2_E, ROUNDER);
    let (k, [high, low]) = (rounded - ROUNDER, LN_2_PARTS);
    let r = k.mul_add(-low, k.mul_add(-high, x));
    let small = (r * r).mul_add(series(const { inverse_factorials::<12>(2, 1) }, r, is_short), r);
    (f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52), small)
}

#[inline(always)]
fn exp(x: f64, is_short: bool) -> f64 {
    let (scale, small) = exp_parts(x, is_short);
    scale.mul_add(small, scale)
}

#[inline(always)]
fn expm1(x: f64, is_short: bool) -> f64 {
    let (scale, small) = exp_parts(x, is_short);
    scale.mul_add(small, scale - 1.0).copysign(x)
}

#[inline(always)]
fn sinh(x: f64, is_short: bool) -> f64 {
    let t = expm1(x.abs(), is_short);
    (0.5 * (t + t / (t + 1.0))).copysign(x)
}

#[inline(always)]
fn cosh(x: f64, is_short: bool) -> f64 {
    let e = exp(x.abs(), is_short);
    e.mul_add(0.5, 0.5 / e)
}

#[inline(always)]
fn tanh(x: f64, is_short: bool) -> f64 {
    let t = expm1((2.0 * x.abs()).min(64.0), is_short);
    (t / (t + 2.0)).copysign(x)
}

#[inline(always)]
fn has_log(x: f64) -> bool {
    (f64::MIN_POSITIVE..=f64::MAX).contains(&x)
}

/// A whole number and a small one, such that `log(x)` is `k * log(2) + small`.
#[inline(always)]
fn log_parts(x: f64, is_short: bool) -> (f64, f64) {
    const TERMS: [f64; 10] = {
        let (mut terms, mut i) = ([0.0; 10], 0);
        while i < terms.len() {
            terms[i] = 2.0 / (2 * i + 3) as f64;
            i += 1;
        }
        terms
    };
    // The exponent that leaves a mantissa between the square roots of 1/2 and 2.
    let biased = x.to_bits().wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits()) >> 52;
    let f = f64::from_bits(x.to_bits().wrapping_sub(biased.wrapping_sub(1023) << 52)) - 1.0;
    // log(1 + f) is 2 artanh(s), whose first term, 2s, is also f - sf.
    let s = f / (2.0 + f);
    let small = s.mul_add((s * s).mul_add(series(TERMS, s * s, is_short), -f), f);
    (f64::from_bits(ROUNDER.to_bits() | biased) - (ROUNDER + 1023.0), small)
}

/// `log(x) + tiny`.
#[inline(always)]
fn log(x: f64, tiny: f64, is_short: bool) -> f64 {
    let ((k, small), [high, low]) = (log_parts(x, is_short), LN_2_PARTS);
    k.mul_add(high, small + k.mul_add(low, tiny))
}

#[inline(always)]
fn log2(x: f64, is_short: bool) -> f64 {
    let (k, small) = log_parts(x, is_short);
    small.mul_add(LOG2_E, k)
}

#[inline(always)]
fn log1p(x: f64, is_short: bool) -> f64 {
    let sum = x + 1.0;
    let lost = x - (sum - 1.0);
    log(sum, lost / sum, is_short).copysign(x)
}
