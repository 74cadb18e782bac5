//! Writing, reading and consolidating a dense array, one space tile at a time.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use super::grid::{self, Origin, Segment, Target};
use super::index::{Hit, IndexWriter, cells_in};
use super::query::{Meter, Touched};
use super::schema::{Attr, Dim, Schema, nesting};
use super::tile::{Encoded, Encoder, decode_column};
use crate::column::Column;
use crate::column::kind::{Interval, Key, Rect, Scalar, enclose};
use crate::runtime::lock;
use crate::{Error, Job, Order, Result};

/// Cells for a task.
const GRAIN: usize = 1 << 18;

/// The ordinal at which a dimension's tiles start, and their length.
pub(super) fn tiling(dim: &Dim) -> (u64, u64) {
    (dim.bounds().unwrap_or_default().0, dim.extent().unwrap_or(1))
}

fn tile_number((origin, extent): (u64, u64), ordinal: u64) -> u64 {
    ordinal.wrapping_sub(origin) / extent
}

fn space_tile(schema: &Schema, rect: &Rect) -> Vec<u64> {
    schema
        .dims
        .iter()
        .zip(rect)
        .map(|(dim, (low, _))| tile_number(tiling(dim), low.number()))
        .collect()
}

/// Whether `rect` has `cells` cells, all in one space tile.
pub(super) fn is_tile(rect: &Rect, cells: u64, schema: &Schema) -> bool {
    let is_inside = |(dim, (low, high)): (&Dim, &Interval)| {
        low <= high
            && tile_number(tiling(dim), low.number()) == tile_number(tiling(dim), high.number())
    };
    schema.dims.iter().zip(rect).all(is_inside)
        && count(&grid::shape(rect)).is_ok_and(|count| count as u64 == cells)
}

pub(super) fn count(shape: &[usize]) -> Result<usize> {
    let cells = shape.iter().fold(1u128, |cells, &len| cells.saturating_mul(len as u128));
    if cells < 1 << 56 { Ok(cells as usize) } else { Err(Error::OutOfMemory { bytes: cells }) }
}

/// The intervals of one dimension, laid end to end.
pub(super) fn segments(intervals: &[Interval]) -> Vec<Segment> {
    let mut end = 0usize;
    let segment = |(low, high): &Interval| {
        let (at, len) = (end, ((high.number() - low.number()) as usize).saturating_add(1));
        end = end.saturating_add(len);
        Segment { start: low.number(), len, at }
    };
    intervals.iter().map(segment).collect()
}

pub(super) fn len(segments: &[Segment]) -> usize {
    segments.last().map_or(0, |last| last.at.saturating_add(last.len))
}

/// `segments`, cut at the edges of tiles, with the number of each tile.
fn by_tile(dim: &Dim, segments: &[Segment]) -> Vec<(u64, Vec<Segment>)> {
    let ((origin, extent), mut tiles) = (tiling(dim), BTreeMap::<_, Vec<_>>::new());
    for segment in segments {
        for tile in tile_number((origin, extent), segment.start)
            ..=tile_number((origin, extent), segment.last())
        {
            let low = origin + tile * extent;
            tiles
                .entry(tile)
                .or_default()
                .extend(segment.clip(low, low.saturating_add(extent - 1)));
        }
    }
    tiles.into_iter().collect()
}

/// The tiles that make about `cells` cells.
fn tiles_in(cells: usize, schema: &Schema) -> usize {
    let extent = |dim: &Dim| {
        dim.bounds().map_or(1, |(low, high)| tiling(dim).1.min((high - low).saturating_add(1)))
    };
    (cells / schema.dims.iter().map(extent).product::<u64>() as usize).min(1024)
}

/// Adds the cells of `rect`. There is a row-major column for each attribute.
pub(super) fn write(
    schema: &Schema,
    rect: &Rect,
    columns: &[Column],
    writer: &mut IndexWriter,
    job: &Job,
) -> Result<()> {
    let tasks = grid::grouped(parts(schema, rect), tiles_in(GRAIN, schema));
    writer.extend(job, columns[0].len as u64, tasks, |parts| {
        let mut encoder = Encoder::new(schema);
        parts
            .into_iter()
            .map(|part| encode_part(schema, rect, columns, part, &mut encoder))
            .collect()
    })
}

