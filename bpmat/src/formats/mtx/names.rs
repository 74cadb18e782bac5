//! The lists of barcodes and features.

use std::path::Path;

use super::files::{Lists, style_of};
use crate::dataset::{Group, Series};
use crate::formats::features::{SYMBOLS, TYPES};
use crate::formats::text::{NameList, Rows, at_line};
use crate::{Error, Job, Result};

/// The columns of a list of features, after the first. Cell Ranger ARC writes them all.
pub(super) const FEATURE_COLUMNS: [&str; 5] = [SYMBOLS, TYPES, "chromosome", "start", "end"];
const MAX_COLUMNS: usize = 64;

/// The frames `obs` and `var`.
pub(super) fn read(lists: &Lists, job: &Job) -> Result<(Group, Group)> {
    let files = [&lists.barcodes, &lists.features].into_iter().chain(&lists.symbols);
    let read = |path| Ok((columns(path, job)?, 1));
    let mut found = job.map("reading names", 3, files.map(|path| Ok(&**path)), read)?.into_iter();
    let [barcodes, mut features, symbols] = [(); 3].map(|()| found.next().unwrap_or_default());
    if let (Some(path), [ids], [symbols, ..]) = (&lists.symbols, &features[..], &symbols[..]) {
        let [ids, names] = [ids, symbols].map(Series::rows);
        if ids != names {
            return Err(Error::format(path, format!("it has {names} names for {ids} genes")));
        }
        features.push(symbols.clone());
    }
    if let [ids] = &features[..]
        && ids.names().first(2)?.iter().filter(|id| id.contains([',', ';'])).count() == 2
    {
        return Err(Error::format(
            &lists.features,
            "its columns seem to have commas or semicolons between them, and need tabs",
        ));
    }
    Ok((frame(barcodes, &[]), frame(features, &FEATURE_COLUMNS)))
}

/// The first column is the index. Those past `names` are called by their numbers.
fn frame(columns: Vec<Series>, names: &[&str]) -> Group {
    let others = columns[1..].iter().enumerate();
    others.fold(Group::frame(columns[0].clone()), |frame, (i, column)| {
        let name = names.get(i).map_or_else(|| format!("column{}", i + 2), |&name| name.into());
        frame.with(&name, column.clone())
    })
}

/// At least one. A short row has empty cells.
fn columns(path: &Path, job: &Job) -> Result<Vec<Series>> {
    let (separator, is_bed) = style_of(path);
    let (mut rows, mut row) = (Rows::open(path, separator)?, csv::StringRecord::new());
    let mut columns = vec![NameList::new(job)?];
    while let Some(line) = rows.read(&mut row)? {
        let cell = |i| row.get(i).unwrap_or_default().trim_ascii();
        if is_bed {
            if !cell(0).starts_with('#') {
                columns[0].push(&format!("{}:{}-{}", cell(0), cell(1), cell(2)))?;
            }
            continue;
        }
        let width = (0..row.len()).rposition(|i| !cell(i).is_empty()).map_or(0, |last| last + 1);
        if width > MAX_COLUMNS {
            let cause = format!("it has {width} columns, past the limit of {MAX_COLUMNS}");
            return Err(at_line(path, line, cause));
        }
        while columns.len() < width {
            let mut column = NameList::new(job)?;
            (0..columns[0].len()).try_for_each(|_| column.push(""))?;
            columns.push(column);
        }
        columns.iter_mut().enumerate().try_for_each(|(i, column)| column.push(cell(i)))?;
    }
    columns.into_iter().map(NameList::finish).collect()
}
