//! Reading evenly spaced positions of a dense array's numbers, on the calling thread.

use std::ops::Range;

use super::boxes::{Area, rect};
use super::index::{Hit, Indexed, announce};
use super::query::{Meter, Region};
use super::{Array, dense, grid};
use crate::column::block::decode_into;
use crate::column::kind::{Key, Rect};
use crate::column::width;
use crate::expr::Bounds;
use crate::runtime::{Scratch, side_by_side};
use crate::stride::{self, Stride, Window};
use crate::{Order, Result};

impl Array {
    /// The length of a dense array along each axis, and of its tiles.
    pub(crate) fn lens_and_tile(&self) -> (Vec<usize>, Vec<usize>) {
        let lens = self.schema.dims.iter().map(|dim| {
            let (low, high) = dim.bounds().unwrap_or_default();
            let len = (high - low).saturating_add(1);
            (len as usize, dense::tiling(dim).1.min(len) as usize)
        });
        lens.unzip()
    }

    /// Has a server start on a window. A large one is read in order, which needs no telling.
    pub(crate) fn will_read_window(&self, attr: usize, window: &[Stride]) -> Result<()> {
        let cells = window.iter().map(|stride| stride.len).product::<usize>();
        if (1..=1 << 24).contains(&cells) && self.snapshot.location().is_remote() {
            let (mut hits, _) = self.visible(window)?;
            hits.sort_by_key(|hit| hit.age);
            announce(&hits, &[attr]);
        }
        Ok(())
    }

    /// Fills `out`, in row-major order, from an attribute that is never missing.
    pub(crate) fn read_window(
        &self,
        attr: usize,
        window: &[Stride],
        out: &mut [u8],
        meter: &Meter,
    ) -> Result<()> {
        let (attribute, (hits, has_gaps)) = (&self.schema.attrs[attr], self.visible(window)?);
        let (size, shape): (_, Vec<_>) =
            (width(&attribute.kind), window.iter().map(|s| s.len).collect());
        if has_gaps {
            let fill = dense::fill(attribute)?;
            stride::copy(size, Window::whole(fill.bytes(), &[]), false, Window::whole(out, &shape));
        }
        let is_col_major = self.schema.cell_order == Order::ColMajor;
        for Hit { file, tile, .. } in &hits {
            let (extent, area) =
                ([tile.blocks[attr].extent], Area::from_iter(self.area(&tile.rect)));
            meter.add(1, &extent);
            let decode = |out: &mut [u8]| {
                decode_into(file, &file.read(&extent)?[0], &attribute.kind, (out, None)).map(drop)
            };
            if !is_col_major
                && window.iter().zip(&area).all(|(s, range)| *s == range.clone().into())
            {
                decode(out)?;
                continue;
            }
            let mut values = Scratch::new(tile.cells as usize * size)?;
            decode(&mut values)?;
            let sides = window.iter().zip(&area).map(|(stride, range)| {
                let places = stride.within(range);
                (stride.part(&places).counted_from(range.start), Stride::from(places))
            });
            let (from, to): (Vec<_>, Vec<_>) = sides.unzip();
            let from =
                Window { bytes: &values[..], shape: &grid::shape(&tile.rect), strides: &from };
            stride::copy(
                size,
                from,
                is_col_major,
                Window { bytes: out, shape: &shape, strides: &to },
            );
        }
        Ok(())
    }

    /// Around what [`Array::read_window`] would give, from the index alone.
    pub(crate) fn bounds(&self, attr: usize, window: &[Stride]) -> Result<Bounds> {
        let (attribute, (region, wanted)) = (&self.schema.attrs[attr], self.around(window));
        let mut all = Bounds::NONE;
        for (age, fragment) in self.fragments.iter().enumerate().rev() {
            let mut covered = 0;
            for Hit { tile, .. } in fragment.find(&self.snapshot, age, &self.schema, &region)? {
                all = all.union(tile.blocks[attr].bounds(&attribute.kind));
                covered += self.cells_in(window, &tile.rect);
            }
            if covered == wanted {
                return Ok(all);
            }
        }
        let (range, nans) = dense::fill(attribute)?.range();
        Ok(all.union(Bounds::new(range.as_ref(), nans > 0, &attribute.kind)))
    }

    /// The region around a window that is not empty, and the window's number of cells.
    fn around(&self, window: &[Stride]) -> (Region, usize) {
        let spans = rect(&self.schema, &window.iter().map(|stride| stride.span()).collect());
        let cells = window.iter().map(|stride| stride.len).product();
        (Region::new(spans.into_iter().map(|span| vec![span]).collect()), cells)
    }

    fn cells_in(&self, window: &[Stride], rect: &Rect) -> usize {
        window
            .iter()
            .zip(self.area(rect))
            .map(|(stride, range)| stride.within(&range).len())
            .product()
    }

    fn area(&self, rect: &Rect) -> impl Iterator<Item = Range<usize>> {
        self.schema.dims.iter().zip(rect).map(|(dim, (low, high))| {
            let position = |key: &Key| key.number().wrapping_sub(dense::tiling(dim).0) as usize;
            position(low)..position(high).saturating_add(1)
        })
    }

    /// The tiles that show in a window that is not empty, later ones over earlier ones, and whether
    /// they may leave gaps.
    fn visible(&self, window: &[Stride]) -> Result<(Vec<Hit>, bool)> {
        let (region, mut uncovered) = self.around(window);
        let met = self.fragments.iter().enumerate().filter(|(_, f)| region.meets(&f.summary.rect));
        let find = |(age, own): (_, &Indexed)| own.find(&self.snapshot, age, &self.schema, &region);
        let mut hits = Vec::from_iter(side_by_side(met, find)?.into_iter().flatten());
        hits.retain(|hit| self.cells_in(window, &hit.tile.rect) > 0);
        let mut shown = Vec::new();
        for (numbers, mut layers) in dense::layers(&self.schema, hits) {
            let places = |((dim, &number), stride): ((_, &u64), &Stride)| {
                let (number, extent) = (number as usize, dense::tiling(dim).1 as usize);
                stride.within(&(number * extent..(number + 1).saturating_mul(extent))).len()
            };
            let wanted: usize =
                self.schema.dims.iter().zip(&numbers).zip(window).map(places).product();
            let bottom =
                layers.iter().rposition(|hit| self.cells_in(window, &hit.tile.rect) == wanted);
            uncovered -= bottom.map_or(0, |_| wanted);
            shown.extend(layers.drain(bottom.unwrap_or(0)..));
        }
        Ok((shown, uncovered > 0))
    }
}
