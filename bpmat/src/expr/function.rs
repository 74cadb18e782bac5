//! The elementwise functions, and the types that NumPy 2 gives them.

use std::fmt;
use std::str::FromStr;

use crate::{DType, Error, Result};

/// How a function treats the types of its arguments.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rule {
    /// Works in their common type.
    Any,
    /// The same, but not on bools.
    Numbers,
    /// The same, with bools as `int8`.
    Counts,
    /// The same, but not on floats.
    Bits,
    /// As `Bits`, with bools as `int8`.
    Shift,
    /// Works in the least float that holds each.
    Float,
    /// Works in their common type if that is a float, and else in `float64`.
    Ratio,
    /// As `Float`, and gives bools.
    Test,
    /// As `Any`, and gives bools.
    Compare,
    /// Works on bools.
    Logic,
    /// Chooses, by a bool, between values of their common type.
    Choice,
}

macro_rules! functions {
    ($($rule:ident $arity:literal: $($variant:ident $name:literal),*;)*) => {
        /// A function of single values. It prints and parses as NumPy names it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Function {
            $($(#[doc = concat!("NumPy's `", $name, "`.")] $variant,)*)*
        }

        impl Function {
            /// Every function.
            pub const ALL: &[Self] = &[$($(Self::$variant,)*)*];

            fn describe(self) -> (&'static str, usize, Rule) {
                match self {
                    $($(Self::$variant => ($name, $arity, Rule::$rule),)*)*
                }
            }
        }
    };
}

functions! {
    Any 1: Absolute "absolute", Floor "floor", Ceil "ceil", Trunc "trunc";
    Any 2: Add "add", Multiply "multiply", Maximum "maximum", Minimum "minimum",
        Fmax "fmax", Fmin "fmin";
    Numbers 1: Negative "negative", Positive "positive", Sign "sign";
    Numbers 2: Subtract "subtract";
    Counts 1: Square "square", Reciprocal "reciprocal";
    Counts 2: FloorDivide "floor_divide", Remainder "remainder", Fmod "fmod", Power "power";
    Bits 1: Invert "invert";
    Bits 2: BitwiseAnd "bitwise_and", BitwiseOr "bitwise_or", BitwiseXor "bitwise_xor";
    Shift 2: LeftShift "left_shift", RightShift "right_shift";
    Float 1: Fabs "fabs", Rint "rint", Sqrt "sqrt", Cbrt "cbrt",
        Exp "exp", Exp2 "exp2", Expm1 "expm1", Log "log", Log2 "log2", Log10 "log10", Log1p "log1p",
        Sin "sin", Cos "cos", Tan "tan", Arcsin "arcsin", Arccos "arccos", Arctan "arctan",
        Sinh "sinh", Cosh "cosh", Tanh "tanh", Arcsinh "arcsinh", Arccosh "arccosh",
        Arctanh "arctanh", Radians "radians", Degrees "degrees";
    Float 2: Arctan2 "arctan2", Hypot "hypot", Copysign "copysign", Logaddexp "logaddexp";
    Ratio 2: Divide "divide";
    Test 1: IsNan "isnan", IsInf "isinf", IsFinite "isfinite", Signbit "signbit";
    Compare 2: Equal "equal", NotEqual "not_equal", Less "less", LessEqual "less_equal",
        Greater "greater", GreaterEqual "greater_equal";
    Logic 1: LogicalNot "logical_not";
    Logic 2: LogicalAnd "logical_and", LogicalOr "logical_or", LogicalXor "logical_xor";
    Choice 3: Where "where";
}

/// The type of an argument.
#[derive(Clone, Copy)]
pub(super) struct Argument {
    pub dtype: DType,
    /// A bare number, which takes the type of the others if that is of its kind.
    pub is_weak: bool,
}

impl Function {
    /// Its name in NumPy.
    pub fn name(self) -> &'static str {
        self.describe().0
    }

    /// The number of its arguments.
    pub fn arity(self) -> usize {
        self.describe().1
    }

    pub(super) fn rule(self) -> Rule {
        self.describe().2
    }

    /// The type that it works in, and that of its result.
    pub(super) fn types(self, args: &[Argument]) -> Result<[DType; 2]> {
        use DType::{Bool, F16, F64, I8};
        let (rule, arity) = (self.rule(), self.arity());
        if args.len() != arity {
            return Err(Error::Invalid(format!("{self} takes {arity}, not {} values", args.len())));
        }
        let shared = common(&args[usize::from(rule == Rule::Choice)..]);
        let working = match (rule, shared) {
            (Rule::Numbers, Bool) | (Rule::Bits | Rule::Shift, F16 | DType::F32 | F64) => {
                return Err(Error::Type(format!("{self} does not take {shared}")));
            }
            (Rule::Counts | Rule::Shift, Bool) => I8,
            (Rule::Float | Rule::Test, _) => {
                let own = args.iter().map(|arg| if arg.is_weak { shared } else { arg.dtype });
                own.map(|dtype| dtype.promote(F16)).fold(F16, DType::promote)
            }
            (Rule::Ratio, _) if !shared.is_float() => F64,
            (Rule::Logic, _) => Bool,
            _ => shared,
        };
        Ok([working, if matches!(rule, Rule::Test | Rule::Compare) { Bool } else { working }])
    }

    /// The comparison that holds with its arguments swapped.
    pub(super) fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::LessEqual => Self::GreaterEqual,
            Self::Greater => Self::Less,
            Self::GreaterEqual => Self::LessEqual,
            other => other,
        }
    }

    /// Whether a comparison holds of two values that are in this order.
    pub(super) fn holds(self, order: std::cmp::Ordering) -> bool {
        match self {
            Self::Less => order.is_lt(),
            Self::LessEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterEqual => order.is_ge(),
            Self::NotEqual => order.is_ne(),
            _ => order.is_eq(),
        }
    }
}

fn common(args: &[Argument]) -> DType {
    let promoted = |is_weak| {
        let dtypes = args.iter().filter(|arg| arg.is_weak == is_weak).map(|arg| arg.dtype);
        dtypes.fold(DType::Bool, DType::promote)
    };
    let rank = |dtype: DType| u8::from(dtype != DType::Bool) + u8::from(dtype.is_float());
    let (strong, weak) = (promoted(false), promoted(true));
    if rank(weak) > rank(strong) { weak } else { strong }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Function {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let usual = match name {
            "abs" => "absolute",
            "deg2rad" => "radians",
            "rad2deg" => "degrees",
            "mod" => "remainder",
            "pow" => "power",
            name => name,
        };
        let found = Self::ALL.iter().find(|function| function.name() == usual);
        found.copied().ok_or_else(|| Error::Invalid(format!("there is no function {name:?}")))
    }
}
