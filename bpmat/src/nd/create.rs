//! Making arrays, in memory or on disk.

use std::ops::Range;

use super::NdArray;
use super::array::{SHAPE, stored_lens};
use super::blocks::{self, BAND, Blocks};
use crate::array::{Area, Array, Attr, BoxWriter, Dim, Metadata, Schema};
use crate::codec::tile::Codec;
use crate::expr::{Term, show_shape};
use crate::fragment::{Fragment, Site};
use crate::{Column, DType, Error, Job, Location, Progress, Result, Scalar, Value};

/// Where and how a new array is stored. By default it is in memory.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Its place on disk, or in a bucket.
    pub location: Option<Location>,
    /// Whether it may become a new version of an array that is there.
    pub overwrite: bool,
    /// How it is compressed.
    pub codec: Codec,
    /// The shape of its tiles.
    pub tile: Option<Vec<usize>>,
}

impl Options {
    /// For an array that is not in memory.
    pub fn at(location: impl Into<Location>) -> Self {
        Self { location: Some(location.into()), ..Self::default() }
    }

    pub(super) fn tile_for(&self, shape: &[usize]) -> Result<Vec<usize>> {
        // Refuses a shape that is too large.
        Term::leaf((), DType::U8, shape)?;
        let lens = stored_lens(shape);
        match &self.tile {
            Some(tile) if tile.len() != shape.len() || tile.contains(&0) => {
                let (tile, shape) = (show_shape(tile), show_shape(shape));
                Err(Error::Invalid(format!("the shape {shape} can't have tiles of {tile}")))
            }
            Some(tile) if !tile.is_empty() => {
                Ok(tile.iter().zip(lens).map(|(&a, b)| a.min(b)).collect())
            }
            _ => Ok(blocks::default_tile(&lens)),
        }
    }

    pub(super) fn schema(
        &self,
        shape: &[usize],
        attrs: impl Iterator<Item = Attr>,
    ) -> Result<Schema> {
        let (lens, tile) = (stored_lens(shape), self.tile_for(shape)?);
        let dim = |(axis, (&len, extent)): (usize, (&usize, usize))| {
            Dim::new(&format!("__dim_{axis}"), DType::U64, 0, len as u64 - 1)
                .with_tile(extent as u64)
        };
        let dims = lens.iter().zip(tile).enumerate().map(dim).collect();
        Schema::dense(dims, attrs.map(|attr| Attr { codec: self.codec, ..attr }).collect())
            .complete()
    }

    pub(super) fn site(&self) -> Result<Site> {
        Array::site(self.location.as_ref(), self.refusal())
    }

    pub(super) fn refusal(&self) -> Option<&'static str> {
        (!self.overwrite).then_some("to replace it, pass mode=\"w\" or set overwrite")
    }
}

impl NdArray {
    /// An array whose cells are all alike, and take no space. Each field comes with its value.
    pub fn full(
        shape: &[usize],
        fields: &[(String, DType, Scalar)],
        options: &Options,
    ) -> Result<Self> {
        let attr = |(name, dtype, value): &(String, DType, Scalar)| Attr {
            fill: Some(value.clone()),
            ..Attr::new(name, *dtype)
        };
        Self::build(shape, fields.iter().map(attr), options, |_| Ok(()))
    }

    /// An array of what `read` gives for each of some boxes: a row-major column for each field.
    /// The boxes follow each other in row-major order, and have a few million cells each.
    pub fn from_fn(
        shape: &[usize],
        fields: &[(String, DType)],
        options: &Options,
        job: &Job,
        mut read: impl FnMut(&[Range<usize>]) -> Result<Vec<Column>>,
    ) -> Result<Self> {
        let (lens, tile) = (stored_lens(shape), options.tile_for(shape)?);
        let mut band = tile.clone();
        let first = tile.iter().position(|&extent| extent > 1).unwrap_or(tile.len() - 1);
        band[first + 1..].copy_from_slice(&lens[first + 1..]);
        let record = fields.iter().map(|(_, dtype)| dtype.size()).sum::<usize>().max(8);
        let bands = Blocks::new(&lens, blocks::grown(band, &lens, BAND * 4 / record));

        Self::build(shape, attrs(fields), options, |writer| {
            for number in 0..bands.len() {
                let (area, total) = (bands.get(number), bands.len() as u64);
                job.report(Progress { stage: "storing", done: number as u64, total })?;
                let columns = conform(read(&area[..shape.len()])?, fields, blocks::cells(&area))?;
                writer.write(&area, &columns, job)?;
            }
            Ok(())
        })
    }

    /// An array of the first of `values`, in row-major order.
    pub fn from_values<T: Value>(
        shape: &[usize],
        values: impl IntoIterator<Item = T>,
        options: &Options,
        job: &Job,
    ) -> Result<Self> {
        let mut values = values.into_iter();
        Self::from_fn(shape, &[(String::new(), T::DTYPE)], options, job, |area| {
            Ok(vec![Vec::from_iter(values.by_ref().take(blocks::cells(area))).into()])
        })
    }

    /// `fill` is called only if there are cells.
    pub(super) fn build(
        shape: &[usize],
        attrs: impl Iterator<Item = Attr>,
        options: &Options,
        fill: impl FnOnce(&mut BoxWriter) -> Result<()>,
    ) -> Result<Self> {
        let (schema, site) = (options.schema(shape, attrs)?, options.site()?);
        let fill = |writer: &mut BoxWriter| if shape.contains(&0) { Ok(()) } else { fill(writer) };
        let fragments = BoxWriter::run(&**site.store(), &schema, fill)?;
        Self::publish(site, &schema, shape, fragments, options.location.is_some())
    }

    pub(super) fn publish(
        site: Site,
        schema: &Schema,
        shape: &[usize],
        fragments: Vec<Fragment>,
        is_on_disk: bool,
    ) -> Result<Self> {
        let odd_shape = (stored_lens(shape) != shape).then(|| {
            (SHAPE, Metadata::Tuple(shape.iter().map(|&len| (len as u64).into()).collect()))
        });
        Self::new(Array::publish(site, schema, odd_shape, fragments)?, is_on_disk)
    }
}

pub(super) fn attrs(fields: &[(String, DType)]) -> impl Iterator<Item = Attr> {
    fields.iter().map(|(name, dtype)| Attr::new(name, *dtype))
}

/// An area of an array, as one of its domain.
pub(super) fn stored_area(area: Area) -> Area {
    if area.is_empty() { vec![0..1] } else { area }
}

pub(super) fn conform(
    columns: Vec<Column>,
    fields: &[(String, DType)],
    cells: usize,
) -> Result<Vec<Column>> {
    if columns.len() != fields.len() || columns.iter().any(|column| column.len() != cells) {
        let (lens, count): (Vec<_>, _) = (columns.iter().map(Column::len).collect(), fields.len());
        return Err(Error::Invalid(format!(
            "a box needs {cells} values for each of {count} fields, but got {lens:?}"
        )));
    }
    let pairs = columns.into_iter().zip(fields);
    pairs.map(|(column, (name, dtype))| column.conform(name, &(*dtype).into(), false)).collect()
}
