//! Cutting a window into the boxes that are computed at once, and choosing tiles.

use std::ops::Range;

use crate::array::Area;
use crate::matrix::steps;
use crate::stride::Stride;

/// The cells in a tile. A few such fit in the second cache.
const TILE: usize = 1 << 14;
/// A block has no more cells than this, unless a tile does.
const MAX_BLOCK: usize = 1 << 20;
/// The most cells that are held to put blocks into row-major order.
pub(super) const BAND: usize = 1 << 22;

/// Boxes in a grid over some lengths.
pub(super) struct Blocks {
    lens: Vec<usize>,
    extents: Vec<usize>,
    /// How much shorter the first along each axis is.
    phases: Vec<usize>,
    /// The axes, from the one along which blocks follow each other to the slowest.
    order: Vec<usize>,
}

impl Blocks {
    /// In row-major order.
    pub fn new(lens: &[usize], extents: Vec<usize>) -> Self {
        let (phases, order) = (vec![0; lens.len()], (0..lens.len()).rev().collect());
        Self { lens: lens.into(), extents, phases, order }
    }

    /// Over the places of a window, with edges at multiples of `extents` in its positions.
    pub fn aligned(window: &[Stride], extents: Vec<usize>) -> Self {
        let phase = |(stride, &extent): (&Stride, &usize)| match stride.step {
            1 if stride.len > extent => stride.start % extent,
            _ => 0,
        };
        let phases = window.iter().zip(&extents).map(phase).collect();
        Self {
            phases,
            ..Self::new(&Vec::from_iter(window.iter().map(|stride| stride.len)), extents)
        }
    }

    /// The same, going along the axes that are flagged before any others.
    pub fn first_along(mut self, flags: &[bool]) -> Self {
        self.order.sort_by_key(|&axis| !flags[axis]);
        self
    }

    fn along(&self, axis: usize) -> usize {
        (self.lens[axis] + self.phases[axis]).div_ceil(self.extents[axis])
    }

    pub fn len(&self) -> usize {
        (0..self.lens.len()).map(|axis| self.along(axis)).product()
    }

    /// How many neighbours make a stretch of the row-major order.
    pub fn per_band(&self) -> usize {
        let axes = 0..self.lens.len();
        axes.skip_while(|&axis| self.extents[axis] == 1)
            .skip(1)
            .map(|axis| self.along(axis))
            .product()
    }

    /// How many have about `cells` cells. At least one.
    pub fn with_cells(&self, cells: usize) -> usize {
        (cells / self.extents.iter().product::<usize>()).max(1)
    }

    pub fn get(&self, mut number: usize) -> Area {
        let mut area = vec![0..0; self.lens.len()];
        for &axis in &self.order {
            let (count, extent) = (self.along(axis), self.extents[axis]);
            let edge =
                |i: usize| (i * extent).saturating_sub(self.phases[axis]).min(self.lens[axis]);
            area[axis] = edge(number % count)..edge(number % count + 1);
            number /= count;
        }
        area
    }

    /// The least area that holds some blocks.
    pub fn around(&self, numbers: Range<usize>) -> Area {
        let (mut area, last) = (self.get(numbers.start), self.get(numbers.end - 1));
        let mut has_wrapped = false;
        for &axis in self.order.iter().rev() {
            let differs = area[axis] != last[axis];
            area[axis] =
                if has_wrapped { 0..self.lens[axis] } else { area[axis].start..last[axis].end };
            has_wrapped |= differs;
        }
        area
    }

    /// Their numbers, in groups of up to `cells` cells. The groups depend on no number of threads.
    pub fn tasks(&self, cells: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let most = self.with_cells(cells);
        steps(0..self.len(), (self.len() / 64).clamp(self.with_cells(2 * TILE).min(most), most))
    }
}

pub(super) fn cells(area: &[Range<usize>]) -> usize {
    area.iter().map(Range::len).product()
}

/// It saturates, for a shape that is yet to be checked.
pub(super) fn cells_of_shape(shape: &[usize]) -> usize {
    shape.iter().fold(1, |all, &len| all.saturating_mul(len))
}

pub(super) fn window(area: &Area) -> Vec<Stride> {
    area.iter().cloned().map(Stride::from).collect()
}

