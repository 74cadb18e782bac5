//! Choosing cells by a condition on `obs`, written as for pandas' `query`.

use std::cmp::Ordering;

use super::{Dataset, MAX_DEPTH};
use crate::{Column, Error, Job, Result, Scalar, Selection};

#[derive(Clone, Debug, PartialEq)]
enum Token {
    /// A keyword, or the name of a column.
    Word(String),
    /// The name of a column, in backticks.
    Quoted(String),
    Value(Scalar),
    Sign(&'static str),
}

const SIGNS: [&str; 14] =
    ["==", "!=", "<=", ">=", "<", ">", "(", ")", "[", "]", ",", "&", "|", "~"];

impl Dataset {
    /// The cells for which a condition such as `plate == 'plate3' and n_genes >= 200` holds.
    ///
    /// A column is compared with a value by `==`, `!=`, `<`, `<=`, `>` or `>=`, or tested with
    /// `in [...]` or `not in [...]`. A bool column can stand alone. Tests combine with `and`, `or`,
    /// `not` and brackets. Backticks quote an awkward name. A missing value equals nothing.
    pub fn cells_where(&self, condition: &str, job: &Job) -> Result<Selection> {
        let tokens = tokens(condition).map_err(|cause| malformed(condition, &cause))?;
        let mut parser = Parser { dataset: self, job, condition, rest: &tokens, depth: 0 };
        let mask = parser.any()?;
        if parser.rest.is_empty() {
            Ok(Selection::Mask(mask))
        } else {
            Err(parser.expected("and or or"))
        }
    }
}

fn malformed(condition: &str, cause: &str) -> Error {
    Error::Invalid(format!("in the condition {condition:?}: {cause}"))
}

fn tokens(mut text: &str) -> Result<Vec<Token>, String> {
    let mut tokens = Vec::new();
    loop {
        text = text.trim_start();
        let Some(first) = text.chars().next() else { return Ok(tokens) };
        let token;
        if let Some(sign) = SIGNS.into_iter().find(|sign| text.starts_with(sign)) {
            (token, text) = (Token::Sign(sign), &text[sign.len()..]);
        } else if matches!(first, '\'' | '"' | '`') {
            let (inside, rest) =
                text[1..].split_once(first).ok_or(format!("a {first} is not closed"))?;
            token = if first == '`' {
                Token::Quoted(inside.into())
            } else {
                Token::Value(inside.into())
            };
            text = rest;
        } else {
            let end = text
                .find(|c: char| !c.is_alphanumeric() && !"_.+-".contains(c))
                .unwrap_or(text.len());
            let word;
            (word, text) = text.split_at(end);
            token = match (word, word.parse::<i128>(), word.parse::<f64>()) {
                ("", ..) => return Err(format!("{first} has no meaning there; equality is ==")),
                ("True" | "False", ..) => Token::Value((word == "True").into()),
                (_, Ok(integer), _) => Token::Value(integer.into()),
                (_, _, Ok(float)) if float.is_finite() => Token::Value(float.into()),
                _ => Token::Word(word.into()),
            };
        }
        tokens.push(token);
    }
}

/// Evaluates as it parses.
struct Parser<'a> {
    dataset: &'a Dataset,
    job: &'a Job,
    condition: &'a str,
    rest: &'a [Token],
    depth: usize,
}