/// `rect`, cut at the edges of space tiles.
pub(super) fn parts(schema: &Schema, rect: &Rect) -> impl Iterator<Item = Rect> + use<> {
    let wholes = schema.dims.iter().zip(grid::whole(rect));
    let cuts: Vec<_> = wholes.map(|(dim, whole)| by_tile(dim, &whole)).collect();
    grid::product(cuts.iter().map(Vec::len).collect(), schema.tile_order).map(move |tile| {
        let parts = cuts.iter().zip(tile).map(|(cuts, i)| cuts[i].1[0]);
        parts.map(|part| (Key::Ordinal(part.start), Key::Ordinal(part.last()))).collect()
    })
}

/// The tile for one of the [`parts`] of `rect`, whose cells are in row-major `columns`.
pub(super) fn encode_part(
    schema: &Schema,
    rect: &Rect,
    columns: &[Column],
    part: Rect,
    encoder: &mut Encoder,
) -> Result<Encoded> {
    if part == *rect && schema.cell_order == Order::RowMajor {
        return Ok(encoder.encode(Some(part), columns));
    }
    let (shape, segments) = (grid::shape(&part), grid::whole(&part));
    let strides = &grid::strides(&grid::shape(rect), Order::RowMajor);
    let tile_strides = grid::strides(&shape, schema.cell_order);
    let cut = |column: &Column| {
        let mut cut = Column::unset(&column.kind, column.validity.is_some(), count(&shape)?)?;
        let origin = Origin { column, rect: Some(rect), strides };
        // SAFETY: no other thread has this target.
        unsafe { Target::new(&mut cut, &tile_strides).copy(&origin, &segments) };
        cut.heap = column.heap.clone();
        Ok(cut)
    };
    Ok(encoder.encode(Some(part), &columns.iter().map(cut).collect::<Result<Vec<_>>>()?))
}

/// The stored tiles in each space tile, the oldest first.
pub(super) type Layers = HashMap<Vec<u64>, Vec<Hit>>;

pub(super) fn layers(schema: &Schema, hits: Vec<Hit>) -> Layers {
    let mut layers = Layers::new();
    hits.into_iter()
        .for_each(|hit| layers.entry(space_tile(schema, &hit.tile.rect)).or_default().push(hit));
    layers
}

/// Reads the cross product of `segments`, in the given order, for each of `attrs`.
pub(super) fn read(
    schema: &Schema,
    segments: &[Vec<Segment>],
    attrs: &[usize],
    order: Order,
    hits: Vec<Hit>,
    job: &Job,
) -> Result<(Vec<Column>, Touched)> {
    super::index::announce(&hits, attrs);
    let shape: Vec<_> = segments.iter().map(|segments| len(segments)).collect();
    let (cells, strides, layers) =
        (count(&shape)?, grid::strides(&shape, order), layers(schema, hits));
    let unset =
        |&attr: &usize| Column::unset(&schema.attrs[attr].kind, schema.attrs[attr].nullable, cells);
    let mut columns = attrs.iter().map(unset).collect::<Result<Vec<_>>>()?;
    if cells == 0 || attrs.is_empty() {
        return Ok((columns, Touched::default()));
    }
    let fills = attrs.iter().map(|&attr| fill(&schema.attrs[attr])).collect::<Result<Vec<_>>>()?;
    // The fill value's view points at the start of the heap.
    let heaps: Vec<_> = fills.iter().map(|fill| Mutex::new(fill.heap.to_vec())).collect();
    let targets: Vec<_> = columns.iter_mut().map(|column| Target::new(column, &strides)).collect();
    let (meter, everywhere) = (Meter::default(), vec![0; shape.len()]);

    let cuts: Vec<_> =
        schema.dims.iter().zip(segments).map(|(dim, segments)| by_tile(dim, segments)).collect();
    let paint = |tile: Vec<usize>| {
        let (numbers, parts): (Vec<_>, Vec<_>) =
            cuts.iter().zip(tile).map(|(cuts, i)| cuts[i].clone()).unzip();
        let layers = layers.get(&numbers).map_or(&[][..], Vec::as_slice);
        let covers = |hit: &Hit| {
            let inside = |((low, high), parts): (&Interval, &Vec<Segment>)| {
                parts.iter().all(|part| low.number() <= part.start && part.last() <= high.number())
            };
            hit.tile.rect.iter().zip(&parts).all(inside)
        };
        // SAFETY: each cell of the result lies in one space tile, and each of those has one task.
        let copy = |target: &Target, origin: Origin| unsafe { target.copy(&origin, &parts) };
        let bottom = layers.iter().rposition(covers);
        if bottom.is_none() {
            targets.iter().zip(&fills).for_each(|(target, column)| {
                copy(target, Origin { column, rect: None, strides: &everywhere })
            });
        }
        for Hit { file, tile, .. } in &layers[bottom.unwrap_or(0)..] {
            let extents: Vec<_> = attrs.iter().map(|&attr| tile.blocks[attr].extent).collect();
            meter.add(1, &extents);
            let strides = &grid::strides(&grid::shape(&tile.rect), schema.cell_order);
            for (i, block) in file.read(&extents)?.iter().enumerate() {
                let field = schema.field(shape.len() + attrs[i]);
                let mut column = decode_column(file, block, field, tile.cells)?;
                column.move_strings(&mut lock(&heaps[i]));
                copy(&targets[i], Origin { column: &column, rect: Some(&tile.rect), strides });
            }
        }
        Ok(())
    };
    let counts: Vec<_> = cuts.iter().map(Vec::len).collect();
    let total: usize = counts.iter().product();
    // Long tasks keep threads off each other's huge pages.
    let per_task = (total / (4 * job.threads()))
        .clamp(tiles_in(GRAIN, schema) / 8, 8 * tiles_in(GRAIN, schema));
    let tasks = grid::grouped(grid::product(counts, order), per_task).map(Ok);
    job.run("reading", total as u64, tasks, |_, tiles| {
        tiles.into_iter().map(|tile| paint(tile).map(|()| 1)).sum()
    })?;

    columns
        .iter_mut()
        .zip(heaps)
        .for_each(|(column, heap)| column.heap = std::mem::take(&mut *lock(&heap)).into());
    Ok((columns, meter.total()))
}

