//! Dense tables of counts, as GEO has them: a header of names, then a name and numbers in each row.

use std::collections::HashSet;
use std::path::Path;

use csv::StringRecord;

use super::text::{NameList, Rows, at_line, excerpt};
use crate::dataset::{Dataset, Group, Part};
use crate::error::At;
use crate::matrix::check_shape;
use crate::matrix::foreign::{Collected, Entries, Number, Zeros};
use crate::{Axis, Error, Job, Result};

/// The likeliest first: a comma may also be in a number, and a space in a name.
const SEPARATORS: [u8; 4] = *b"\t;, ";
/// The cells that a thread takes at a time.
const BLOCK: usize = 1 << 19;
/// How many names it takes to tell that they are values.
const SAMPLE: usize = 1 << 12;

pub(super) fn open(path: &Path, cells: Option<Axis>, job: &Job) -> Result<Dataset> {
    let (table, mut rows) = Table::open(path)?;
    let Some(cells) = cells else {
        return Err(Error::Invalid(format!(
            "{}: a table doesn't say whether its rows, such as {}, or its columns, such as {}, are \
             the cells; pass cells=\"rows\" or \"cols\", or --cells",
            path.display(),
            excerpt(&table.first_row),
            excerpt(&table.columns[0]),
        )));
    };
    let mut names = [NameList::new(job)?, NameList::new(job)?];
    table.columns.iter().try_for_each(|name| names[1].push(name))?;

    let job = &job.within_memory(64 * BLOCK.max(table.columns.len()) as u64);
    let blocks = std::iter::from_fn(|| Block::read(&mut rows, &mut names[0]).transpose());
    let total = path.metadata().at(path)?.len();
    let collected = Collected::new(Zeros::Drop, job, total, blocks, |block| {
        Ok((table.entries(&block, cells)?, block.bytes))
    })?;

    if cells == Axis::Col {
        names.reverse();
    }
    let (shape, dtype) = (names.each_ref().map(NameList::len), collected.range.dtype(false));
    check_shape(shape).map_err(|cause| Error::format(path, cause))?;
    let [obs, var] = names.map(|names| names.finish().map(Group::frame));
    let x = Part::from(collected.finish(shape, dtype, job)?);
    let root = Group::default().with("X", x).with("obs", obs?).with("var", var?);
    Dataset::in_file(root, &path.canonicalize().at(path)?)
}

struct Table<'a> {
    path: &'a Path,
    separator: u8,
    columns: Vec<String>,
    first_row: String,
    /// The header has a name above the names of the rows, so those might be values.
    has_corner: bool,
}

/// The cells of a row, without empty ones at its end.
fn filled(row: &StringRecord) -> Vec<&str> {
    let mut cells: Vec<_> = row.iter().map(str::trim_ascii).collect();
    cells.truncate(cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1));
    cells
}

/// Reads comments and the header, and returns that with its line.
fn header(rows: &mut Rows) -> Result<(u64, StringRecord)> {
    let mut row = StringRecord::new();
    loop {
        let line = rows.read(&mut row)?;
        if line.is_none() || !matches!(filled(&row)[..], [only] if only.starts_with('#')) {
            return Ok((line.unwrap_or(1), row));
        }
    }
}

/// Whether some names are numbers that have fractions, often repeat or include 0, as values do.
fn look_like_values<'a>(names: impl Iterator<Item = &'a str>) -> bool {
    let numbers: Option<Vec<_>> = names.take(SAMPLE).map(Number::parse).collect();
    let whole =
        |number: &Number| if let Number::Whole(whole) = *number { Some(whole) } else { None };
    numbers.is_some_and(|numbers| {
        let Some(all) = numbers.iter().map(whole).collect::<Option<Vec<_>>>() else { return true };
        let distinct = HashSet::<_>::from_iter(&all).len();
        // No id is 0, and positions either count up or are all there.
        10 * distinct < 9 * all.len()
            || (all.contains(&0) && all.iter().max() >= Some(&(all.len() as _)) && !all.is_sorted())
    })
}

fn may_group_thousands(number: &str) -> bool {
    let (first, rest) = number.split_once('.').unwrap_or_default();
    (1..=3).contains(&first.len())
        && !first.starts_with(['0', '-'])
        && rest.split('.').all(|digits| digits.len() == 3)
}

