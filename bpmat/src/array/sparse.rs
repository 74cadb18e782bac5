//! Writing the cells of a sparse array.

use super::index::IndexWriter;
use super::order::{Sorted, sort};
use super::query::outside;
use super::schema::Schema;
use super::tile::Encoder;
use crate::column::Column;
use crate::column::kind::Key;
use crate::{Error, Job, Result};

/// Cells for a task.
pub(super) const GRAIN: usize = 1 << 16;

/// Checks the coordinates of cells in any order, and adds them. There is a column for each field.
pub(super) fn write(
    schema: &Schema,
    columns: &[Column],
    writer: &mut IndexWriter,
    job: &Job,
) -> Result<()> {
    let coordinates = &columns[..schema.dims.len()];
    for (dim, column) in schema.dims.iter().zip(coordinates) {
        let Some((low, high)) = dim.bounds() else { continue };
        let (range, nans) = column.range();
        if nans > 0 {
            return Err(outside(dim, &f64::NAN.into()));
        }
        if let Some(key) = range
            .into_iter()
            .flat_map(<[Key; 2]>::from)
            .find(|key| !(low..=high).contains(&key.number()))
        {
            return Err(outside(dim, &key.to_scalar(&dim.kind)));
        }
    }
    let Sorted { positions, is_repeat } = sort(schema, coordinates, None, job)?;
    if let Some(i) =
        is_repeat.iter().position(|&is_repeat| is_repeat).filter(|_| !schema.allows_duplicates)
    {
        let show =
            |column: &Column| column.key(positions[i] as usize).to_scalar(&column.kind).to_string();
        let place = coordinates.iter().map(show).collect::<Vec<_>>().join(", ");
        return Err(Error::Invalid(format!(
            "two cells are at ({place}), and the array allows no duplicates"
        )));
    }
    append(schema, columns, &positions, writer, job)
}

/// Adds the cells at `positions`, which are in global order.
pub(super) fn append(
    schema: &Schema,
    columns: &[Column],
    positions: &[u32],
    writer: &mut IndexWriter,
    job: &Job,
) -> Result<()> {
    writer.extend(
        job,
        positions.len() as u64,
        positions.chunks(GRAIN.next_multiple_of(schema.capacity)),
        |positions| {
            let mut encoder = Encoder::new(schema);
            let encode = |positions| {
                let tile = columns
                    .iter()
                    .map(|column| column.gather(positions))
                    .collect::<Result<Vec<_>>>()?;
                Ok(encoder.encode(None, &tile))
            };
            positions.chunks(schema.capacity).map(encode).collect()
        },
    )
}
