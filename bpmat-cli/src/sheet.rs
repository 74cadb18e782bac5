//! Printing a table, for people or for programs.

use bpmat::Column;
use bpmat::analysis::Table;
use serde_json::{Map, Value};

pub struct Sheet<'a>(pub &'a Table);

/// NaN becomes null.
fn values(column: &Column) -> Vec<Value> {
    match (column.strings(), column.as_slice::<i64>()) {
        (Some(strings), _) => strings.map(|text| String::from_utf8_lossy(text).into()).collect(),
        (_, Some(integers)) => integers.iter().map(|&integer| integer.into()).collect(),
        _ => column.to_f64().into_iter().map(Into::into).collect(),
    }
}

impl Sheet<'_> {
    fn rows(&self) -> impl Iterator<Item = Vec<Value>> {
        let mut columns: Vec<_> =
            self.0.values().map(|column| values(column).into_iter()).collect();
        std::iter::from_fn(move || columns.iter_mut().map(Iterator::next).collect())
    }

    /// A list, with an object on a line for each row.
    pub fn json(&self) -> String {
        let object = |row| Value::from(self.0.keys().cloned().zip(row).collect::<Map<_, _>>());
        let lines: Vec<_> = self.rows().map(|row| object(row).to_string()).collect();
        format!("[\n{}\n]", lines.join(",\n"))
    }

    pub fn tsv(&self) -> String {
        let mut writer = csv::WriterBuilder::new().delimiter(b'\t').from_writer(Vec::new());
        let text = |value| match value {
            Value::String(text) => text,
            Value::Null => "NaN".into(),
            number => number.to_string(),
        };
        // Writing to memory can't fail.
        _ = writer.write_record(self.0.keys());
        self.rows().for_each(|row| _ = writer.write_record(row.into_iter().map(text)));
        String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).trim_end().into()
    }

    pub fn aligned(&self) -> String {
        let text = |value: Value| match (value.as_f64(), value.as_str()) {
            (Some(number), _) if number.fract() == 0.0 => number.to_string(),
            (Some(number), _) => format!("{number:.2}"),
            (_, text) => text.unwrap_or("NaN").escape_debug().to_string(),
        };
        let mut rows = vec![Vec::from_iter(self.0.keys().cloned())];
        rows.extend(self.rows().map(|row| row.into_iter().map(text).collect()));
        let width = |i: usize| rows.iter().map(|row| row[i].chars().count()).max().unwrap_or(0);
        let widths: Vec<_> = (0..self.0.len()).map(width).collect();
        let pad = |((cell, width), column): ((&String, &usize), &Column)| match column.strings() {
            Some(_) => format!("{cell:<width$}"),
            None => format!("{cell:>width$}"),
        };
        let line = |row: &Vec<String>| {
            Vec::from_iter(row.iter().zip(&widths).zip(self.0.values()).map(pad)).join("  ")
        };
        Vec::from_iter(rows.iter().map(line)).join("\n")
    }
}
