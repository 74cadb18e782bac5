//! The global order of a sparse array's cells: by space tile, then by coordinates.

use std::ops::{BitOr, Shl, Shr};

use super::schema::{Dim, Schema, nesting};
use crate::column::Column;
use crate::column::kind::float_at;
use crate::runtime::{arbitrary, zeroed};
use crate::{Error, Job, Result};

/// Cells for a task.
const STEP: usize = 1 << 16;

/// Cells in order. Those with the same coordinates go by age, and then by position.
pub(super) struct Sorted {
    pub positions: Vec<u32>,
    /// Whether each has the coordinates of the one before.
    pub is_repeat: Vec<bool>,
}

/// One part of the sort key: what it makes of the ordinals of a column.
struct Part<'a> {
    column: &'a Column,
    map: Map,
    /// No result of `map` is below the first or above the second.
    range: (u64, u64),
}

#[derive(Clone, Copy)]
enum Map {
    Same,
    Tile { origin: u64, extent: u64 },
    InTile { origin: u64, extent: u64 },
    FloatTile { origin: f64, extent: f64 },
}

impl Map {
    #[inline(always)]
    fn apply(self, at: u64) -> u64 {
        match self {
            Self::Same => at,
            Self::Tile { origin, extent } => at.wrapping_sub(origin) / extent,
            Self::InTile { origin, extent } => at.wrapping_sub(origin) % extent,
            Self::FloatTile { origin, extent } => ((float_at(at) - origin) / extent) as u64,
        }
    }

    /// The maps to the tile and to the place in it.
    fn of(dim: &Dim) -> (Option<Self>, Self) {
        match (dim.bounds(), dim.float_extent(), dim.extent()) {
            (Some((low, _)), Some(extent), _) if dim.is_float() => {
                (Some(Self::FloatTile { origin: float_at(low), extent }), Self::Same)
            }
            (Some((origin, _)), _, Some(extent)) => {
                (Some(Self::Tile { origin, extent }), Self::InTile { origin, extent })
            }
            _ => (None, Self::Same),
        }
    }
}

impl<'a> Part<'a> {
    fn new(column: &'a Column, map: Map, (low, high): (u64, u64)) -> Self {
        let range = match map {
            Map::InTile { extent, .. } => (0, extent - 1),
            _ => (map.apply(low), map.apply(high)),
        };
        Self { column, map, range }
    }

    fn bits(&self) -> u32 {
        self.range.1.wrapping_sub(self.range.0).bit_width()
    }
}

pub(super) fn sort(
    schema: &Schema,
    coordinates: &[Column],
    ages: Option<&Column>,
    job: &Job,
) -> Result<Sorted> {
    let (len, dims) = (coordinates[0].len, schema.dims.len());
    if len > u32::MAX as usize {
        return Err(Error::Invalid(format!("{len} cells at once are past the limit of 2^32 - 1")));
    }
    let ranks =
        coordinates.iter().map(|column| rank_strings(column, job)).collect::<Result<Vec<_>>>()?;
    let columns: Vec<_> = coordinates
        .iter()
        .zip(&ranks)
        .map(|(column, ranks)| ranks.as_ref().unwrap_or(column))
        .collect();
    let range = |column: &Column| {
        column.range().0.map_or((0, 0), |(low, high)| (low.number(), high.number()))
    };
    let ranges: Vec<_> = columns.iter().map(|column| range(column)).collect();
    let part = |dim: usize, map| Part::new(columns[dim], map, ranges[dim]);
    let tiles = nesting(schema.tile_order, dims)
        .filter_map(|dim| Some(part(dim, Map::of(&schema.dims[dim]).0?)));
    let cells = nesting(schema.cell_order, dims).map(|dim| part(dim, Map::of(&schema.dims[dim]).1));
    let mut parts: Vec<_> = tiles.chain(cells).collect();
    let age = ages.map(|ages| Part::new(ages, Map::Same, range(ages)));
    let ties = [age.as_ref().map_or(0, Part::bits), len.bit_width()];
    parts.extend(age);

    // Nearly always the whole key, and the position after it, fit in one integer.
    match parts.iter().map(Part::bits).sum::<u32>() + ties[1] {
        ..=64 if parts.iter().all(|part| part.bits() < 64) => {
            sort_packed::<u64>(&parts, len, ties, job)
        }
        ..=128 => sort_packed::<u128>(&parts, len, ties, job),
        _ => sort_wide(&parts, parts.len() - usize::from(ages.is_some()), len, job),
    }
}

