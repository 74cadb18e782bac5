//! Tables of results.

use super::Groups;
use crate::{Column, Names, Result};

/// Columns of one length, by name.
pub type Table = indexmap::IndexMap<String, Column>;

/// `table`, after a column of `names`.
pub fn labelled(title: &str, names: &Names, mut table: Table) -> Result<Table> {
    table.shift_insert(0, title.into(), Column::from_strings(names.to_vec()?));
    Ok(table)
}

/// A row for each measure of some cells that is no logarithm, in each of any groups, which come
/// with a title. NaN is left out.
pub fn summarize(cells: &Table, groups: Option<(&str, &Groups)>) -> Table {
    let all = Groups::one(cells.first().map_or(0, |(_, column)| column.len()));
    let (title, groups) = groups.map_or((None, &all), |(title, groups)| (Some(title), groups));
    let mut rows = Vec::new();
    for (measure, column) in cells.iter().filter(|(name, _)| !name.starts_with("log1p_")) {
        let mut each = vec![Vec::new(); groups.names.len()];
        for (cell, value) in
            column.to_f64().into_iter().enumerate().filter(|(_, value)| !value.is_nan())
        {
            groups.get(cell).into_iter().for_each(|group| each[group].push(value));
        }
        rows.extend(groups.names.iter().zip(each).map(|(group, values)| (measure, group, values)));
    }
    let mut table =
        Table::from([("measure".into(), Column::from_strings(rows.iter().map(|row| row.0)))]);
    table.extend(
        title.map(|title| (title.into(), Column::from_strings(rows.iter().map(|row| row.1)))),
    );
    table.insert("cells".into(), Vec::from_iter(rows.iter().map(|row| row.2.len() as i64)).into());
    let mut add = |name: &str, of: fn(&[f64]) -> Option<f64>| {
        table.insert(
            name.into(),
            Vec::from_iter(rows.iter().map(|row| of(&row.2).unwrap_or(f64::NAN))).into(),
        );
    };
    add("min", |values| values.iter().copied().reduce(f64::min));
    add("median", |values| median(values.into()));
    add("mean", |values| Some(values.iter().sum::<f64>() / values.len() as f64));
    add("max", |values| values.iter().copied().reduce(f64::max));
    table
}

pub(super) fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_unstable_by(f64::total_cmp);
    Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
}
