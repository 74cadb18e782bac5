//! Any dataset, or one field of its records, as a lazy array.

use std::ops::Range;

use hdf5::types::TypeDescriptor;
use hdf5::{Dataset, Dataspace, Datatype, Hyperslab, SliceOrIndex};

use super::ffi::{self, Stored};
use super::numbers::dtype_of;
use super::strings::Decoder;
use super::{Node, filters};
use crate::dataset::Series;
use crate::{Column, Kind, Result};

/// Asking libhdf5 for fewer values than this takes no less time.
const MIN_PAGE: usize = 1 << 12;

impl Node {
    fn kind(&self) -> Result<TypeDescriptor> {
        self.check(self.dataset()?.dtype().and_then(|dtype| dtype.to_descriptor()))
    }

    /// Whether a dataset has no value at all, not even a single one.
    pub fn is_null(&self) -> Result<bool> {
        Ok(self.check(self.dataset()?.space())?.is_null())
    }

    /// Whether a dataset holds strings that are padded to one length.
    pub fn holds_padded_text(&self) -> Result<bool> {
        Ok(matches!(self.kind()?, TypeDescriptor::FixedAscii(_) | TypeDescriptor::FixedUnicode(_)))
    }

    /// The names of the fields, if a dataset holds records.
    pub fn fields(&self) -> Result<Option<Vec<String>>> {
        let TypeDescriptor::Compound(record) = self.kind()? else { return Ok(None) };
        Ok(Some(record.fields.into_iter().map(|field| field.name).collect()))
    }

    /// The numbers or strings of a dataset, or of one `field` of its records.
    pub fn series(&self, field: Option<&str>) -> Result<Series> {
        let (dataset, mut shape) = (self.dataset()?, self.shape()?);
        // Gives a better error than libhdf5's for a filter that is missing.
        filters::pipeline(self, &dataset)?;
        let (rank, stored) = match (self.kind()?, field) {
            (TypeDescriptor::Compound(record), Some(field)) => {
                let found = record.fields.into_iter().find(|own| own.name == field);
                (0, found.ok_or_else(|| self.damaged(format!("has no field {field:?}")))?.ty)
            }
            (kind, _) => (shape.len(), kind),
        };
        let mut element = &stored;
        while let TypeDescriptor::FixedArray(inner, len) = element {
            shape.push(*len);
            element = inner;
        }
        if shape
            .iter()
            .try_fold(1usize, |all, &len| all.checked_mul(len.max(1)))
            .is_none_or(|all| all > 1 << 48)
        {
            return Err(self.damaged(format!("the shape {shape:?} is too large")));
        }
        let width = shape.iter().skip(1).product::<usize>();
        let chunk = dataset.chunk().map_or(1, |dims| dims[0].clamp(1, 1 << 20));
        let page = (MIN_PAGE / width.max(1)).max(1).next_multiple_of(chunk);
        let (place, field) = (self.place.clone(), field.map(String::from));

        let Some(dtype) = dtype_of(element) else {
            Decoder::new(self, &dataset, &stored, field.as_deref())?;
            return Ok(Series::paged(shape, Kind::Text.into(), page, move |rows| {
                let node = place.open()?;
                let (dataset, selection) = node.select(rows)?;
                Decoder::new(&node, &dataset, &stored, field.as_deref())?
                    .read(Stored::Dataset(&dataset, &selection))
            }));
        };
        let (kind, is_plain) = (Kind::from(dtype), rank == shape.len() && matches!(rank, 1 | 2));
        let numbers = is_plain.then(|| self.numbers(rank)).transpose()?;
        Ok(Series::paged(shape, kind.clone().into(), page, move |rows| {
            let mut column = Column::unset(&kind, false, rows.len() * width)?;
            let out = column.parts_mut().0;
            match &numbers {
                Some(list) if rank == 1 => list.read(0..1, rows, out)?,
                Some(table) => table.read(rows, 0..width, out)?,
                None => {
                    let node = place.open()?;
                    let (dataset, selection) = node.select(rows)?;
                    let native = Datatype::from_descriptor(&stored);
                    let native =
                        field.iter().fold(native, |native, field| ffi::record_of(field, &native?));
                    node.check(native.and_then(|native| {
                        Stored::Dataset(&dataset, &selection).read(&native, out)
                    }))?;
                }
            }
            Ok(column)
        }))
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