fn sort_packed<K>(
    parts: &[Part],
    len: usize,
    [age_bits, position_bits]: [u32; 2],
    job: &Job,
) -> Result<Sorted>
where
    K: bytemuck::Pod
        + Ord
        + Send
        + From<u64>
        + Into<u128>
        + Shl<u32, Output = K>
        + Shr<u32, Output = K>
        + BitOr<Output = K>,
{
    let mut keys = arbitrary::<K>(len)?;
    job.run("sorting", len as u64, keys.chunks_mut(STEP).map(Ok), |number, keys| {
        let cells = number * STEP..number * STEP + keys.len();
        keys.fill(0.into());
        for part in parts {
            let (map, low, bits) = (part.map, part.range.0, part.bits());
            part.column.for_each_ordinal(cells.clone(), |i, at| {
                keys[i] = keys[i] << bits | map.apply(at).wrapping_sub(low).into()
            });
        }
        keys.iter_mut()
            .zip(cells)
            .for_each(|(key, i)| *key = *key << position_bits | (i as u64).into());
        Ok(keys.len() as u64)
    })?;
    sort_by(&mut keys, K::cmp, job)?;
    let place = |key: K| key.into() >> (age_bits + position_bits);
    let positions =
        keys.iter().map(|&key| (key.into() & ((1 << position_bits) - 1)) as u32).collect();
    Ok(Sorted {
        positions,
        is_repeat: (0..len).map(|i| i > 0 && place(keys[i]) == place(keys[i - 1])).collect(),
    })
}

/// The first `places` of the parts tell where a cell is.
fn sort_wide(parts: &[Part], places: usize, len: usize, job: &Job) -> Result<Sorted> {
    let mut keys = arbitrary::<u64>(len * parts.len())?;
    for (at, part) in parts.iter().enumerate() {
        part.column.for_each_ordinal(0..len, |i, ordinal| {
            keys[i * parts.len() + at] = part.map.apply(ordinal)
        });
    }
    let key = |&i: &u32| &keys[i as usize * parts.len()..][..parts.len()];
    let mut positions: Vec<u32> = (0..len as u32).collect();
    sort_by(&mut positions, |a, b| (key(a), a).cmp(&(key(b), b)), job)?;
    let place = |i: usize| &key(&positions[i])[..places];
    Ok(Sorted {
        is_repeat: (0..len).map(|i| i > 0 && place(i) == place(i - 1)).collect(),
        positions,
    })
}

/// For strings, numbers that sort as they do.
fn rank_strings(column: &Column, job: &Job) -> Result<Option<Column>> {
    let Some(strings) = column.strings() else { return Ok(None) };
    let shared = column.range().0.map_or(0, |(low, high)| {
        low.bytes().iter().zip(high.bytes()).take_while(|(a, b)| a == b).count()
    });
    // The first bytes that differ settle most comparisons without a visit to the heap.
    let head = |string: &[u8]| {
        (0..8).fold(0, |head, i| head << 8 | u64::from(*string.get(shared + i).unwrap_or(&0)))
    };
    let mut keyed: Vec<(u64, u32)> = strings.map(head).zip(0..).collect();
    let compare = |a: &(u64, u32), b: &(u64, u32)| {
        a.0.cmp(&b.0).then_with(|| column.string(a.1 as usize).cmp(column.string(b.1 as usize)))
    };
    sort_by(&mut keyed, compare, job)?;
    let mut ranks = zeroed::<u32>(column.len)?;
    for (same, rank) in keyed.chunk_by(|a, b| compare(a, b).is_eq()).zip(0..) {
        same.iter().for_each(|&(_, i)| ranks[i as usize] = rank);
    }
    Ok(Some(ranks.into()))
}

/// Splits at medians, a level at a time, until each thread has stretches of its own to sort.
fn sort_by<T: Send>(
    items: &mut [T],
    compare: impl Fn(&T, &T) -> std::cmp::Ordering + Sync,
    job: &Job,
) -> Result<()> {
    let total = items.len() as u64;
    let mut stretches = vec![items];
    while stretches[0].len() > STEP
        && (stretches.len() < job.threads() || stretches[0].len() > 64 * STEP)
    {
        let halves = job.map("sorting", total, stretches.into_iter().map(Ok), |stretch| {
            let middle = stretch.len() / 2;
            stretch.select_nth_unstable_by(middle, &compare);
            Ok((<[_; 2]>::from(stretch.split_at_mut(middle)), 0))
        })?;
        stretches = halves.into_iter().flatten().collect();
    }
    job.run("sorting", total, stretches.into_iter().map(Ok), |_, stretch| {
        stretch.sort_unstable_by(&compare);
        Ok(stretch.len() as u64)
    })
}
