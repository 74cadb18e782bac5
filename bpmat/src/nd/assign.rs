//! Setting some cells of an array.

use std::ops::Range;

use super::blocks::{self, Blocks};
use super::create::stored_area;
use super::evaluate::{GRAIN, Plan};
use super::expr::Lazy;
use super::index::Item;
use super::{Expr, Function, Index, NdArray, Term};
use crate::array::{Area, BoxWriter};
use crate::expr::show_shape;
use crate::stride::{self, Stride, Window};
use crate::{Error, Job, Result};

impl NdArray {
    /// Sets some cells, or with no indices all, to `values`, which are broadcast and cast as in
    /// NumPy and may be made of this array. Records set the fields that have their names, and plain
    /// numbers set every field.
    ///
    /// On disk, this is one durable commit on top of the newest version.
    pub fn assign(&mut self, indices: &[Index], values: &Expr, job: &Job) -> Result<()> {
        if values.lazy()?.mask.is_some() {
            let values = values.compute(&[], &Default::default(), job)?;
            return self.assign(indices, &values.expr(), job);
        }
        self.set(Item::new(indices, &self.shape)?, values.lazy()?, None, job)
    }

    /// As [`NdArray::assign`], with one value, for the cells where bools of this shape are true.
    pub fn assign_where(&mut self, condition: &Expr, value: &Expr, job: &Job) -> Result<()> {
        let (matches, value) = (self.expr().filter(condition)?, value.lazy()?);
        if !value.shape().is_empty() {
            let cause = "where a condition holds, only one value can be set: use where for more";
            return Err(Error::Invalid(cause.into()));
        }
        self.set(Item::new(&[], &self.shape)?, value, matches.lazy()?.mask.as_ref(), job)
    }

    fn set(&mut self, item: Item, given: &Lazy, mask: Option<&Term>, job: &Job) -> Result<()> {
        check_shapes(given.shape(), &item.shape())?;
        if given.numbers().is_err() {
            given.names().into_iter().try_for_each(|name| self.expr().field(name).map(drop))?;
        }
        let mut array = self.writable()?;
        let old = Self { array: array.clone().into(), ..self.clone() }.expr();
        let (mut changed, mut terms) = (Vec::new(), Vec::new());
        for (field, (name, old)) in old.lazy()?.fields.iter().enumerate() {
            if let Ok(term) = given.numbers().or_else(|_| given.field(name)) {
                changed.push(field);
                let term = term.cast(old.dtype())?;
                terms.push(match mask {
                    Some(mask) => Term::call(Function::Where, [mask.clone(), term, old.clone()])?,
                    None => term,
                });
            }
        }
        if item.lens().contains(&0) {
            return Ok(());
        }

        let (new, old) = (Plan::new(&terms)?, Plan::new(old.lazy()?.terms())?);
        // A fragment has whole boxes of every field, so what lies between is written again.
        let is_partial =
            changed.len() < old.programs.len() || item.window.iter().any(|s| s.step != 1);
        let tiles: Vec<_> =
            new.tiles(&item.shape()).iter().map(|tile| item.in_array(tile)).collect();
        let around: Vec<_> = item.window.iter().map(|stride| Stride::from(stride.span())).collect();
        let blocks =
            Blocks::aligned(&around, blocks::block_shape(&around, &tiles, Some(&self.tile())));

        let make = |block| {
            let spans =
                around.iter().zip(blocks.get(block)).map(|(all, places)| all.part(&places).span());
            let places: Area =
                item.window.iter().zip(spans).map(|(s, span)| s.within(&span)).collect();
            if blocks::cells(&places) == 0 {
                return Ok(None);
            }
            let positions = item.part(&places);
            let area: Area = positions.iter().map(|stride| stride.span()).collect();
            let values = new.run_all(&blocks::window(&item.in_result(&places)))?;
            if !is_partial {
                return Ok(Some((stored_area(area), values)));
            }
            let lens = |area: &Area| Vec::from_iter(area.iter().map(Range::len));
            let mut columns = old.run_all(&blocks::window(&area))?;
            let to: Vec<_> = positions.iter().map(|s| s.counted_from(s.span().start)).collect();
            for (values, &field) in values.iter().zip(&changed) {
                let to = Window {
                    bytes: columns[field].parts_mut().0,
                    shape: &lens(&area),
                    strides: &to,
                };
                let size = crate::column::width(values.kind());
                stride::copy(size, Window::whole(values.bytes(), &lens(&places)), false, to);
            }
            Ok(Some((stored_area(area), columns)))
        };
        let cells = around.iter().map(|stride| stride.len).product();
        let fill = |writer: &mut BoxWriter| writer.compute(cells, blocks.tasks(GRAIN), make, job);
        array.write_boxes(is_partial || mask.is_some(), fill)?;
        self.array = array.into();
        if self.is_cluttered() { self.consolidate(job) } else { Ok(()) }
    }

    /// Memory keeps no history, so covered cells are only waste there, and each fragment slows the
    /// next assignment. This bounds both at about the cost of rewriting the array.
    fn is_cluttered(&self) -> bool {
        let (fragments, cells) = (self.array.fragments(), self.shape.iter().product::<usize>());
        let (count, written) =
            (fragments.len(), fragments.map(|(cells, _)| cells as usize).sum::<usize>());
        !self.is_on_disk && (written >= 2 * cells || (count > 16 && 256 * count * count > written))
    }
}

fn check_shapes(given: &[usize], wanted: &[usize]) -> Result<()> {
    let padded = wanted.iter().rev().chain(std::iter::repeat(&1));
    if given.iter().rev().zip(padded).all(|(given, wanted)| given == wanted || *given == 1) {
        return Ok(());
    }
    let (given, wanted) = (show_shape(given), show_shape(wanted));
    Err(Error::Invalid(format!("values of the shape {given} don't broadcast to {wanted}")))
}
