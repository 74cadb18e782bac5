//! The grammar of an expression. It is Python's, but that `&`, `^` and `|` bind less tightly than
//! comparisons, as in pandas' and TileDB's conditions.

use super::function::Function::{self, *};
use super::token::{Fault, Token, tokens};
use crate::Scalar;

/// How deep brackets, calls and prefixes may nest.
const MAX_DEPTH: usize = 100;

/// Operators between two values, from the loosest level to the tightest.
const LEVELS: [&[(&str, Function)]; 9] = [
    &[("or", LogicalOr)],
    &[("and", LogicalAnd)],
    &[("|", BitwiseOr)],
    &[("^", BitwiseXor)],
    &[("&", BitwiseAnd)],
    &[
        ("==", Equal),
        ("!=", NotEqual),
        ("<", Less),
        ("<=", LessEqual),
        (">", Greater),
        (">=", GreaterEqual),
    ],
    &[("<<", LeftShift), (">>", RightShift)],
    &[("+", Add), ("-", Subtract)],
    &[("*", Multiply), ("/", Divide), ("//", FloorDivide), ("%", Remainder)],
];
const COMPARISONS: usize = 5;
const PREFIXES: [(&str, Function); 3] = [("-", Negative), ("+", Positive), ("~", Invert)];

pub(super) fn sign_of(function: Function) -> Option<&'static str> {
    let all = LEVELS.into_iter().flatten().chain(&PREFIXES).chain(&[("**", Power)]);
    all.copied().find(|(_, known)| *known == function).map(|(sign, _)| sign)
}

/// The place of an earlier item.
type Id = usize;

pub(super) enum Item {
    Name(String),
    Value(Scalar),
    None,
    Call(Function, Vec<Id>),
    /// A call of a type's name.
    Cast(crate::DType, Id),
    /// Whether the first is among the rest.
    In(Id, Vec<Id>),
}

/// Each item with the byte that it is at. The last is the whole.
pub(super) fn parse(text: &str) -> Result<Vec<(usize, Item)>, Fault> {
    let mut parser = Parser { tokens: &tokens(text)?, items: Vec::new(), depth: 0 };
    parser.operators(0)?;
    match parser.tokens {
        [(_, Token::End)] => Ok(parser.items),
        _ => Err(parser.expected("an operator")),
    }
}

struct Parser<'a> {
    /// Never empty, since `End` is never taken.
    tokens: &'a [(usize, Token<'a>)],
    items: Vec<(usize, Item)>,
    depth: usize,
}

