//! The text of `--rows` and `--cols`.

use std::path::PathBuf;
use std::str::FromStr;

use bpmat::{Axis, Error, Names, Result, Selection};

use crate::args::Selected;

#[derive(Clone)]
pub enum Spec {
    Slice(Selection),
    List(Vec<String>),
    File(PathBuf),
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum By {
    Position,
    Name,
}

impl FromStr for Spec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(path) = text.strip_prefix('@') {
            return Ok(Self::File(path.into()));
        }
        // The names of peaks have colons too, but not only numbers around them.
        let bound = |part: &str| {
            Some(part.trim()).filter(|part| !part.is_empty()).map(str::parse).transpose()
        };
        let bounds: Result<Vec<Option<i64>>, _> = text.split(':').map(bound).collect();
        let slice = |start, stop, step| Ok(Self::Slice(Selection::Slice { start, stop, step }));
        match bounds.as_deref() {
            Ok([_, _, Some(0)]) => Err("the step of a slice cannot be zero".into()),
            Ok(&[start, stop]) => slice(start, stop, 1),
            Ok(&[start, stop, step]) => slice(start, stop, step.unwrap_or(1)),
            Ok([None]) => Err("it is empty; to select nothing, say 0:0".into()),
            _ => items(text).map(Self::List),
        }
    }
}

/// The cells of a table that has one row or one column.
fn items(text: &str) -> Result<Vec<String>, String> {
    let mut reader = csv::ReaderBuilder::new();
    reader.has_headers(false).flexible(true).trim(csv::Trim::All);
    let (mut items, mut rows) = (Vec::new(), 0);
    for row in reader.from_reader(text.as_bytes()).records() {
        let (row, before) = (row.map_err(|error| error.to_string())?, items.len());
        items.extend(row.iter().filter(|item| !item.is_empty()).map(String::from));
        rows += usize::from(items.len() > before);
        if rows > 1 && items.len() > rows {
            return Err("it has several rows and several columns; give one item a line".into());
        }
    }
    Ok(items)
}

impl Selected {
    /// The rows and the columns, given the names of each.
    pub fn resolve(&self, [row_names, col_names]: [Option<Names>; 2]) -> Result<[Selection; 2]> {
        let rows = resolve(self.rows.clone(), self.by, row_names, Axis::Row)?;
        Ok([rows, resolve(self.cols.clone(), self.by, col_names, Axis::Col)?])
    }
}

fn resolve(
    spec: Option<Spec>,
    by: Option<By>,
    names: Option<Names>,
    axis: Axis,
) -> Result<Selection> {
    let items = match spec {
        None => return Ok((..).into()),
        Some(Spec::Slice(slice)) => return Ok(slice),
        Some(Spec::List(items)) => items,
        Some(Spec::File(path)) => match std::fs::read_to_string(&path) {
            Ok(text) => match items(&text) {
                Ok(items) if !items.is_empty() => items,
                found => {
                    let cause = found.err().unwrap_or_else(|| "it lists nothing".into());
                    return Err(Error::Format { path, cause });
                }
            },
            Err(cause) => return Err(Error::Io { path, cause }),
        },
    };
    match items.iter().map(|item| item.parse()).collect::<Result<Vec<i64>, _>>() {
        Ok(positions) if by != Some(By::Name) => {
            if let (None, Some(names)) = (by, names) {
                refuse_ambiguous(&items, &names, axis)?;
            }
            Ok(Selection::Positions(positions))
        }
        _ => Ok(Selection::Names(items)),
    }
}

/// Entrez ids are numbers, and so are the default names of cells, which stay when some are dropped.
fn refuse_ambiguous(numbers: &[String], names: &Names, axis: Axis) -> Result<()> {
    let numbers: std::collections::HashSet<_> = numbers.iter().map(String::as_str).collect();
    let mut position = 0;
    names.for_each(|name| {
        if numbers.contains(name) && name.parse() != Ok(position) {
            return Err(Error::Invalid(format!(
                "{name} could be a position, or the name of {axis} {position}: \
                 say --by position or --by name"
            )));
        }
        position += 1u64;
        Ok(())
    })
}
