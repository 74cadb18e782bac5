//! loompy reads only ASCII, and writes any other character as XML does, such as `&#233;`.

use std::fmt::Write;

use crate::dataset::Series;
use crate::{Column, Kind};

/// Text with each string changed. Numbers stay as they are.
fn changed(series: &Series, change: fn(&str) -> String) -> Series {
    if series.ty().kind != Kind::Text {
        return series.clone();
    }
    series.decoded().map(Kind::Text.into(), move |column| {
        Ok(Column::from_strings((0..column.len()).map(|i| change(&column.label(i)))))
    })
}

pub(super) fn escaped(series: &Series) -> Series {
    changed(series, escape)
}

pub(super) fn unescaped(series: &Series) -> Series {
    changed(series, unescape)
}

fn escape(text: &str) -> String {
    let mut ascii = String::with_capacity(text.len());
    for (at, letter) in text.char_indices() {
        // loompy also reads named ones, such as `&not`.
        let starts_one = |next: char| next == '#' || next.is_ascii_alphabetic();
        match letter.is_ascii() && !(letter == '&' && text[at + 1..].starts_with(starts_one)) {
            true => ascii.push(letter),
            false => _ = write!(ascii, "&#{};", u32::from(letter)),
        }
    }
    ascii
}

fn unescape(ascii: &str) -> String {
    let mut pieces = ascii.split("&#");
    let mut text = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let split = piece.split_once(';');
        match split.and_then(|(code, rest)| Some((char::from_u32(code.parse().ok()?)?, rest))) {
            Some((letter, rest)) => _ = write!(text, "{letter}{rest}"),
            None => text.extend(["&#", piece]),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(1024))]

        #[test]
        fn any_text_comes_back_from_ascii(text in "([&#;6a é細]|&#66;)*") {
            prop_assert!(escape(&text).is_ascii());
            prop_assert_eq!(unescape(&escape(&text)), text);
        }
    }
}