impl Parser<'_> {
    fn at(&self) -> usize {
        self.tokens[0].0
    }

    fn expected(&self, what: &str) -> Fault {
        let found = match &self.tokens[0].1 {
            Token::Name(text) | Token::Sign(text) => text.to_string(),
            Token::Value(value) => value.to_string(),
            Token::End => "its end".into(),
        };
        (self.at(), format!("expected {what}, but found {found}"))
    }

    fn take(&mut self, sign: &'static str) -> bool {
        let is_next = self.tokens[0].1 == Token::Sign(sign);
        self.tokens = &self.tokens[usize::from(is_next)..];
        is_next
    }

    fn take_any(&mut self, options: &[(&'static str, Function)]) -> Option<Function> {
        options.iter().find(|(sign, _)| self.take(sign)).map(|(_, function)| *function)
    }

    fn require(&mut self, sign: &'static str) -> Result<(), Fault> {
        if self.take(sign) { Ok(()) } else { Err(self.expected(sign)) }
    }

    fn add(&mut self, at: usize, item: Item) -> Id {
        self.items.push((at, item));
        self.items.len() - 1
    }

    fn call(&mut self, at: usize, function: Function, args: &[Id]) -> Id {
        self.add(at, Item::Call(function, args.into()))
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T, Fault>) -> Result<T, Fault> {
        if self.depth == MAX_DEPTH {
            return Err((self.at(), format!("it nests too deeply: the limit is {MAX_DEPTH}")));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// Values joined by the operators of `level` and tighter ones.
    fn operators(&mut self, level: usize) -> Result<Id, Fault> {
        let Some(signs) = LEVELS.get(level) else { return self.prefixed() };
        if level == COMPARISONS {
            return self.comparisons();
        }
        let mut left = self.operators(level + 1)?;
        while let (at, Some(function)) = (self.at(), self.take_any(signs)) {
            let right = self.operators(level + 1)?;
            left = self.call(at, function, &[left, right]);
        }
        Ok(left)
    }

    fn comparisons(&mut self) -> Result<Id, Fault> {
        if let (at, true) = (self.at(), self.take("not")) {
            let inner = self.nested(Self::comparisons)?;
            return Ok(self.call(at, LogicalNot, &[inner]));
        }
        let (mut left, at) = (self.operators(COMPARISONS + 1)?, self.at());
        if self.take("is") {
            let function = if self.take("not") { NotEqual } else { Equal };
            let none = self.require("None").map(|()| self.add(at, Item::None))?;
            return Ok(self.call(at, function, &[left, none]));
        }
        let is_negated = self.take("not");
        if is_negated || self.tokens[0].1 == Token::Sign("in") {
            self.require("in")?;
            let end = if self.take("(") { ")" } else { self.require("[").map(|()| "]")? };
            let members = self.list(end)?;
            let test = self.add(at, Item::In(left, members));
            return Ok(if is_negated { self.call(at, LogicalNot, &[test]) } else { test });
        }
        let mut chain = None;
        while let (at, Some(function)) = (self.at(), self.take_any(LEVELS[COMPARISONS])) {
            let right = self.operators(COMPARISONS + 1)?;
            let link = self.call(at, function, &[left, right]);
            chain = Some(chain.map_or(link, |all| self.call(at, LogicalAnd, &[all, link])));
            left = right;
        }
        Ok(chain.unwrap_or(left))
    }

    fn prefixed(&mut self) -> Result<Id, Fault> {
        if let (at, Some(function)) = (self.at(), self.take_any(&PREFIXES)) {
            let inner = self.nested(Self::prefixed)?;
            return Ok(self.call(at, function, &[inner]));
        }
        let (base, at) = (self.single()?, self.at());
        if !self.take("**") {
            return Ok(base);
        }
        let exponent = self.nested(Self::prefixed)?;
        Ok(self.call(at, Power, &[base, exponent]))
    }

    fn single(&mut self) -> Result<Id, Fault> {
        use Token::{Name, Sign, Value};
        let (at, tokens) = (self.at(), self.tokens);
        let (item, len) = match tokens {
            [(_, Sign("(")), rest @ ..] => {
                self.tokens = rest;
                let inner = self.nested(|parser| parser.operators(0))?;
                return self.require(")").map(|()| inner);
            }
            // TileDB's way to write an awkward name.
            [
                (_, Name("attr")),
                (_, Sign("(")),
                (_, Value(Scalar::Text(name))),
                (_, Sign(")")),
                ..,
            ] => (Item::Name(name.clone()), 4),
            [(_, Name(name)), (_, Sign("(")), rest @ ..] => {
                self.tokens = rest;
                return self.called(at, name);
            }
            [(_, Name(name)), ..] => (Item::Name((*name).into()), 1),
            [(_, Value(value)), ..] => (Item::Value(value.clone()), 1),
            [(_, Sign("None")), ..] => (Item::None, 1),
            _ => return Err(self.expected("a name or a value")),
        };
        self.tokens = &tokens[len..];
        Ok(self.add(at, item))
    }

    fn called(&mut self, at: usize, name: &str) -> Result<Id, Fault> {
        if let Ok(dtype) = name.parse() {
            let inner = self.nested(|parser| parser.operators(0))?;
            return self.require(")").map(|()| self.add(at, Item::Cast(dtype, inner)));
        }
        let function = name.parse().map_err(|error: crate::Error| (at, error.to_string()))?;
        let args = self.list(")")?;
        Ok(self.call(at, function, &args))
    }

    /// Values with commas between them, up to `end`.
    fn list(&mut self, end: &'static str) -> Result<Vec<Id>, Fault> {
        let mut members = Vec::new();
        while !self.take(end) {
            members.push(self.nested(|parser| parser.operators(0))?);
            if !self.take(",") {
                return self.require(end).map(|()| members);
            }
        }
        Ok(members)
    }
}
