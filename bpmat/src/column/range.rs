//! The least and the greatest of some numbers.

use multiversion::multiversion;

use super::kind::ordinal;
use crate::Value;

/// Floats are compared in this many independent chains, or they would not be vectorised.
const LANES: usize = 64;

/// The ordinals of the two among those that are not NaN, and the number that are.
pub(super) fn of<T: Value>(values: &[T]) -> (u64, u64, u64) {
    if !T::DTYPE.is_float() {
        return of_integers(values);
    }
    let (mut lows, mut highs) = ([f64::INFINITY; LANES], [f64::NEG_INFINITY; LANES]);
    let nans = values.chunks(LANES).map(|row| widen_each(row, &mut lows, &mut highs)).sum();
    let (low, high) = (lows.into_iter().reduce(f64::min), highs.into_iter().reduce(f64::max));
    (low.map_or(0, ordinal), high.map_or(0, ordinal), nans)
}

#[multiversion(targets("x86_64+avx2"))]
fn widen_each<T: Value>(values: &[T], lows: &mut [f64], highs: &mut [f64]) -> u64 {
    let mut nans = 0;
    for ((low, high), value) in lows.iter_mut().zip(highs).zip(values) {
        let value = value.to_wide().0;
        (*low, *high) = (low.min(value), high.max(value));
        nans += u64::from(value.is_nan());
    }
    nans
}

#[multiversion(targets("x86_64+avx2"))]
fn of_integers<T: Value>(values: &[T]) -> (u64, u64, u64) {
    // Signed, since AVX2 compares only those.
    let (mut low, mut high) = (i64::MAX, i64::MIN);
    for &value in values {
        let at = (ordinal(value) ^ 1 << 63) as i64;
        (low, high) = (low.min(at), high.max(at));
    }
    (low as u64 ^ 1 << 63, high as u64 ^ 1 << 63, 0)
}
