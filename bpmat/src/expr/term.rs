//! Expressions as graphs, whose types and shapes are checked as they are built. A loop can make one
//! of any depth, so nothing here recurses.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;
use std::sync::Arc;

use super::function::{Argument, Function, Rule};
use super::lower::Lowered;
use super::parse::sign_of;
use crate::column::kind::Key;
use crate::{DType, Error, Result, Scalar};

/// No array has as many cells, so sizes in bytes can't overflow.
const MAX_CELLS: usize = 1 << 56;
/// Longer parts of an expression are cut short when it is shown.
const MAX_SHOWN: usize = 1000;

/// Where some values come from. Equal leaves are read once.
pub(crate) trait Leaf: Clone + Eq + Hash {}

impl<L: Clone + Eq + Hash> Leaf for L {}

/// Cloning is cheap.
#[derive(Clone)]
pub(crate) struct Term<L>(Arc<Inner<L>>);

struct Inner<L> {
    node: Node<L>,
    args: Vec<Term<L>>,
    dtype: DType,
    shape: Arc<[usize]>,
    depth: usize,
}

pub(crate) enum Node<L> {
    Leaf(L),
    /// A bare number, as in Python: it takes the type of what it meets.
    Constant(Scalar),
    /// Its argument in its own type, as NumPy's `astype` makes it.
    Cast,
    Call(Function),
}

impl<L: Leaf> Term<L> {
    fn new(node: Node<L>, args: Vec<Self>, dtype: DType, shape: Arc<[usize]>) -> Result<Self> {
        let cells = shape.iter().fold(1usize, |cells, &len| cells.saturating_mul(len.max(1)));
        if cells >= MAX_CELLS {
            return Err(Error::Invalid(format!("the shape {} is too large", show_shape(&shape))));
        }
        let depth = args.iter().map(|arg| arg.0.depth + 1).max().unwrap_or(0);
        Ok(Self(Arc::new(Inner { node, args, dtype, shape, depth })))
    }

    pub fn leaf(leaf: L, dtype: DType, shape: &[usize]) -> Result<Self> {
        Self::new(Node::Leaf(leaf), Vec::new(), dtype, shape.into())
    }

    pub fn constant(value: impl Into<Scalar>) -> Result<Self> {
        let value = value.into();
        let dtype = match value {
            Scalar::Bool(_) => DType::Bool,
            Scalar::Int(_) => DType::I64,
            Scalar::Float(_) => DType::F64,
            _ => return Err(Error::Invalid(format!("{value} is not a number"))),
        };
        Self::new(Node::Constant(value), Vec::new(), dtype, Arc::default())
    }

    pub fn cast(&self, dtype: DType) -> Result<Self> {
        match self.as_constant() {
            None if dtype == self.dtype() => Ok(self.clone()),
            Some(value) if !fits(value, dtype) => Err(overflow(value, dtype)),
            _ => Self::new(Node::Cast, vec![self.clone()], dtype, self.0.shape.clone()),
        }
    }

    pub fn call(function: Function, args: impl Into<Vec<Self>>) -> Result<Self> {
        let args = args.into();
        let [working, dtype] = Self::types(function, &args)?;
        // A comparison with a number of any size has an answer.
        if function.rule() != Rule::Compare {
            let values = &args[usize::from(function == Function::Where)..];
            if let Some(odd) =
                values.iter().filter_map(Self::as_constant).find(|v| !fits(v, working))
            {
                return Err(overflow(odd, working));
            }
        }
        let shape =
            args.iter().try_fold(Arc::default(), |all, arg| broadcast(all, &arg.0.shape))?;
        Self::new(Node::Call(function), args, dtype, shape)
    }

    /// The type that a call works in, and that of its result.
    pub(super) fn types(function: Function, args: &[Self]) -> Result<[DType; 2]> {
        let argument = |arg: &Self| Argument {
            dtype: arg.dtype(),
            is_weak: arg.as_constant().is_some() && arg.dtype() != DType::Bool,
        };
        function.types(&args.iter().map(argument).collect::<Vec<_>>())
    }

    pub fn node(&self) -> &Node<L> {
        &self.0.node
    }

    pub fn args(&self) -> &[Self] {
        &self.0.args
    }

    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    pub fn as_constant(&self) -> Option<&Scalar> {
        if let Node::Constant(value) = self.node() { Some(value) } else { None }
    }