impl Parser<'_> {
    fn expected(&self, what: &str) -> Error {
        let found = match self.rest.first() {
            Some(Token::Word(text) | Token::Quoted(text)) => text.clone(),
            Some(Token::Value(value)) => value.to_string(),
            Some(Token::Sign(sign)) => (*sign).into(),
            None => "its end".into(),
        };
        malformed(self.condition, &format!("expected {what}, but found {found}"))
    }

    /// Takes the next token if it is one of `options`.
    fn take(&mut self, options: &[&'static str]) -> Option<&'static str> {
        let taken = options.iter().find(|&&option| match self.rest.first() {
            Some(Token::Word(word)) => word == option,
            next => next == Some(&Token::Sign(option)),
        })?;
        self.rest = &self.rest[1..];
        Some(taken)
    }

    fn require(&mut self, options: &[&'static str]) -> Result<&'static str> {
        self.take(options).ok_or_else(|| self.expected(&options.join(" or ")))
    }

    fn any(&mut self) -> Result<Vec<bool>> {
        let mut mask = self.all()?;
        while self.take(&["or", "|"]).is_some() {
            mask.iter_mut().zip(self.all()?).for_each(|(holds, other)| *holds |= other);
        }
        Ok(mask)
    }

    fn all(&mut self) -> Result<Vec<bool>> {
        let mut mask = self.one()?;
        while self.take(&["and", "&"]).is_some() {
            mask.iter_mut().zip(self.one()?).for_each(|(holds, other)| *holds &= other);
        }
        Ok(mask)
    }

    fn one(&mut self) -> Result<Vec<bool>> {
        self.depth += 1;
        let mask = match self.take(&["not", "~", "("]) {
            _ if self.depth > MAX_DEPTH => Err(malformed(self.condition, "it nests too deeply")),
            Some("(") => self.any().and_then(|mask| self.require(&[")"]).map(|_| mask)),
            Some(_) => self.one().map(negate),
            None => self.comparison(),
        };
        self.depth -= 1;
        mask
    }

    fn value(&mut self) -> Result<Scalar> {
        let [Token::Value(value), rest @ ..] = self.rest else {
            return Err(self.expected("a number, True, False or text in quotes"));
        };
        self.rest = rest;
        Ok(value.clone())
    }

    fn comparison(&mut self) -> Result<Vec<bool>> {
        let [Token::Word(name) | Token::Quoted(name), rest @ ..] = self.rest else {
            return Err(self.expected("the name of a column"));
        };
        self.rest = rest;
        let sign = self.take(&["==", "!=", "<=", ">=", "<", ">", "in", "not"]);
        let mut values = Vec::new();
        match sign {
            None => values.push(true.into()),
            Some(word @ ("in" | "not")) => {
                (word == "not").then(|| self.require(&["in"])).transpose()?;
                let end = if self.require(&["[", "("])? == "[" { "]" } else { ")" };
                while self.take(&[end]).is_none() {
                    values.push(self.value()?);
                    self.take(&[","]);
                }
            }
            Some(_) => values.push(self.value()?),
        }
        let holds: fn(Ordering) -> bool = match sign {
            Some("<") => Ordering::is_lt,
            Some("<=") => Ordering::is_le,
            Some(">") => Ordering::is_gt,
            Some(">=") => Ordering::is_ge,
            _ => Ordering::is_eq,
        };
        let mask = self.test(
            name,
            &values,
            holds,
            !matches!(sign, None | Some("==" | "!=" | "in" | "not")),
        )?;
        Ok(if matches!(sign, Some("!=" | "not")) { negate(mask) } else { mask })
    }

    /// Where a column's value stands to any of `values` as `holds` wants.
    fn test(
        &self,
        name: &str,
        values: &[Scalar],
        holds: fn(Ordering) -> bool,
        needs_order: bool,
    ) -> Result<Vec<bool>> {
        let series = self.dataset.series(&["obs", name])?;
        let is_text = series.ty().kind.dtype().is_none();
        if let Some(odd) = values.iter().find(|value| matches!(value, Scalar::Text(_)) != is_text) {
            return Err(malformed(
                self.condition,
                &format!("{name} is {series}, and can't be compared with {odd}"),
            ));
        }
        let test = |column: &Column| -> Vec<bool> {
            let is_met =
                |i| values.iter().any(|value| compare(column, i, value).is_some_and(holds));
            (0..column.len()).map(|i| !column.is_blank(i) && is_met(i)).collect()
        };
        let by_code = match series.categories()? {
            Some(categories) if needs_order && categories.ordered => {
                let all = &categories.values;
                let Some(bound) =
                    (0..all.len()).find(|&i| compare(all, i, &values[0]) == Some(Ordering::Equal))
                else {
                    return Err(malformed(
                        self.condition,
                        &format!("{name} has no category {}", values[0]),
                    ));
                };
                Some((0..all.len()).map(|code| holds(code.cmp(&bound))).collect())
            }
            categories => categories.map(|categories| test(&categories.values)),
        };
        let parts = self.job.map(
            "choosing cells",
            series.rows() as u64,
            series.steps(1).map(Ok),
            |rows| {
                let column = series.read_rows(rows)?;
                let mask = match &by_code {
                    Some(met) => column
                        .typed::<i32>()
                        .iter()
                        .map(|&code| met.get(code as usize) == Some(&true))
                        .collect(),
                    None => test(&column),
                };
                Ok((mask, column.len() as u64))
            },
        )?;
        Ok(parts.concat())
    }
}

fn negate(mask: Vec<bool>) -> Vec<bool> {
    mask.into_iter().map(|holds| !holds).collect()
}

fn compare(column: &Column, i: usize, value: &Scalar) -> Option<Ordering> {
    use crate::DType::{F16, F32};
    let (Scalar::Text(text), None) = (value, column.kind().dtype()) else {
        let number = |scalar: &Scalar| match *scalar {
            Scalar::Int(integer) => Some((integer as f64, integer)),
            Scalar::Float(float) => Some((float, float as i128)),
            Scalar::Bool(flag) => Some((u8::from(flag).into(), flag.into())),
            _ => None,
        };
        let (own, other) = (number(&column.key(i).to_scalar(column.kind()))?, number(value)?);
        // As in NumPy, 0.1 means the nearest that a narrow float can be.
        return match column.kind().dtype() {
            Some(F32) => own.0.partial_cmp(&(other.0 as f32).into()),
            Some(F16) => own.0.partial_cmp(&crate::f16::from_f64(other.0).into()),
            _ => own.partial_cmp(&other),
        };
    };
    Some(column.string(i).cmp(text.as_bytes()))
}
