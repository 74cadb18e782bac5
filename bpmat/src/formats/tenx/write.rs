//! Writing a file as Cell Ranger 3 and later do.

use super::{FEATURES, TAG_KEYS};
use crate::dataset::{Address, Dataset, Part, Series};
use crate::formats::anndata::write_arrays;
use crate::formats::features::Features;
use crate::formats::hdf5;
use crate::formats::tree::{Attribute, Output};
use crate::{Column, DType, Job, Kind, Order, Result};

/// The one column of `obs` that the format knows.
const FILTERED: &str = "filtered_barcodes";

pub fn has_place(data: &Dataset, address: &Address, part: &Part) -> bool {
    match address {
        [frame, name] if frame == "var" => Features::of(data).takes(name) || is_tag(name, part),
        [frame, name] if frame == "obs" => name == FILTERED && is_tag(name, part),
        _ => false,
    }
}

/// Text, or numbers with no gaps, under a name that means nothing else. scanpy finds the arrays of
/// the matrix by their names alone, in any group.
fn is_tag(name: &str, part: &Part) -> bool {
    const TAKEN: [&str; 7] =
        [TAG_KEYS, "barcodes", "data", "indices", "indptr", "shape", "target_sets"];
    let is_free = !TAKEN.contains(&name) && FEATURES.iter().all(|(own, _)| *own != name);
    let ty = part.series().map(|series| series.decoded().ty().clone());
    is_free && hdf5::is_name(name) && ty.is_some_and(|ty| ty.kind == Kind::Text || !ty.nullable)
}

pub fn write(file: &hdf5::Output, data: &Dataset, job: &Job) -> Result<()> {
    let (x, [cells, genes]) = (data.matrix(&["X"])?, data.shape());
    let x = if x.dtype() == DType::Bool { x.cast(DType::I32) } else { x.clone() };
    let about = [("filetype", Attribute::Text("matrix")), ("version", Attribute::Integer(2))];
    file.describe(".", &about)?;
    let matrix = file.group("matrix")?;
    write_arrays(&matrix, &x.with_order(Order::RowMajor), job)?;
    matrix.array("shape", &Column::from(vec![genes as i64, cells as i64]).into(), job)?;
    matrix.padded("barcodes", &data.obs_names())?;
    if let Ok(flags) = data.series(&["obs", FILTERED]) {
        tag(&matrix, FILTERED, flags, job)?;
    }

    let (group, features) = (matrix.group("features")?, Features::of(data));
    for ((name, _), list) in
        FEATURES.iter().zip([&features.ids, &features.symbols, &features.types])
    {
        group.padded(name, &list.names())?;
    }
    let columns = data.get(&["var"])?.group().into_iter().flat_map(|var| &var.members);
    let tags: Vec<_> =
        columns.map(|(name, _)| &**name).filter(|name| !features.takes(name)).collect();
    tags.iter().try_for_each(|name| tag(&group, name, data.series(&["var", name])?, job))?;
    group.padded(TAG_KEYS, &tags.into_iter().collect())
}

fn tag(group: &hdf5::Output, name: &str, series: &Series, job: &Job) -> Result<()> {
    match series.ty().kind {
        Kind::Text => group.padded(name, &series.names()),
        _ => group.array(name, &series.decoded(), job),
    }
}
