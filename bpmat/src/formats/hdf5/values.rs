//! Any dataset, or one field of its records, as a lazy array.

use std::ops::Range;

use hdf5::types::TypeDescriptor;
use hdf5::{Dataset, Dataspace, Datatype, Hyperslab, SliceOrIndex};

use super::ffi::{self, Stored};
use super::numbers::dtype_of;
use super::strings::Decoder;
use super::{Node, filters};
use crate::dataset::Series;
use crate::formats::tree::{self, Content, Node as _};
use crate::{Column, Kind, Result};

pub(super) fn content(node: &Node) -> Result<Content> {
    if node.check(node.dataset()?.space())?.is_null() {
        return Ok(Content::Nothing);
    }
    Ok(match node.kind()? {
        TypeDescriptor::Compound(record) => {
            Content::Records(record.fields.into_iter().map(|field| field.name).collect())
        }
        TypeDescriptor::FixedAscii(_) | TypeDescriptor::FixedUnicode(_) => Content::PaddedText,
        _ => Content::Values,
    })
}

pub(super) fn series(node: &Node, field: Option<&str>) -> Result<Series> {
    let (dataset, mut shape) = (node.dataset()?, node.shape()?);
    // Gives a better error than libhdf5's for a filter that is missing.
    filters::pipeline(node, &dataset)?;
    let (rank, stored) = match (node.kind()?, field) {
        (TypeDescriptor::Compound(record), Some(field)) => {
            let found = record.fields.into_iter().find(|own| own.name == field);
            (0, found.ok_or_else(|| node.damaged(format!("has no field {field:?}")))?.ty)
        }
        (kind, _) => (shape.len(), kind),
    };
    let mut element = &stored;
    while let TypeDescriptor::FixedArray(inner, len) = element {
        shape.push(*len);
        element = inner;
    }
    node.blame().check_rows(&shape)?;
    let width = shape.iter().skip(1).product::<usize>();
    let page = tree::page(&shape, dataset.chunk().map_or(1, |dims| dims[0]));
    let (place, field) = (node.place.clone(), field.map(String::from));

    let Some(dtype) = dtype_of(element) else {
        Decoder::new(node, &dataset, &stored, field.as_deref())?;
        return Ok(Series::paged(shape, Kind::Text.into(), page, move |rows| {
            let node = place.open()?;
            let (dataset, selection) = node.select(rows)?;
            Decoder::new(&node, &dataset, &stored, field.as_deref())?
                .read(Stored::Dataset(&dataset, &selection))
        }));
    };
    if rank == shape.len() && matches!(rank, 1 | 2) {
        return Ok(tree::series_of(node.numbers(rank)?, rank));
    }
    let kind = Kind::from(dtype);
    Ok(Series::paged(shape, kind.clone().into(), page, move |rows| {
        let mut column = Column::unset(&kind, false, rows.len() * width)?;
        let node = place.open()?;
        let (dataset, selection) = node.select(rows)?;
        let native = Datatype::from_descriptor(&stored);
        let native = field.iter().fold(native, |native, field| ffi::record_of(field, &native?));
        let (stored, out) = (Stored::Dataset(&dataset, &selection), column.parts_mut().0);
        node.check(native.and_then(|native| stored.read(&native, out))).map(|()| column)
    }))
}

impl Node {
    fn kind(&self) -> Result<TypeDescriptor> {
        self.check(self.dataset()?.dtype().and_then(|dtype| dtype.to_descriptor()))
    }

    fn select(&self, rows: Range<usize>) -> Result<(Dataset, Dataspace)> {
        let dataset = self.dataset()?;
        let selection = self.check(select_rows(&dataset, rows))?;
        Ok((dataset, selection))
    }
}

/// Some positions along the first axis, with all of the others. A single value is one row.
pub(super) fn select_rows(dataset: &Dataset, rows: Range<usize>) -> hdf5::Result<Dataspace> {
    let space = dataset.space()?;
    match space.ndim() {
        0 => Ok(space),
        rank => {
            let others = std::iter::repeat_n(SliceOrIndex::from(..), rank - 1);
            space.select(Hyperslab::from(
                [rows.into()].into_iter().chain(others).collect::<Vec<_>>(),
            ))
        }
    }
}
