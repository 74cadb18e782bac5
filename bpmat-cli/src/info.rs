//! Describing a matrix or another program's file, to people and as JSON.

use std::path::Path;

use bpmat::bpcells::Directory;
use bpmat::formats::{self, Format, Input, ReadOptions};
use bpmat::{Axis, Job, Matrix, Names, Result};
use bytesize::ByteSize;

use crate::args::Source;
use crate::dataset_info;

/// Labels, and what to say for those that have anything.
pub type Lines<'a> = Vec<(&'a str, Option<String>)>;

pub fn table(lines: Lines) -> String {
    lines
        .into_iter()
        .filter_map(|(label, value)| Some(format!("{label:<10} {}\n", value?)))
        .collect()
}

pub fn summarise(path: &Path, directory: &Directory) -> String {
    let (matrix, nnz) = (directory.matrix(), directory.nnz());
    let ([rows, cols], order, dtype) = (matrix.shape(), matrix.order(), matrix.dtype());
    let (path, size) = (path.display(), size(directory.bytes(), nnz));
    format!("{path}: {rows} x {cols}, {order}-major, {dtype}, {nnz} non-zeros, {size}")
}

pub fn describe(source: &Source, json: bool, job: &Job) -> Result<String> {
    let path = &source.path;
    let format = if source.group.name.is_some() { None } else { Some(source.format()?) };

    let open = || formats::open(path, &ReadOptions { as_stored: true, ..Default::default() }, job);
    let whole = match format {
        None | Some(Format::Bpcells) => None,
        // A file may have a matrix and not be an AnnData, or the reverse.
        Some(Format::H5ad | Format::Zarr) => open().ok(),
        Some(_) => Some(open()?),
    };
    let input = whole.is_none().then(|| source.open(job)).transpose()?;
    let format = input.as_ref().map(Input::format).or(format).unwrap_or(Format::Bpmat).to_string();
    let directory = match &input {
        Some(Input::Directory(directory)) => Some(directory),
        _ => None,
    };
    let matrix = match &whole {
        Some(whole) if whole.root().get(&["X"]).is_some() => Some(whole.matrix(&["X"])?),
        _ => input.as_ref().map(Input::matrix),
    };
    let [rows, cols] =
        matrix.map(Matrix::shape).or(whole.as_ref().map(|whole| whole.shape())).unwrap_or_default();
    let [row_names, col_names] = match &whole {
        Some(whole) => [whole.obs_names(), whole.var_names()].map(Some),
        None => [Axis::Row, Axis::Col].map(|axis| matrix?.names(axis).cloned()),
    };
    if json {
        let mut description = serde_json::json!({
            "path": path.to_string_lossy(),
            "format": format,
            "version": directory.map(Directory::version),
            "shape": [rows, cols],
            "order": matrix.map(|matrix| matrix.order().to_string()),
            "dtype": matrix.map(|matrix| matrix.dtype().name()),
            "nnz": directory.map(Directory::nnz),
            "bytes": directory.map(Directory::bytes),
            "has_row_names": row_names.is_some(),
            "has_col_names": col_names.is_some(),
        });
        whole.iter().for_each(|whole| description["parts"] = dataset_info::parts_as_json(whole));
        return Ok(format!("{description:#}"));
    }

    let mut lines = vec![
        ("path", Some(path.display().to_string())),
        ("format", Some(format)),
        ("version", directory.map(Directory::version)),
        ("shape", Some(format!("{rows} x {cols}"))),
        ("order", matrix.map(|matrix| format!("{}-major", matrix.order()))),
        ("dtype", matrix.map(|matrix| matrix.dtype().to_string())),
        ("non-zeros", directory.map(|directory| directory.nnz().to_string())),
        ("size", directory.map(|directory| size(directory.bytes(), directory.nnz()))),
        ("row names", Some(preview(row_names.as_ref())?)),
        ("col names", Some(preview(col_names.as_ref())?)),
    ];
    lines.extend(whole.iter().flat_map(dataset_info::parts));
    Ok(table(lines))
}

pub fn size(bytes: u64, nnz: u64) -> String {
    let shown = ByteSize(bytes).display().si();
    match nnz {
        0 => shown.to_string(),
        nnz => format!("{shown} ({:.2} bytes per non-zero)", bytes as f64 / nnz as f64),
    }
}

pub fn preview(names: Option<&Names>) -> Result<String> {
    let Some(names) = names else { return Ok("none".into()) };
    let first = names.first(3)?;
    let mut shown: Vec<_> = first.iter().map(|name| name.escape_debug().to_string()).collect();
    shown.extend((names.len() > first.len()).then(|| "...".into()));
    Ok(shown.join(", "))
}