impl<'a> Table<'a> {
    /// Finds the separator that gives the header and the first row the same columns, and reads on
    /// to that row.
    fn open(path: &'a Path) -> Result<(Self, Rows)> {
        let start = |separator| {
            let (mut rows, mut first) = (Rows::open(path, separator)?, StringRecord::new());
            let (line, header) = header(&mut rows)?;
            rows.read(&mut first)?;
            let [named, width] = [&header, &first].map(|row| filled(row).len());
            // R writes nothing above the names of the rows.
            let fits = width > 1 && (named == width || named + 1 == width);
            Ok(((fits, if fits { 0 } else { named + width }), separator, line, header, first))
        };
        let mut best = start(SEPARATORS[0])?;
        for separator in &SEPARATORS[1..] {
            let other = start(*separator)?;
            best = if other.0 > best.0 { other } else { best };
        }
        let ((fits, _), separator, line, header, first) = best;
        let (names, first) = (filled(&header), filled(&first));
        if !fits {
            return Err(at_line(
                path,
                line,
                format!(
                    "it is in no format that bpmat reads. As a table, its header has {} cells and the \
                 next row {}; it starts {}",
                    names.len(),
                    first.len(),
                    excerpt(&names.join(&char::from(separator).to_string())),
                ),
            ));
        }
        let (corner, columns) = names.split_at(names.len() + 1 - first.len());
        if let Some(i) = columns.iter().position(|name| name.is_empty()) {
            return Err(at_line(path, line, format!("column {} has no name", i + 2)));
        }
        if look_like_values(columns.iter().copied()) {
            return Err(at_line(path, line, "it has values, where the names of columns should be"));
        }
        let table = Self {
            path,
            separator,
            columns: columns.iter().map(|&name| name.into()).collect(),
            first_row: first[0].into(),
            has_corner: corner.iter().any(|name| !name.is_empty()),
        };
        let mut rows = Rows::open(path, separator)?;
        self::header(&mut rows).map(|_| (table, rows))
    }

    fn entries(&self, block: &Block, cells: Axis) -> Result<Entries> {
        let names = block.rows.iter().map(|(_, row)| row[0].trim_ascii());
        if block.first == 0 && self.has_corner && look_like_values(names) {
            let cause = "its first column has values, where the names of rows should be";
            return Err(Error::format(self.path, cause));
        }
        let dotted =
            block.rows.iter().filter(|_| self.separator == b';').flat_map(|(line, row)| {
                row.iter()
                    .skip(1)
                    .filter(|text| text.contains('.'))
                    .map(move |text| (*line, text.trim_ascii()))
            });
        if let Some((line, text)) = dotted
            .clone()
            .next()
            .filter(|_| dotted.clone().all(|(_, text)| may_group_thousands(text)))
        {
            return Err(at_line(
                self.path,
                line,
                format!(
                    "between semicolons, the point in {} may mark thousands or a fraction; \
                     save it without thousands marks, or with commas between cells",
                    excerpt(text)
                ),
            ));
        }
        let (mut entries, width) = (Entries::with_capacity(0), self.columns.len());
        for (number, (line, row)) in (block.first..).zip(&block.rows) {
            let refuse = |cause| at_line(self.path, *line, cause);
            if row.len() != width + 1 && filled(row).len() != width + 1 {
                let found = filled(row).len() - 1;
                return Err(refuse(format!("it has {found} values for {width} columns")));
            }
            for (col, text) in row.iter().skip(1).take(width).enumerate() {
                if text != "0" {
                    let value = self.value(text.trim_ascii(), col).map_err(refuse)?;
                    let [row, col] = [number as u32, col as u32];
                    entries.push(if cells == Axis::Row { [row, col] } else { [col, row] }, value);
                }
            }
        }
        Ok(entries)
    }

    fn value(&self, text: &str, col: usize) -> Result<Number, String> {
        let found = Number::parse(text).or_else(|| match text {
            "NA" => Some(Number::Float(f64::NAN)),
            // Where the decimal mark is a comma, the separator is a semicolon.
            _ if self.separator == b';' => Number::parse(&text.replace(',', ".")),
            _ => None,
        });
        found.ok_or_else(|| {
            let column = excerpt(&self.columns[col]);
            match text {
                "" => format!("the column {column} is empty; write 0, or NA for a missing value"),
                _ => format!("{} in the column {column} is not a number", excerpt(text)),
            }
        })
    }
}

struct Block {
    /// The number of the first row.
    first: usize,
    /// Each with its line.
    rows: Vec<(u64, StringRecord)>,
    /// Its share of the file.
    bytes: u64,
}

impl Block {
    fn read(text: &mut Rows, names: &mut NameList) -> Result<Option<Self>> {
        let (first, start) = (names.len(), text.position());
        let (mut rows, mut row, mut size) = (Vec::new(), StringRecord::new(), 0);
        while size < BLOCK
            && let Some(line) = text.read(&mut row)?
        {
            names.push(row[0].trim_ascii())?;
            size += row.len() + row.as_slice().len() / 16 + 16;
            rows.push((line, row.clone()));
        }
        Ok((size > 0).then(|| Self { first, rows, bytes: text.position() - start }))
    }
}
