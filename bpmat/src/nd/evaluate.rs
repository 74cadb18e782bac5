//! Computing an expression a block at a time, into memory or into an array.

use ndarray::ArrayD;

use super::blocks::{self, Blocks};
use super::create::{attrs, stored_area};
use super::index::Item;
use super::operand::Source;
use super::{Expr, Index, NdArray, Options, Program, Term, filter};
use crate::array::{Cells, Meter};
use crate::runtime::Disjoint;
use crate::stride::Stride;
use crate::{Column, Error, Job, Result, Value};

/// Cells for a task whose result waits for its turn.
pub(super) const GRAIN: usize = 1 << 18;
/// Cells for a task that fills memory. Long ones keep threads off each other's huge pages.
const LONG_GRAIN: usize = 1 << 21;

/// Some terms of one shape, ready to run.
pub(super) struct Plan {
    pub programs: Vec<Program>,
    pub meter: Meter,
}

impl Plan {
    pub fn new<'a>(terms: impl IntoIterator<Item = &'a Term>) -> Result<Self> {
        let programs = terms.into_iter().map(Program::new).collect::<Result<_>>()?;
        Ok(Self { programs, meter: Meter::default() })
    }

    /// The tiles of the arrays that are not broadcast, if the terms have this `shape`.
    pub fn tiles(&self, shape: &[usize]) -> Vec<Vec<usize>> {
        let operands = self.programs.iter().flat_map(Program::inputs);
        let tiles = operands.filter_map(|operand| match &operand.source {
            Source::Array(array, _)
                if array.shape().iter().product::<usize>() == shape.iter().product::<usize>() =>
            {
                Some([vec![1; shape.len()], array.tile()].concat().split_off(array.shape().len()))
            }
            _ => None,
        });
        tiles.collect()
    }

    /// Blocks that suit its arrays, for a window of that shape.
    pub fn blocks(&self, window: &[Stride], shape: &[usize]) -> Blocks {
        Blocks::aligned(window, blocks::block_shape(window, &self.tiles(shape), None))
    }

    /// The values of one of the terms, in row-major order.
    pub fn run(&self, term: usize, window: &[Stride]) -> Result<Column> {
        let cells = window.iter().map(|stride| stride.len).product();
        self.programs[term].run(cells, |operand, out| operand.read(window, out, &self.meter))
    }

    pub fn run_all(&self, window: &[Stride]) -> Result<Vec<Column>> {
        (0..self.programs.len()).map(|term| self.run(term, window)).collect()
    }

    fn read(&self, item: &Item, shape: &[usize], job: &Job) -> Result<Vec<Column>> {
        let (blocks, lens) = (self.blocks(&item.window, shape), item.lens());
        if blocks.len() <= 1 {
            return self.run_all(&item.window);
        }
        self.programs
            .iter()
            .flat_map(Program::inputs)
            .try_for_each(|one| one.will_read(&item.window))?;
        let unset = |program: &Program| {
            Column::unset(&program.dtype().into(), false, lens.iter().product())
        };
        let mut columns = self.programs.iter().map(unset).collect::<Result<Vec<_>>>()?;
        let targets: Vec<_> = columns.iter_mut().map(|c| Disjoint::new(c.parts_mut().0)).collect();
        job.run("computing", blocks.len() as u64, blocks.tasks(LONG_GRAIN).map(Ok), |_, task| {
            for area in task.clone().map(|number| blocks.get(number)) {
                for (term, target) in targets.iter().enumerate() {
                    let values = self.run(term, &item.part(&area))?;
                    // SAFETY: blocks don't overlap, and each has one task.
                    unsafe { scatter(&values, blocks::runs(&area, &lens), target) };
                }
            }
            Ok(task.len() as u64)
        })?;
        Ok(columns)
    }
}

/// Copies `values` to some stretches of `target`, which are all as long.
///
/// # Safety
///
/// No other thread may be writing to any of those.
pub(super) unsafe fn scatter(
    values: &Column,
    runs: impl Iterator<Item = std::ops::Range<usize>>,
    target: &Disjoint,
) {
    let size = crate::column::width(values.kind());
    for (i, run) in runs.enumerate() {
        // SAFETY: the caller vouches for it.
        unsafe {
            target.write(run.start * size, values.bytes_of(i * run.len()..(i + 1) * run.len()))
        };
    }
}

impl Expr {
    /// The length of each axis. For a filter, that takes counting its matches.
    pub fn shape(&self, job: &Job) -> Result<Vec<usize>> {
        match self.lazy()? {
            lazy if lazy.mask.is_some() => Ok(vec![filter::count(lazy, job)?]),
            lazy => Ok(lazy.shape().into()),
        }
    }

    /// Computes some of it, or with no indices all, as a row-major column for each field. Only the
    /// tiles that this needs are decoded.
    pub fn read(&self, indices: &[Index], job: &Job) -> Result<Cells> {
        let lazy = self.lazy()?;
        let (shape, columns, touched) = if lazy.mask.is_some() {
            filter::read(lazy, indices, job)?
        } else {
            let (item, plan) = (Item::new(indices, lazy.shape())?, Plan::new(lazy.terms())?);
            (item.shape(), plan.read(&item, lazy.shape(), job)?, plan.meter.total())
        };
        Ok(Cells {
            shape,
            columns: lazy.names().into_iter().map(Into::into).zip(columns).collect(),
            touched,
        })
    }

    /// As [`Expr::read`], for plain numbers of the type `T`.
    pub fn to_ndarray<T: Value>(&self, indices: &[Index], job: &Job) -> Result<ArrayD<T>> {
        self.lazy()?.numbers()?;
        Ok(self.read(indices, job)?.view("")?.into_owned())
    }

    /// Its one value, which must be a `T`.
    pub fn to_scalar<T: Value>(&self, job: &Job) -> Result<T> {
        match self.to_ndarray(&[], job)?.as_slice() {
            Some(&[only]) => Ok(only),
            _ => Err(Error::Invalid("the expression is not a single value".into())),
        }
    }

    /// Computes some of it, or with no indices all, into a new array. That may take the place of an
    /// operand. A failure, or a crash, leaves what was there.
    pub fn compute(&self, indices: &[Index], options: &Options, job: &Job) -> Result<NdArray> {
        let lazy = self.lazy()?;
        if lazy.mask.is_some() {
            return filter::compute(self, indices, options, job);
        }
        let (item, plan) = (Item::new(indices, lazy.shape())?, Plan::new(lazy.terms())?);
        let (shape, tiles) = (item.shape(), plan.tiles(lazy.shape()));
        let tile = item.in_array(&options.tile_for(&shape)?);
        NdArray::build(&shape, attrs(&lazy.types()), options, |writer| {
            let blocks =
                Blocks::new(&item.lens(), blocks::block_shape(&item.window, &tiles, Some(&tile)));
            let make = |number| {
                let area = blocks.get(number);
                Ok(Some((stored_area(item.in_result(&area)), plan.run_all(&item.part(&area))?)))
            };
            writer.compute(shape.iter().product(), blocks.tasks(GRAIN), make, job)
        })
    }
}
