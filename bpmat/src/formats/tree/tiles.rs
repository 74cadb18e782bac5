//! Reading rectangles from an array that is stored in equal tiles.

use std::ops::Range;
use std::sync::Arc;

use super::tile_cache::TileCache;
use crate::Result;
use crate::runtime::Scratch;

/// Rows and columns.
pub type Rect = [Range<usize>; 2];

/// Counts a list as one row.
pub fn as_2d<T: Copy>(dims: &[T], row: T) -> Option<[T; 2]> {
    match *dims {
        [cols] => Some([row, cols]),
        [rows, cols] => Some([rows, cols]),
        _ => None,
    }
}

pub struct Tiles {
    /// The shape of each.
    pub shape: [usize; 2],
    /// The number in a row of them.
    pub across: usize,
    /// Bytes per value.
    pub size: usize,
    cache: TileCache,
}

/// The share that one tile has of a rectangle.
pub struct Part<'a> {
    tiles: &'a Tiles,
    pub number: usize,
    rect: Rect,
    /// Where it goes, in rows of `width` values.
    out: &'a mut [u8],
    width: usize,
}

impl Tiles {
    /// `None` if a tile is empty, or past the limit of 4 GiB.
    pub fn new(whole: [usize; 2], shape: [usize; 2], size: usize) -> Option<Self> {
        let bytes = shape[0].checked_mul(shape[1])?.checked_mul(size)?;
        (1..=u32::MAX as usize).contains(&bytes).then(|| Self::unchecked(whole, shape, size))
    }

    /// An array that is all one tile, which is only ever [copied from](Part::copy).
    pub fn single(whole: [usize; 2], size: usize) -> Self {
        Self::unchecked(whole, whole.map(|len| len.max(1)), size)
    }

    fn unchecked(whole: [usize; 2], shape: [usize; 2], size: usize) -> Self {
        Self { shape, across: whole[1].div_ceil(shape[1]), size, cache: TileCache::new() }
    }

    /// Has `fill` fill each tile's part of `out`, until it returns `false`. Tells if it never did.
    pub fn read(
        &self,
        [rows, cols]: &Rect,
        out: &mut [u8],
        fill: impl Fn(Part) -> Result<bool>,
    ) -> Result<bool> {
        for (tile_row, tile_rows, out_row) in split(rows, self.shape[0]) {
            for (tile_col, tile_cols, out_col) in split(cols, self.shape[1]) {
                let (number, width) = (tile_row * self.across + tile_col, cols.len());
                let out = &mut out[(out_row * width + out_col) * self.size..];
                let rect = [tile_rows.clone(), tile_cols];
                if !fill(Part { tiles: self, number, rect, out, width })? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}

impl Part<'_> {
    fn is_one_piece(&self) -> bool {
        let [rows, cols] = &self.rect;
        rows.len() == 1 || [self.tiles.shape[1], self.width] == [cols.len(); 2]
    }

    /// Fills it with `read`, which gives the tile's bytes from an offset on.
    pub fn copy(self, read: impl Fn(usize, &mut [u8]) -> Result<()>) -> Result<()> {
        let ([rows, cols], Tiles { size, shape, .. }) = (&self.rect, self.tiles);
        let step = if self.is_one_piece() { rows.len() } else { 1 };
        for (i, row) in rows.clone().enumerate().step_by(step) {
            let out = &mut self.out[i * self.width * size..][..step * cols.len() * size];
            read((row * shape[1] + cols.start) * size, out)?;
        }
        Ok(())
    }

    /// Fills it with `decode`, which gives the whole tile. One that is only partly wanted is kept.
    pub fn decode(self, decode: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<()> {
        let Tiles { shape, size, cache, .. } = self.tiles;
        let (len, is_whole) =
            (shape[0] * shape[1] * size, self.rect.clone().map(|r| r.len()) == *shape);
        if is_whole && self.is_one_piece() {
            return decode(&mut self.out[..len]);
        }
        let tile = match cache.get(self.number) {
            Some(tile) => tile,
            None => {
                let mut tile = Scratch::new(len)?;
                decode(&mut tile)?;
                let tile = Arc::new(tile);
                if !is_whole {
                    cache.put(self.number, tile.clone());
                }
                tile
            }
        };
        self.copy(|from, out| {
            out.copy_from_slice(&tile[from..][..out.len()]);
            Ok(())
        })
    }
}

/// For each tile along an axis that `range` meets: its number, the part of it that is met, and
/// where that part is within `range`.
fn split(range: &Range<usize>, step: usize) -> impl Iterator<Item = (usize, Range<usize>, usize)> {
    (range.start / step..range.end.div_ceil(step)).map(move |number| {
        let origin = number * step;
        let (start, end) = (range.start.max(origin), range.end.min(origin + step));
        (number, start - origin..end - origin, start - range.start)
    })
}