    /// Whether the two are worked out in the same way from the same leaves.
    pub fn is_like(&self, other: &Self) -> bool {
        let lowered = || Some((Lowered::new(self).ok()?, Lowered::new(other).ok()?));
        Arc::ptr_eq(&self.0, &other.0) || lowered().is_some_and(|(own, other)| own == other)
    }

    /// Has `visit` make something of each node, once, from what it made of the node's arguments.
    /// Deep arguments go first, which keeps few results waiting.
    pub fn fold<R: Clone>(&self, mut visit: impl FnMut(&Self, &[R]) -> Result<R>) -> Result<R> {
        let (mut made, mut stack) = (HashMap::<_, R>::new(), vec![self]);
        let key = |term: &Self| Arc::as_ptr(&term.0);
        while let Some(&term) = stack.last() {
            let waiting = term.args().iter().filter(|arg| !made.contains_key(&key(arg)));
            if let Some(arg) = waiting.min_by_key(|arg| Reverse(arg.0.depth)) {
                stack.push(arg);
                continue;
            }
            let args: Vec<_> = term.args().iter().map(|arg| made[&key(arg)].clone()).collect();
            made.insert(key(term), visit(term, &args)?);
            stack.pop();
        }
        Ok(made[&key(self)].clone())
    }

    /// As text, with `name` for each leaf.
    pub fn show(&self, mut name: impl FnMut(&L) -> String) -> String {
        let shown = self.fold(|term, args: &[String]| {
            let text = match (term.node(), args) {
                (Node::Leaf(leaf), _) => name(leaf),
                (Node::Constant(Scalar::Bool(flag)), _) => ["False", "True"][*flag as usize].into(),
                (Node::Constant(value), _) => value.to_string(),
                (Node::Cast, _) => format!("{}({})", term.dtype(), args[0]),
                (Node::Call(function), _) => match (sign_of(*function), args) {
                    (Some(sign), [only]) => format!("({sign}{only})"),
                    (Some(sign), [left, right]) => format!("({left} {sign} {right})"),
                    _ => format!("{function}({})", args.join(", ")),
                },
            };
            let end = text.floor_char_boundary(MAX_SHOWN / 2);
            Ok(match text.len() > MAX_SHOWN {
                true => format!(
                    "{} … {}",
                    &text[..end],
                    &text[text.ceil_char_boundary(text.len() - 40)..]
                ),
                false => text,
            })
        });
        shown.unwrap_or_default()
    }
}

impl<L> Drop for Inner<L> {
    fn drop(&mut self) {
        while let Some(arg) = self.args.pop() {
            self.args.extend(Arc::into_inner(arg.0).iter_mut().flat_map(|arg| arg.args.drain(..)));
        }
    }
}

/// Whether a bare number can be taken as a `dtype`. Floats round, and are cut to integers.
pub(super) fn fits(value: &Scalar, dtype: DType) -> bool {
    let whole = if let Scalar::Float(float) = value { &float.trunc().into() } else { value };
    !dtype.is_integer() || Key::new(whole, &dtype.into()).is_some()
}

fn overflow(value: &Scalar, dtype: DType) -> Error {
    Error::Overflow(format!("{value} is out of bounds for {dtype}"))
}

fn broadcast(a: Arc<[usize]>, b: &Arc<[usize]>) -> Result<Arc<[usize]>> {
    if a.is_empty() || a == *b {
        return Ok(b.clone());
    }
    let (long, short) = if a.len() >= b.len() { (&a, b) } else { (b, &a) };
    let mut shape = long.to_vec();
    for (len, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        match (*len, other) {
            (1, _) => *len = other,
            (len, other) if other == 1 || other == len => {}
            _ => {
                let (a, b) = (show_shape(&a), show_shape(b));
                return Err(Error::Invalid(format!("the shapes {a} and {b} don't broadcast")));
            }
        }
    }
    Ok(shape.into())
}

/// As Python shows a tuple.
pub(crate) fn show_shape(shape: &[usize]) -> impl fmt::Display + use<> {
    let lens: Vec<_> = shape.iter().map(usize::to_string).collect();
    format!("({}{})", lens.join(", "), if lens.len() == 1 { "," } else { "" })
}
