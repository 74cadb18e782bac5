//! Reading evenly spaced positions of a dense array's numbers, on the calling thread.

use std::ops::Range;

use super::boxes::{Area, rect};
use super::index::Hit;
use super::query::{Meter, Region};
use super::{Array, dense, grid};
use crate::column::block::decode_into;
use crate::column::kind::Rect;
use crate::column::width;
use crate::expr::Bounds;
use crate::runtime::Scratch;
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

    /// Fills `out`, in row-major order, from an attribute that is never missing.
    pub(crate) fn read_window(
        &self,
        attr: usize,
        window: &[Stride],
        out: &mut [u8],
        meter: &Meter,
    ) -> Result<()> {
        let (attribute, (hits, has_gaps)) = (&self.schema.attrs[attr], self.visible(window)?);
        let (size, shape): (_, Vec<_>) = (width(&attribute.kind), window.iter().map(|s| s.len).collect());
        if has_gaps {
            let fill = dense::fill(attribute)?;
            stride::copy(size, Window::whole(fill.bytes(), &[]), false, Window::whole(out, &shape));
        }
        let is_col_major = self.schema.cell_order == Order::ColMajor;
        for Hit { file, tile, .. } in &hits {
            let (extent, area) = ([tile.blocks[attr].extent], self.area(&tile.rect));
            meter.add(1, &extent);
            let decode = |out: &mut [u8]| {
                decode_into(file, &file.read(&extent)?[0], &attribute.kind, (out, None)).map(drop)
            };
            if !is_col_major && window.iter().zip(&area).all(|(s, range)| *s == range.clone().into()) {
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
            let from = Window { bytes: &values[..], shape: &grid::shape(&tile.rect), strides: &from };
            stride::copy(size, from, is_col_major, Window { bytes: out, shape: &shape, strides: &to });
        }
        Ok(())
    }

    /// Around what [`Array::read_window`] would give, from the index alone.
    pub(crate) fn bounds(&self, attr: usize, window: &[Stride]) -> Result<Bounds> {
        let (attribute, (hits, has_gaps)) = (&self.schema.attrs[attr], self.visible(window)?);
        let mut all = Bounds::NONE;
        if has_gaps {
            let (range, nans) = dense::fill(attribute)?.range();
            all = Bounds::new(range.as_ref(), nans > 0, &attribute.kind);
        }
        let each = hits.iter().map(|hit| hit.tile.blocks[attr].bounds(&attribute.kind));
        Ok(each.fold(all, Bounds::union))
    }

    fn area(&self, rect: &Rect) -> Area {
        let ends = self.schema.dims.iter().zip(rect).zip(grid::shape(rect));
        let range = |((dim, (low, _)), len): ((_, &crate::column::kind::Interval), usize)| {
            let start = low.number().wrapping_sub(dense::tiling(dim).0) as usize;
            start..start.saturating_add(len)
        };
        ends.map(range).collect()
    }

    /// The tiles that show in a window that is not empty, later ones over earlier ones, and whether
    /// they may leave gaps.
    fn visible(&self, window: &[Stride]) -> Result<(Vec<Hit>, bool)> {
        let spans = window.iter().map(|stride| stride.span()).collect();
        let region = Region::new(rect(&self.schema, &spans).into_iter().map(|i| vec![i]).collect());
        let cells_in = |area: &[Range<usize>]| -> usize {
            window.iter().zip(area).map(|(stride, range)| stride.within(range).len()).product()
        };
        let mut hits = Vec::new();
        for (age, fragment) in self.fragments.iter().enumerate() {
            if region.meets(&fragment.summary.rect) {
                hits.extend(fragment.find(&self.snapshot, age, &self.schema, &region)?);
            }
        }
        hits.retain(|hit| cells_in(&self.area(&hit.tile.rect)) > 0);

        let (mut shown, mut uncovered) = (Vec::new(), window.iter().map(|s| s.len).product::<usize>());
        for (numbers, mut layers) in dense::layers(&self.schema, hits) {
            let range = |(dim, &number): (_, &u64)| {
                let (number, extent) = (number as usize, dense::tiling(dim).1 as usize);
                number * extent..(number + 1).saturating_mul(extent)
            };
            let wanted = cells_in(&self.schema.dims.iter().zip(&numbers).map(range).collect::<Area>());
            let bottom = layers.iter().rposition(|hit| cells_in(&self.area(&hit.tile.rect)) == wanted);
            uncovered -= bottom.map_or(0, |_| wanted);
            shown.extend(layers.drain(bottom.unwrap_or(0)..));
        }
        Ok((shown, uncovered > 0))
    }
}