pub(super) fn fill(attr: &Attr) -> Result<Column> {
    let mut fill = Column::from_keys(&attr.kind, attr.fill_key().into_iter())?;
    // Keys have one zero.
    if let Some(Scalar::Float(zero @ 0.0)) = attr.fill {
        fill = Column::from(vec![zero]).conform(&attr.name, &attr.kind, false).unwrap_or(fill);
    }
    fill.validity = attr.nullable.then(|| vec![attr.fill.is_some().into()]);
    Ok(fill)
}

/// The coordinate along `dim` of each cell of a row-major result.
pub(super) fn coordinates(
    schema: &Schema,
    segments: &[Vec<Segment>],
    dim: usize,
) -> Result<Column> {
    let shape: Vec<_> = segments.iter().map(|segments| len(segments)).collect();
    let (kind, cells) = (&schema.dims[dim].kind, count(&shape)?);
    let mut column = Column::unset(kind, false, cells)?;
    if cells > 0 {
        let keys: Vec<_> =
            segments[dim].iter().flat_map(|s| s.start..=s.last()).map(Key::Ordinal).collect();
        let along: Vec<_> = (0..shape.len()).map(|i| usize::from(i == dim)).collect();
        let all: Vec<_> = shape.iter().map(|&len| vec![Segment { start: 0, len, at: 0 }]).collect();
        let origin = Origin {
            column: &Column::from_keys(kind, keys.into_iter())?,
            rect: None,
            strides: &along,
        };
        // SAFETY: no other thread has this target.
        unsafe {
            Target::new(&mut column, &grid::strides(&shape, Order::RowMajor)).copy(&origin, &all)
        };
    }
    Ok(column)
}

/// Adds one tile for each space tile that has any. Fill values go into its gaps, which is safe only
/// because `hits` are all there is: nothing older can lie beneath.
pub(super) fn consolidate(
    schema: &Schema,
    hits: Vec<Hit>,
    writer: &mut IndexWriter,
    job: &Job,
) -> Result<()> {
    let cells = hits.iter().map(|hit| hit.tile.cells).sum();
    let per_task = tiles_in(cells_in(4 << 20, &hits).min(GRAIN), schema);
    let mut layers: Vec<_> = layers(schema, hits).into_iter().collect();
    layers.sort_by_cached_key(|(tile, _)| {
        nesting(schema.tile_order, tile.len()).map(|dim| tile[dim]).collect::<Vec<_>>()
    });
    let (attrs, alone): (Vec<_>, _) =
        ((0..schema.attrs.len()).collect(), Job::new().with_threads(1));
    writer.extend(job, cells, grid::grouped(layers.into_iter(), per_task), |tiles| {
        let mut encoder = Encoder::new(schema);
        let encode = |(_, hits): (_, Vec<Hit>)| {
            let rect = enclose(hits.iter().map(|hit| &hit.tile.rect)).unwrap_or_default();
            let (columns, _) =
                read(schema, &grid::whole(&rect), &attrs, schema.cell_order, hits, &alone)?;
            Ok(encoder.encode(Some(rect), &columns))
        };
        tiles.into_iter().map(encode).collect()
    })
}
