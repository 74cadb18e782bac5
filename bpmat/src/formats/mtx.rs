//! Matrix Market files, with the lists of barcodes and features that lie beside them.

mod files;
mod header;
mod names;
mod parse;
mod usual;
mod write;

use std::path::Path;

pub(super) use files::{is_only_matrix, matrices_below};
pub(super) use header::is_banner;
pub(super) use write::{has_place, write};

use super::read::{ReadOptions, unknown_orientation};
use crate::dataset::{Dataset, Group, INDEX, Part};
use crate::{Axis, Error, Job, Result};

/// Reads a folder, or a matrix file.
pub(super) fn open(path: &Path, options: &ReadOptions, job: &Job) -> Result<Dataset> {
    let files = files::Files::find(path)?;
    let (header, text) = header::read(&files.matrix)?;
    let Some(lists) = &files.lists else {
        let cells =
            options.bare_cells().ok_or_else(|| unknown_orientation(Some(path), header.shape))?;
        let x = parse::entries(&header, text, cells, job)?;
        return Ok(Dataset::from_matrix(x)?.reading(files.paths()));
    };
    let (obs, var) = names::read(lists, job)?;
    let lens = [&obs, &var].map(|frame| frame.members[INDEX].shape()[0]);
    let [rows, cols] = header.shape;
    let cells = match [lens == [rows, cols], lens == [cols, rows]] {
        [true, false] => Axis::Row,
        [false, true] => Axis::Col,
        [true, true] => options
            .cells
            .or(lists.convention)
            .ok_or_else(|| unknown_orientation(Some(path), lens))?,
        [false, false] => {
            let [barcodes, features] = [&lists.barcodes, &lists.features].map(|p| p.display());
            return Err(Error::format(
                &files.matrix,
                format!(
                    "it is {rows} x {cols}, but {barcodes} has {} names and {features} has {}",
                    lens[0], lens[1]
                ),
            ));
        }
    };
    let x = Part::from(parse::entries(&header, text, cells, job)?);
    let root = Group::default().with("X", x).with("obs", obs).with("var", var);
    Ok(Dataset::in_file(root, &files.matrix)?.reading(files.paths()))
}