/// The stretches that `area` takes up in a row-major box of `shape`, in order.
pub(super) fn runs(area: &Area, shape: &[usize]) -> impl Iterator<Item = Range<usize>> {
    let outer = (0..area.len()).rfind(|&axis| area[axis].len() != shape[axis]).unwrap_or(0);
    let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>();
    let (start, len) =
        area.get(outer).map_or((0, 1), |r| (r.start * stride(outer), r.len() * stride(outer)));
    let axes: Vec<_> = (0..outer).rev().map(|axis| (area[axis].clone(), stride(axis))).collect();
    (0..axes.iter().map(|(range, _)| range.len()).product()).map(move |mut number: usize| {
        let mut start = start;
        for (range, stride) in &axes {
            start += (range.start + number % range.len()) * stride;
            number /= range.len();
        }
        start..start + len
    })
}

/// The shape of a block that takes whole tiles of each of some tilings, as far as can be. It is a
/// multiple of any `unit`.
pub(super) fn block_shape(
    window: &[Stride],
    tiles: &[Vec<usize>],
    unit: Option<&[usize]>,
) -> Vec<usize> {
    let lens: Vec<_> = window.iter().map(|stride| stride.len).collect();
    let unit_along = |axis: usize| unit.map_or(1, |unit| unit[axis]);
    let widest = |axis: usize| {
        let places = tiles.iter().map(|tile| tile[axis].div_ceil(window[axis].step.unsigned_abs()));
        places.map(|places| places.min(lens[axis])).fold(unit_along(axis), usize::max)
    };
    let mut extents: Vec<_> = (0..window.len()).map(widest).collect();
    let limit = tiles.iter().map(|tile| tile.iter().product()).fold(MAX_BLOCK, usize::max);
    while extents.iter().product::<usize>() > limit
        && let Some(longest) = extents.iter_mut().max()
    {
        *longest = longest.div_ceil(2);
    }
    for (axis, extent) in extents.iter_mut().enumerate() {
        *extent = extent.next_multiple_of(unit_along(axis));
    }
    grown(extents, &lens, TILE)
}

/// Doubles `extents`, the last first, until they have over half of `cells` cells or all there are.
pub(super) fn grown(mut extents: Vec<usize>, lens: &[usize], cells: usize) -> Vec<usize> {
    for axis in (0..lens.len()).rev() {
        let size =
            |extents: &[usize]| extents.iter().zip(lens).map(|(a, b)| a.min(b)).product::<usize>();
        while extents[axis] < lens[axis] && 2 * size(&extents) <= cells {
            extents[axis] *= 2;
        }
    }
    extents
}

/// Shortens the first `extents` so that a band of such blocks is within [`BAND`].
pub(super) fn banded(mut extents: Vec<usize>, lens: &[usize]) -> Vec<usize> {
    for axis in 0..lens.len() {
        let room = BAND / lens[axis + 1..].iter().product::<usize>().max(1);
        extents[axis] = extents[axis].min(1 << room.max(1).ilog2());
        if room > 0 {
            break;
        }
    }
    extents
}

/// Tiles are about as long along each axis, but that rows are long enough to pack well.
pub(super) fn default_tile(lens: &[usize]) -> Vec<usize> {
    let mut tile: Vec<_> = lens.iter().map(|&len| if len <= 1024 { len } else { 256 }).collect();
    let mut leading: Vec<_> = (0..lens.len() - 1).collect();
    leading.sort_by_key(|&axis| std::cmp::Reverse(lens[axis]));
    let mut room = TILE / tile[lens.len() - 1];
    while let Some(axis) = leading.pop() {
        tile[axis] = lens[axis].min(1 << (room.ilog2() / (leading.len() as u32 + 1)));
        room /= tile[axis];
    }
    let tile = grown(banded(tile, lens), lens, TILE);
    tile.iter().zip(lens).map(|(&extent, &len)| extent.min(len)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn default_tiles_suit_their_shapes() {
        assert_eq!(default_tile(&[5000, 10_000]), [64, 256]);
        assert_eq!(default_tile(&[1 << 30]), [TILE]);
        assert_eq!(default_tile(&[1 << 30, 3]), [4096, 3]);
        assert_eq!(default_tile(&[100, 1 << 30]), [1, TILE]);
        assert_eq!(default_tile(&[7, 5, 3]), [7, 5, 3]);
    }
}
