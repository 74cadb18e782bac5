//! What the least and greatest of each input say of a result, so that a tile can go unread.

use super::function::Function;
use super::lower::{Op, Value};
use super::program::Program;
use super::term::Leaf;
use crate::column::kind::Interval;
use crate::{DType, Kind, Scalar};

/// Up to here, an `f64` holds every integer.
const EXACT: f64 = (1u64 << 53) as f64;

/// Around some numbers. Bools count as 0 and 1. If all are NaN, `low` is above `high`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bounds {
    low: f64,
    high: f64,
    has_nan: bool,
}

impl Bounds {
    pub const UNKNOWN: Self = Self { low: f64::NEG_INFINITY, high: f64::INFINITY, has_nan: true };
    pub const NONE: Self = Self { low: f64::INFINITY, high: f64::NEG_INFINITY, has_nan: false };

    /// From a column's statistics.
    pub fn new(range: Option<&Interval>, has_nan: bool, kind: &Kind) -> Self {
        let Some(dtype) = kind.dtype() else { return Self::UNKNOWN };
        let Some((low, high)) = range else { return Self { has_nan, ..Self::NONE } };
        let [low, high] = [low, high].map(|key| match key.to_scalar(kind) {
            Scalar::Int(integer) => integer as f64,
            Scalar::Float(float) => float,
            _ => f64::NAN,
        });
        Self { low, high, has_nan }.within(dtype)
    }

    pub fn union(self, other: Self) -> Self {
        let has_nan = self.has_nan || other.has_nan;
        Self { low: self.low.min(other.low), high: self.high.max(other.high), has_nan }
    }

    fn flag(may_fail: bool, may_hold: bool) -> Self {
        Self { low: f64::from(!may_fail), high: f64::from(may_hold), has_nan: false }
    }

    /// For results that were worked out as `f64`, where the real ones round or wrap.
    fn within(self, dtype: DType) -> Self {
        let Self { low, high, has_nan } = self;
        let bits = 8 * dtype.size() as i32 - i32::from(dtype.is_signed());
        let end = 2f64.powi(bits);
        let least = if low.abs() < EXACT { low } else { low.next_down() };
        let most = if high.abs() < EXACT { high } else { high.next_up() };
        match dtype {
            DType::F64 => self,
            DType::F32 => Self { low: (low as f32).into(), high: (high as f32).into(), has_nan },
            DType::F16 => Self::UNKNOWN,
            DType::Bool => Self::flag(low <= 0.0, high > 0.0),
            _ if !has_nan && most < end && least >= if dtype.is_signed() { -end } else { 0.0 } => {
                Self { low: least, high: most, has_nan }
            }
            _ => Self { has_nan: false, ..Self::UNKNOWN },
        }
    }

    /// For a function that is monotone in each argument, and NaN only of what is not finite.
    fn corners(self, other: Self, f: fn(f64, f64) -> f64) -> Self {
        let (a, b) = ([self.low, self.high], [other.low, other.high]);
        if !a.iter().chain(&b).all(|end| end.is_finite()) {
            return Self::UNKNOWN;
        }
        let has_nan = self.has_nan || other.has_nan;
        let all = a.into_iter().flat_map(|a| b.map(|b| f(a, b)));
        all.map(|at| Self { low: at, high: at, has_nan }).fold(Self::NONE, Self::union)
    }

    fn call(function: Function, args: &[Self], dtype: DType) -> Self {
        use Function::*;
        let (a, b) = (args[0], args[args.len() - 1]);
        let has_nan = a.has_nan || b.has_nan;
        let may_be_equal = a.low <= b.high && b.low <= a.high;
        let may_differ = has_nan || a.low < b.high || b.low < a.high;
        match function {
            Less => Self::flag(has_nan || a.high >= b.low, a.low < b.high),
            LessEqual => Self::flag(has_nan || a.high > b.low, a.low <= b.high),
            Equal => Self::flag(may_differ, may_be_equal),
            NotEqual => Self::flag(may_be_equal, may_differ),
            IsNan => Self::flag(a.low <= a.high, has_nan),
            BitwiseAnd if dtype == DType::Bool => a.corners(b, f64::min),
            BitwiseOr if dtype == DType::Bool => a.corners(b, f64::max),
            BitwiseXor if dtype == DType::Bool => Self::flag(may_be_equal, may_differ),
            Add => a.corners(b, |a, b| a + b),
            Subtract => a.corners(b, |a, b| a - b),
            Multiply => a.corners(b, |a, b| a * b),
            Divide if b.low > 0.0 || b.high < 0.0 => a.corners(b, |a, b| a / b),
            Negative => a.corners(a, |a, _| -a),
            Absolute => Self { low: a.low.max(-a.high).max(0.0), high: a.high.max(-a.low), ..a },
            Where => args[1].union(b),
            _ => Self::UNKNOWN,
        }
    }
}

impl<L: Leaf> Program<L> {
    /// Whether a condition can hold of any values within the bounds of its leaves.
    pub fn may_hold(&self, mut of_leaf: impl FnMut(&L) -> Bounds) -> bool {
        let (lowered, mut all) = (&self.lowered, Vec::<Bounds>::new());
        for (id, Value { op, dtype, args }) in lowered.values.iter().enumerate() {
            let from = args.first().map(|&arg| lowered.values[arg].dtype);
            let args: Vec<_> = args.iter().map(|&arg| all[arg]).collect();
            let bounds = match (*op, lowered.as_float(id)) {
                (_, Some(at)) if !at.is_nan() => Bounds { low: at, high: at, has_nan: false },
                (Op::Input(input), _) => of_leaf(&lowered.inputs[input]),
                (Op::Call(function), _) => Bounds::call(function, &args, *dtype),
                (Op::Cast, _) if from.is_some_and(|from| from.promote(*dtype) == *dtype) => args[0],
                _ => Bounds::UNKNOWN,
            };
            all.push(bounds.within(*dtype));
        }
        all[lowered.root].high > 0.0
    }
}
