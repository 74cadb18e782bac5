//! From NumPy's calls to the kernels' own: casts made explicit, constants converted, special cases
//! rewritten, and each distinct value listed once.

use std::cmp::Ordering;

use indexmap::IndexSet;

use super::function::{Function, Rule};
use super::kernel;
use super::term::{Leaf, Node, Term, fits};
use crate::DType::{self, Bool, F16, F32, F64, I64, U64};
use crate::{Result, Scalar};

/// The place of a value in the list.
pub(super) type Id = usize;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Op {
    /// The place of a leaf among the inputs.
    Input(usize),
    /// The bytes of a value, from the lowest on.
    Constant(u64),
    Cast,
    /// Its arguments are all of one type, but for the condition of `where`.
    Call(Function),
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Value {
    pub op: Op,
    pub dtype: DType,
    pub args: Vec<Id>,
}

pub(super) struct Lowered<L> {
    pub inputs: IndexSet<L>,
    /// Arguments come before their uses.
    pub values: IndexSet<Value>,
    pub root: Id,
}

impl<L: Leaf> PartialEq for Lowered<L> {
    fn eq(&self, other: &Self) -> bool {
        self.root == other.root
            && self.inputs.iter().eq(&other.inputs)
            && self.values.iter().eq(&other.values)
    }
}

impl<L: Leaf> Lowered<L> {
    pub fn new(term: &Term<L>) -> Result<Self> {
        let mut this = Self { inputs: IndexSet::new(), values: IndexSet::new(), root: 0 };
        let term = &term.cast(term.dtype())?;
        this.root = term.fold(|term, ids: &[Id]| {
            Ok(match term.node() {
                Node::Leaf(leaf) => {
                    let input = this.inputs.insert_full(leaf.clone()).0;
                    this.add(Op::Input(input), term.dtype(), [])
                }
                Node::Constant(value) => this.constant(value, term.dtype()),
                Node::Cast => this.argument(&term.args()[0], ids[0], term.dtype()),
                Node::Call(function) => this.call(*function, term.args(), ids)?,
            })
        })?;
        Ok(this)
    }

    fn add(&mut self, op: Op, dtype: DType, args: impl Into<Vec<Id>>) -> Id {
        self.values.insert_full(Value { op, dtype, args: args.into() }).0
    }

    fn constant(&mut self, value: &Scalar, dtype: DType) -> Id {
        let (bits, from) = match *value {
            Scalar::Float(float) => (float.to_bits(), F64),
            Scalar::Int(integer) if !dtype.is_integer() => ((integer as f64).to_bits(), F64),
            Scalar::Int(integer) => (integer as u64, I64),
            _ => (u64::from(*value == Scalar::Bool(true)), Bool),
        };
        self.add(Op::Constant(kernel::cast_one(bits, from, dtype)), dtype, [])
    }

    fn cast(&mut self, id: Id, dtype: DType) -> Id {
        match self.values[id] {
            Value { dtype: from, .. } if from == dtype => id,
            Value { op: Op::Constant(bits), dtype: from, .. } => {
                self.add(Op::Constant(kernel::cast_one(bits, from, dtype)), dtype, [])
            }
            _ => self.add(Op::Cast, dtype, [id]),
        }
    }

    /// A bare number goes straight to `dtype`, since its own may be too small for it.
    fn argument(&mut self, term: &Term<L>, id: Id, dtype: DType) -> Id {
        match term.as_constant() {
            Some(value) => self.constant(value, dtype),
            None => self.cast(id, dtype),
        }
    }

    fn call(&mut self, function: Function, args: &[Term<L>], ids: &[Id]) -> Result<Id> {
        let [working, dtype] = Term::types(function, args)?;
        if function.rule() == Rule::Compare {
            for (function, [a, b]) in [(function, [0, 1]), (function.mirrored(), [1, 0])] {
                let pair = [(&args[a], ids[a]), (&args[b], ids[b])];
                if let Some(id) = self.compare_integers(function, pair, working) {
                    return Ok(id);
                }
            }
        }
        // As in NumPy, halves are worked on as floats.
        let wide = if working == F16 { F32 } else { working };
        let convert = |(i, (arg, &id))| match (function, i) {
            (Function::Where, 0) => self.argument(arg, id, Bool),
            _ => {
                let id = self.argument(arg, id, working);
                self.cast(id, wide)
            }
        };
        let ids: Vec<_> = args.iter().zip(ids).enumerate().map(convert).collect();
        let id = self.simplest(function, &ids, if dtype == F16 { F32 } else { dtype });
        Ok(self.cast(id, dtype))
    }

    /// Integers that have no common type compare exactly all the same.
    fn compare_integers(
        &mut self,
        function: Function,
        [(a, a_id), (b, b_id)]: [(&Term<L>, Id); 2],
        working: DType,
    ) -> Option<Id> {
        let answer = |this: &mut Self, order| this.constant(&function.holds(order).into(), Bool);
        match b.as_constant() {
            Some(value @ Scalar::Int(integer)) if !fits(value, working) => {
                let own = if let Some(Scalar::Int(own)) = a.as_constant() { *own } else { 0 };
                Some(answer(self, own.cmp(integer)))
            }
            _ if working == F64 && a.dtype().is_signed() && b.dtype() == U64 => {
                let (zero, unsigned) = (self.constant(&0.into(), a.dtype()), self.cast(a_id, U64));
                let is_negative = self.add(Op::Call(Function::Less), Bool, [a_id, zero]);
                let otherwise = self.simplest(function, &[unsigned, b_id], Bool);
                let args = [is_negative, answer(self, Ordering::Less), otherwise];
                Some(self.add(Op::Call(Function::Where), Bool, args))
            }
            _ => None,
        }
    }

    /// The call, or one that gives the same with fewer or faster kernels.
    fn simplest(&mut self, function: Function, args: &[Id], dtype: DType) -> Id {
        use Function::*;
        let (first, is_bool) = (args[0], dtype == Bool);
        let (function, args) = match function {
            Positive => return first,
            Absolute if is_bool => return first,
            Floor | Ceil | Trunc if !dtype.is_float() => return first,
            Fabs => (Absolute, args.into()),
            Square => (Multiply, vec![first, first]),
            Greater | GreaterEqual => (function.mirrored(), vec![args[1], first]),
            Add | Maximum | Fmax | LogicalOr if is_bool => (BitwiseOr, args.into()),
            Multiply | Minimum | Fmin | LogicalAnd if is_bool => (BitwiseAnd, args.into()),
            LogicalXor => (BitwiseXor, args.into()),
            Invert | LogicalNot if is_bool => {
                (BitwiseXor, vec![first, self.constant(&true.into(), Bool)])
            }
            Power => match self.as_float(args[1]) {
                Some(1.0) => return first,
                Some(2.0) => (Multiply, vec![first, first]),
                Some(3.0) => (Multiply, vec![self.simplest(Square, &[first], dtype), first]),
                Some(0.5) => (Sqrt, vec![first]),
                Some(-1.0) if dtype.is_float() => (Reciprocal, vec![first]),
                _ => (Power, args.into()),
            },
            _ => (function, args.into()),
        };
        self.add(Op::Call(function), dtype, args)
    }

    pub fn as_float(&self, id: Id) -> Option<f64> {
        let Value { op: Op::Constant(bits), dtype, .. } = self.values[id] else { return None };
        Some(f64::from_bits(kernel::cast_one(bits, dtype, F64)))
    }
}
