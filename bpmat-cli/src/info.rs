//! Describing a matrix, to people and as JSON.

use std::fmt::Write;
use std::path::Path;

use bpmat::bpcells::Directory;
use bpmat::formats::Input;
use bpmat::{Axis, Names, Result};
use bytesize::ByteSize;

pub fn summarise(path: &Path, directory: &Directory) -> String {
    let matrix = directory.matrix();
    let ([rows, cols], order, dtype) = (matrix.shape(), matrix.order(), matrix.dtype());
    let (path, nnz, size) = (path.display(), directory.nnz(), size(directory));
    format!("{path}: {rows} x {cols}, {order}-major, {dtype}, {nnz} non-zeros, {size}")
}

pub fn describe(path: &Path, input: &Input, json: bool) -> Result<String> {
    let matrix = input.matrix();
    let (format, directory) = match input {
        Input::Directory(directory) => ("bpcells", Some(directory)),
        Input::H5ad(_) => ("h5ad", None),
    };
    if json {
        let description = serde_json::json!({
            "path": path.to_string_lossy(),
            "format": format,
            "version": directory.map(Directory::version),
            "shape": matrix.shape(),
            "order": matrix.order().to_string(),
            "dtype": matrix.dtype().name(),
            "nnz": directory.map(Directory::nnz),
            "bytes": directory.map(Directory::bytes),
            "has_row_names": matrix.names(Axis::Row).is_some(),
            "has_col_names": matrix.names(Axis::Col).is_some(),
        });
        return Ok(format!("{description:#}"));
    }

    let [rows, cols] = matrix.shape();
    let lines = [
        ("path", Some(path.display().to_string())),
        ("format", Some(format.into())),
        ("version", directory.map(Directory::version)),
        ("shape", Some(format!("{rows} x {cols}"))),
        ("order", Some(format!("{}-major", matrix.order()))),
        ("dtype", Some(matrix.dtype().to_string())),
        ("non-zeros", directory.map(|directory| directory.nnz().to_string())),
        ("size", directory.map(size)),
        ("row names", Some(preview(matrix.names(Axis::Row))?)),
        ("col names", Some(preview(matrix.names(Axis::Col))?)),
    ];
    let mut text = String::new();
    for (label, value) in lines.into_iter().filter_map(|(label, value)| Some((label, value?))) {
        _ = writeln!(text, "{label:<10} {value}");
    }
    Ok(text)
}

fn size(directory: &Directory) -> String {
    let (bytes, shown) = (directory.bytes() as f64, ByteSize(directory.bytes()).display().si());
    match directory.nnz() {
        0 => shown.to_string(),
        nnz => format!("{shown} ({:.2} bytes per non-zero)", bytes / nnz as f64),
    }
}

fn preview(names: Option<&Names>) -> Result<String> {
    let Some(names) = names else { return Ok("none".into()) };
    let first = names.first(3)?;
    let mut shown: Vec<_> = first.iter().map(|name| name.escape_debug().to_string()).collect();
    shown.extend((names.len() > first.len()).then(|| "...".into()));
    Ok(shown.join(", "))
}
