//! The banner, the comments and the line of sizes.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use crate::formats::text::{MAX_LINE, Text, at_line, excerpt};
use crate::matrix::check_shape;
use crate::{Error, Result};

/// The most entries that a file may declare.
const MAX_ENTRIES: u64 = 1 << 48;

pub(super) struct Header {
    pub path: PathBuf,
    /// The lines up to the first entry.
    pub lines: u64,
    pub shape: [usize; 2],
    pub entries: u64,
    /// Every value is listed, column by column, without its position.
    pub is_dense: bool,
    pub field: Field,
    /// What an entry is multiplied by on the other side of the diagonal, if only one is listed.
    pub mirror: Option<i8>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Field {
    Integer,
    Real,
    /// Positions alone, whose values are 1.
    Pattern,
}

/// Whether some text starts as a Matrix Market file does.
pub fn is_banner(text: &str) -> bool {
    text.trim_start_matches(['\u{feff}', '%', ' ', '\r', '\n'])
        .get(..12)
        .is_some_and(|word| word.eq_ignore_ascii_case("MatrixMarket"))
}

/// The header, and the text that follows it.
pub(super) fn read(path: &Path) -> Result<(Header, BufReader<Text>)> {
    let (mut text, mut lines) = (BufReader::new(Text::open(path)?), 0);
    let mut next = |is_wanted: fn(&str) -> bool| loop {
        let mut line = Vec::new();
        lines += 1;
        match text.by_ref().take(MAX_LINE).read_until(b'\n', &mut line) {
            Err(error) => return Err(Error::format(path, error)),
            Ok(0) => return Err(Error::format(path, "it ends within its header")),
            Ok(_) => {}
        }
        let line = String::from_utf8_lossy(&line).trim().to_lowercase();
        if is_wanted(&line) {
            return Ok((lines, line));
        }
    };
    let (line, banner) = next(|line| !line.trim_matches('\u{feff}').is_empty())?;
    let (is_dense, field, mirror) = kinds(&banner).map_err(|cause| at_line(path, line, cause))?;
    let (lines, sizes) = next(|line| !line.is_empty() && !line.starts_with('%'))?;
    let (shape, entries) =
        parse_sizes(&sizes, is_dense, mirror).map_err(|cause| at_line(path, lines, cause))?;
    Ok((Header { path: path.into(), lines, shape, entries, is_dense, field, mirror }, text))
}

fn kinds(banner: &str) -> Result<(bool, Field, Option<i8>), String> {
    if banner.contains('\r') {
        return Err("its lines end in CR alone; save it with LF or CRLF".into());
    }
    let words: Vec<_> = banner.split_whitespace().skip_while(|word| *word != "matrix").collect();
    let (true, [_, layout, field, symmetry @ ..]) = (is_banner(banner), &words[..]) else {
        let (usual, found) = ("%%MatrixMarket matrix coordinate integer general", excerpt(banner));
        return Err(format!("expected a banner such as {usual:?}, but found {found}"));
    };
    let unknown = |word: &str| format!("bpmat doesn't read {} matrices", excerpt(word));
    let field = match *field {
        "integer" | "unsigned-integer" => Field::Integer,
        "real" | "float" | "double" => Field::Real,
        "pattern" => Field::Pattern,
        other => return Err(unknown(other)),
    };
    match (*layout, symmetry) {
        ("array", [] | ["general"]) if field != Field::Pattern => Ok((true, field, None)),
        ("coordinate", [] | ["general"]) => Ok((false, field, None)),
        ("coordinate", ["symmetric"]) => Ok((false, field, Some(1))),
        ("coordinate", ["skew-symmetric"]) => Ok((false, field, Some(-1))),
        _ => Err(unknown(&words[1..].join(" "))),
    }
}

fn parse_sizes(
    line: &str,
    is_dense: bool,
    mirror: Option<i8>,
) -> Result<([usize; 2], u64), String> {
    let sizes: Option<Vec<_>> = line.split_whitespace().map(super::parse::natural).collect();
    let (rows, cols, entries) = match (sizes.as_deref(), is_dense) {
        (Some(&[rows, cols]), true) => (rows, cols, rows.saturating_mul(cols)),
        (Some(&[rows, cols, entries]), false) => (rows, cols, entries),
        _ => {
            let sizes = if is_dense { "rows and columns" } else { "rows, columns and entries" };
            return Err(format!("expected the numbers of {sizes}, but found {}", excerpt(line)));
        }
    };
    let shape = [rows as usize, cols as usize];
    check_shape(shape)?;
    if entries > MAX_ENTRIES {
        return Err(format!("it declares {entries} entries, past the limit of {MAX_ENTRIES}"));
    }
    if mirror.is_some() && rows != cols {
        return Err(format!("it is symmetric, but {rows} x {cols}"));
    }
    Ok((shape, entries))
}
