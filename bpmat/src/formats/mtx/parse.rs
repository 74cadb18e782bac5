//! The entries. Threads take turns to read and inflate a block of lines, and each parses its own.

use std::io::Read;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::header::{Field, Header};
use super::usual::usual_lines;
use crate::formats::text::{at_line, excerpt};
use crate::matrix::foreign::{Collected, Entries, Number, Zeros};
use crate::runtime::Scratch;
use crate::{Axis, Error, Job, Matrix, Result};

/// About what a line of counts takes.
const LINE_BYTES: usize = 12;

/// Reads all the entries, as a matrix that has the `cells` as its rows.
pub(super) fn entries(
    header: &Header,
    text: impl Read + Send,
    cells: Axis,
    job: &Job,
) -> Result<Matrix> {
    // Small blocks stay in the cache. But if entries are out of order, each block becomes a piece
    // that every read must visit.
    let size = (header.entries as usize * LINE_BYTES / 1024).clamp(1 << 20, 16 << 20);
    let job = &job.within_memory(8 * size as u64);
    let blocks = Blocks { header, text, size, rest: Vec::new(), line: header.lines + 1, values: 0 };
    let (parser, found) = (Parser { header, is_flipped: cells == Axis::Col }, AtomicU64::new(0));
    let collected = Collected::new(Zeros::Drop, job, header.entries, blocks, |block| {
        let (entries, listed) = parser.block(&block)?;
        found.fetch_add(listed, Relaxed);
        Ok((entries, listed))
    });
    let blame = |error| match error {
        Error::Inexact { .. } | Error::Invalid(_) => Error::format(&header.path, error),
        other => other,
    };
    let (collected, declared, found) =
        (collected.map_err(blame)?, header.entries, found.into_inner());
    if found != declared {
        let cause = format!("its header declares {declared} entries, but it has {found}");
        return Err(Error::format(&header.path, cause));
    }
    let dtype = collected.range.dtype(header.field == Field::Real);
    collected.finish(parser.oriented(header.shape), dtype, job).map_err(blame)
}

/// Whole lines, the last with its end.
struct Block {
    bytes: Scratch<u8>,
    len: usize,
    first_line: u64,
    /// In a dense file, how many values come before it.
    first_value: u64,
}

struct Blocks<'a, R> {
    header: &'a Header,
    text: R,
    size: usize,
    /// The start of a line, left over from the last block.
    rest: Vec<u8>,
    line: u64,
    values: u64,
}

impl<R: Read> Blocks<'_, R> {
    fn read(&mut self) -> Result<Option<Block>> {
        let (mut bytes, mut len) = (Scratch::new(self.size)?, self.rest.len());
        bytes[..len].copy_from_slice(&self.rest);
        while len < self.size {
            match self.text.read(&mut bytes[len..]) {
                Ok(0) if len == 0 => return Ok(None),
                Ok(0) => {
                    // The last line may lack its end.
                    bytes[len] = b'\n';
                    len += 1;
                    break;
                }
                Ok(more) => len += more,
                Err(error) => return Err(Error::format(&self.header.path, error)),
            }
        }
        let too_long = || at_line(&self.header.path, self.line, "it is far too long for an entry");
        let (lines, rest) =
            bytes[..len].split_at(memchr::memrchr(b'\n', &bytes[..len]).ok_or_else(too_long)? + 1);
        let (len, first_line, first_value) = (lines.len(), self.line, self.values);
        self.rest = rest.into();
        self.line += memchr::memchr_iter(b'\n', lines).count() as u64;
        if self.header.is_dense {
            self.values +=
                lines.split(|&byte| byte == b'\n').filter(|l| is_entry(l)).count() as u64;
        }
        Ok(Some(Block { bytes, len, first_line, first_value }))
    }
}

impl<R: Read> Iterator for Blocks<'_, R> {
    type Item = Result<Block>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

fn is_entry(line: &[u8]) -> bool {
    !matches!(line.trim_ascii_start(), [] | [b'%', ..])
}

struct Parser<'a> {
    header: &'a Header,
    /// The file's columns are the rows of the result.
    is_flipped: bool,
}

impl Parser<'_> {
    fn oriented<T>(&self, [row, col]: [T; 2]) -> [T; 2] {
        if self.is_flipped { [col, row] } else { [row, col] }
    }

    /// The entries, and the number of lines that had one.
    fn block(&self, block: &Block) -> Result<(Entries, u64)> {
        let Header { path, is_dense, field, mirror, shape, .. } = self.header;
        let is_usual = !is_dense && *field != Field::Pattern && mirror.is_none();
        let bounds = shape.map(|len| if is_usual { len as u32 } else { 0 });
        let (mut text, mut listed) = (&block.bytes[..block.len], 0);
        let (mut entries, mut skipped) = (Entries::with_capacity(text.len() / 8), 0);
        loop {
            let before = entries.len();
            text = usual_lines(text, bounds, self.is_flipped, &mut entries);
            listed += (entries.len() - before) as u64;
            let Some(end) = memchr::memchr(b'\n', text) else { return Ok((entries, listed)) };
            if is_entry(&text[..end]) {
                self.line(&text[..end], block.first_value + listed, &mut entries)
                    .map_err(|cause| at_line(path, block.first_line + listed + skipped, cause))?;
                listed += 1;
            } else {
                skipped += 1;
            }
            text = &text[end + 1..];
        }
    }

    /// Any line with an entry. In a dense file, it is that of the value numbered `place`.
    fn line(&self, line: &[u8], place: u64, entries: &mut Entries) -> Result<(), String> {
        let Header { is_dense, field, mirror, shape: [rows, cols], .. } = *self.header;
        let line = str::from_utf8(line).map_err(|_| "it is not text")?;
        let malformed = || {
            let expected = match (is_dense, field) {
                (true, _) => "a number",
                (_, Field::Pattern) => "a row and a column",
                _ => "a row, a column and a number",
            };
            format!("expected {expected}, but found {}", excerpt(line.trim()))
        };
        let mut words = line.split_ascii_whitespace();
        let mut position = || words.next().and_then(natural).ok_or_else(malformed);
        let [row, col] = match (is_dense, rows.max(1) as u64) {
            (true, rows) => [place % rows + 1, place / rows + 1],
            (false, _) => [position()?, position()?],
        };
        let value = match field {
            Field::Pattern => Some(Number::Whole(1)),
            _ => words.next().and_then(Number::parse),
        };
        let value = value.filter(|_| words.next().is_none()).ok_or_else(malformed)?;
        if !(1..=rows as u64).contains(&row) || !(1..=cols as u64).contains(&col) {
            return Err(format!("row {row}, column {col} is outside the shape {rows} x {cols}"));
        }
        let [row, col] = self.oriented([row as u32 - 1, col as u32 - 1]);
        entries.push([row, col], value);
        match (mirror.filter(|_| row != col), value) {
            (None, _) => {}
            (Some(sign), Number::Float(x)) => {
                entries.push([col, row], (x * f64::from(sign)).into())
            }
            (Some(sign), Number::Whole(n)) => {
                let mirrored = n.checked_mul(sign.into()).ok_or_else(malformed)?;
                entries.push([col, row], Number::Whole(mirrored));
            }
        }
        Ok(())
    }
}

/// A whole number that is not negative. R writes a round one as `1e+05`.
pub(super) fn natural(word: &str) -> Option<u64> {
    match Number::parse(word)? {
        Number::Whole(whole) => whole.try_into().ok(),
        Number::Float(_) => None,
    }
}
