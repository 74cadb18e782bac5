//! The words of an expression.

use crate::Scalar;

/// Longer signs come before those that they start with.
const SIGNS: [&str; 24] = [
    "**", "//", "<<", ">>", "==", "!=", "<=", ">=", "<", ">", "+", "-", "*", "/", "%", "&", "|",
    "^", "~", "(", ")", "[", "]", ",",
];
const KEYWORDS: [&str; 6] = ["and", "or", "not", "in", "is", "None"];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token<'a> {
    /// Of a field or a function.
    Name(&'a str),
    Value(Scalar),
    /// Or a keyword.
    Sign(&'static str),
    End,
}

/// What is wrong, and at which byte.
pub(super) type Fault = (usize, String);

/// Each token, with the byte that it starts at.
pub(super) fn tokens(text: &str) -> Result<Vec<(usize, Token<'_>)>, Fault> {
    let (mut tokens, mut rest) = (Vec::new(), text);
    loop {
        rest = rest.trim_start();
        let at = text.len() - rest.len();
        if rest.is_empty() {
            tokens.push((at, Token::End));
            return Ok(tokens);
        }
        let (token, len) = first(rest).map_err(|cause| (at, cause))?;
        tokens.push((at, token));
        rest = &rest[len..];
    }
}

/// The token that `text` starts with, and its length.
fn first(text: &str) -> Result<(Token<'_>, usize), String> {
    if let Some(sign) = SIGNS.into_iter().find(|sign| text.starts_with(sign)) {
        return Ok((Token::Sign(sign), sign.len()));
    }
    if let Some(inside) = text.strip_prefix('`') {
        let (name, _) = inside.split_once('`').ok_or("a ` is not closed")?;
        return Ok((Token::Name(name), name.len() + 2));
    }
    let unprefixed = text.strip_prefix('b').unwrap_or(text);
    if unprefixed.starts_with(['\'', '"']) {
        let (string, len) = quoted(unprefixed)?;
        return Ok((Token::Value(string.into()), len + text.len() - unprefixed.len()));
    }

    let is_number = text.starts_with(|c: char| c.is_ascii_digit() || c == '.');
    let ends = |&(i, c): &(usize, char)| match c {
        '+' | '-' => !(is_number && !text.starts_with("0x") && text[..i].ends_with(['e', 'E'])),
        _ => !(c.is_alphanumeric() || c == '_' || c == '.'),
    };
    let (len, odd) = text.char_indices().find(ends).unwrap_or((text.len(), ' '));
    let token = match &text[..len] {
        "" if odd == '=' => return Err("= has no meaning there; equality is ==".into()),
        "" => return Err(format!("{odd} has no meaning there")),
        word if is_number => Token::Value(number(word).ok_or(format!("{word} is not a number"))?),
        word @ ("True" | "False") => Token::Value((word == "True").into()),
        word => {
            KEYWORDS.into_iter().find(|&key| key == word).map_or(Token::Name(word), Token::Sign)
        }
    };
    Ok((token, len))
}

fn number(word: &str) -> Option<Scalar> {
    let digits = word.replace('_', "");
    if let Some(hex) = digits.strip_prefix("0x") {
        return i128::from_str_radix(hex, 16).ok().map(Into::into);
    }
    digits.parse::<i128>().map(Into::into).or_else(|_| digits.parse::<f64>().map(Into::into)).ok()
}

/// The text in quotes, and the length with them. A backslash shields a quote or another backslash.
fn quoted(text: &str) -> Result<(String, usize), String> {
    let (quote, mut string) = (text.as_bytes()[0] as char, String::new());
    let mut chars = text.char_indices().skip(1).peekable();
    while let Some((i, c)) = chars.next() {
        if c == quote {
            return Ok((string, i + 1));
        }
        let shielded = chars.next_if(|(_, next)| c == '\\' && matches!(next, '\\' | '\'' | '"'));
        string.push(shielded.map_or(c, |(_, next)| next));
    }
    Err(format!("a {quote} is not closed"))
}
