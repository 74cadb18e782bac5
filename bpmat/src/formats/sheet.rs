//! A sample sheet: a table with a row for each sample.

use std::path::{Path, PathBuf};

use crate::error::At;
use crate::{Error, Location, Result};

/// One row of a sample sheet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SheetRow {
    /// The column `path`. A relative one starts from the sheet's folder.
    pub path: PathBuf,
    /// The column `key`, unless it is absent or empty.
    pub key: Option<String>,
    /// The column `layer`, likewise.
    pub layer: Option<String>,
    /// The name and the text of every other column.
    pub columns: Vec<(String, String)>,
}

/// Reads a UTF-8 table whose header has a column `path`, separated by commas, tabs or semicolons.
/// The letter case of `path`, `key` and `layer` doesn't matter, nor do empty rows.
pub fn read_sheet(path: impl AsRef<Path>) -> Result<Vec<SheetRow>> {
    let path = path.as_ref();
    let text = std::fs::read_to_string(path).at(path)?;
    let tables = b",\t;".map(|separator| table(&text, separator));
    let has_path = |rows: &Vec<(u64, Vec<String>)>| {
        rows.first()
            .is_some_and(|(_, header)| header.iter().any(|name| name.eq_ignore_ascii_case("path")))
    };

    let Some(rows) =
        tables.into_iter().flatten().filter(has_path).max_by_key(|rows| rows[0].1.len())
    else {
        return Err(Error::format(
            path,
            "its first row must name the columns, and one of them must be \"path\"",
        ));
    };
    let (header, folder) = (&rows[0].1, path.parent().unwrap_or(path));
    let role = |name: &String| {
        ["path", "key", "layer"].into_iter().find(|role| name.eq_ignore_ascii_case(role))
    };
    for (i, name) in header.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
        if header[..i]
            .iter()
            .any(|other| other == name || (role(name).is_some() && role(other) == role(name)))
        {
            return Err(Error::format(path, format!("it has two columns named {name:?}")));
        }
    }

    let sample = |(line, cells): &(u64, Vec<String>)| {
        let refuse = |cause: &str| Err(Error::format(path, format!("line {line} {cause}")));
        let (mut row, blank) = (SheetRow::default(), String::new());
        for i in 0..header.len().max(cells.len()) {
            let (name, cell) = (header.get(i).unwrap_or(&blank), cells.get(i).unwrap_or(&blank));
            match (role(name), Some(cell.clone()).filter(|cell| !cell.is_empty())) {
                (Some("path"), None) => return refuse("has no path"),
                (Some("path"), Some(cell)) if Location::from(&cell).is_remote() => {
                    row.path = cell.into()
                }
                (Some("path"), Some(cell)) => row.path = folder.join(cell),
                (Some("key"), cell) => row.key = cell,
                (Some(_), cell) => row.layer = cell,
                (None, Some(cell)) if name.is_empty() => {
                    return refuse(&format!("has {cell:?} in a column with no name"));
                }
                (None, _) if name.is_empty() => {}
                (None, _) => row.columns.push((name.clone(), cell.clone())),
            }
        }
        Ok(row)
    };
    match rows[1..].iter().map(sample).collect::<Result<Vec<_>>>()? {
        samples if samples.is_empty() => Err(Error::format(path, "it lists no samples")),
        samples => Ok(samples),
    }
}

/// The rows that are not empty, each with its line.
fn table(text: &str, separator: u8) -> Option<Vec<(u64, Vec<String>)>> {
    let mut reader = csv::ReaderBuilder::new();
    reader.has_headers(false).flexible(true).trim(csv::Trim::All).delimiter(separator);
    let rows =
        reader.from_reader(text.as_bytes()).into_records().collect::<Result<Vec<_>, _>>().ok()?;
    let filled = rows.iter().filter(|row| row.iter().any(|cell| !cell.is_empty()));
    // A row's position is where the reader stood, before any blank lines that it then skipped.
    let line = |at: &csv::Position| {
        let skipped =
            text.as_bytes()[at.byte() as usize..].iter().take_while(|byte| b"\r\n".contains(byte));
        at.line() + skipped.filter(|&&byte| byte == b'\n').count() as u64
    };
    Some(
        filled
            .map(|row| (row.position().map_or(0, line), row.iter().map(String::from).collect()))
            .collect(),
    )
}
