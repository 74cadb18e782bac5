//! The cells where a condition holds, in row-major order. Blocks that its bounds rule out are
//! not read.

use std::ops::Range;

use super::blocks::{self, Blocks};
use super::evaluate::{GRAIN, Plan};
use super::expr::Lazy;
use super::index::Item;
use super::{Expr, Index, NdArray, Options, Term};
use crate::array::{Area, Touched};
use crate::expr::chosen;
use crate::matrix::steps;
use crate::stride::Stride;
use crate::{Column, Job, Progress, Result};

/// The tasks for each thread in a batch, whose matches are all held at once.
const BATCH_TASKS: usize = 4;

/// Its plan's first term is the mask.
pub(super) struct Matcher<'a> {
    plan: Plan,
    shape: &'a [usize],
    pub blocks: Blocks,
}

/// The matches in a block.
pub(super) struct Found {
    area: Area,
    places: Vec<u32>,
    pub columns: Vec<Column>,
}

impl<'a> Matcher<'a> {
    pub fn new(mask: &'a Term, terms: impl IntoIterator<Item = &'a Term>) -> Result<Self> {
        let (plan, shape) = (Plan::new([mask].into_iter().chain(terms))?, mask.shape());
        let whole = Item::new(&[], shape)?.window;
        let extents = blocks::banded(blocks::block_shape(&whole, &plan.tiles(shape), None), shape);
        Ok(Self { blocks: Blocks::new(shape, extents), plan, shape })
    }

    fn of(lazy: &'a Lazy, terms: impl IntoIterator<Item = &'a Term>) -> Result<Self> {
        Self::new(lazy.mask.as_ref().unwrap_or(&lazy.fields[0].1), terms)
    }

    /// Those of some blocks that have any.
    pub fn find(&self, blocks: Range<usize>) -> impl Iterator<Item = Result<Found>> {
        let may_match = |area: &Area| {
            let window = blocks::window(area);
            self.plan.programs[0].may_hold(|operand| operand.bounds(&window))
        };
        // One look at the index rules out most groups, if it rules out any.
        let blocks = may_match(&self.blocks.around(blocks.clone())).then_some(blocks);
        let areas = blocks.into_iter().flatten().map(|block| self.blocks.get(block));
        areas.filter(may_match).filter_map(|area| self.find_in(area).transpose())
    }

    fn find_in(&self, area: Area) -> Result<Option<Found>> {
        let window = blocks::window(&area);
        let places = chosen(&self.plan.run(0, &window)?);
        if places.is_empty() {
            return Ok(None);
        }
        let pick = |term| match self.plan.run(term, &window)? {
            all if all.len() == places.len() => Ok(all),
            all => all.gather(&places),
        };
        let columns = (1..self.plan.programs.len()).map(pick).collect::<Result<_>>()?;
        Ok(Some(Found { area, places, columns }))
    }

    /// The matches, some whole bands of blocks at a time.
    fn batches(&self, job: &Job) -> impl Iterator<Item = Result<Batch>> {
        let (per_task, total) = (self.blocks.with_cells(GRAIN), self.blocks.len());
        let per_batch = (BATCH_TASKS * per_task * job.threads())
            .next_multiple_of(self.blocks.per_band().max(1));
        steps(0..total, per_batch).map(move |blocks| {
            job.report(Progress {
                stage: "filtering",
                done: blocks.start as u64,
                total: total as u64,
            })?;
            let found = job.map(
                "filtering",
                blocks.len() as u64,
                steps(blocks, per_task).map(Ok),
                |task| {
                    Ok((self.find(task.clone()).collect::<Result<Vec<_>>>()?, task.len() as u64))
                },
            )?;
            Ok(Batch::new(found.into_iter().flatten().collect(), self.shape))
        })
    }
}

/// The matches of some blocks.
struct Batch {
    blocks: Vec<Vec<Column>>,
    /// In row-major order: a block, and a stretch of its matches.
    stretches: Vec<(usize, Range<usize>)>,
}

impl Batch {
    fn new(found: Vec<Found>, shape: &[usize]) -> Self {
        let mut stretches = Vec::new();
        for (block, Found { area, places, .. }) in found.iter().enumerate() {
            let (mut end, mut cells) = (0, 0);
            for run in blocks::runs(area, shape) {
                let start = end;
                cells += run.len();
                end += places[start..].partition_point(|&place| (place as usize) < cells);
                stretches.extend((start < end).then_some((run.start, block, start..end)));
            }
        }
        stretches.sort_by_key(|&(position, ..)| position);
        let stretches = stretches.into_iter().map(|(_, block, matches)| (block, matches)).collect();
        Self { blocks: found.into_iter().map(|found| found.columns).collect(), stretches }
    }

    fn len(&self) -> usize {
        self.stretches.iter().map(|(_, matches)| matches.len()).sum()
    }

    fn parts(&self, field: usize) -> impl Iterator<Item = (&Column, Range<usize>)> + Clone {
        self.stretches
            .iter()
            .map(move |(block, matches)| (&self.blocks[*block][field], matches.clone()))
    }

    /// Those at the places that `picks` has, from the least to the greatest.
    fn pick(self, picks: Stride) -> Result<Self> {
        if picks.len == self.len() {
            return Ok(self);
        }
        let places: Vec<_> =
            picks.span().step_by(picks.step.unsigned_abs()).map(|i| i as u32).collect();
        let fields = 0..self.blocks[0].len();
        let columns = fields.map(|field| Column::join(self.parts(field))?.gather(&places));
        Ok(Self {
            blocks: vec![columns.collect::<Result<_>>()?],
            stretches: vec![(0, 0..picks.len)],
        })
    }
}

/// Each field of some batches, end to end.
fn join(lazy: &Lazy, batches: &[Batch], job: &Job) -> Result<Vec<Column>> {
    job.map(
        "filtering",
        lazy.fields.len() as u64,
        lazy.terms().enumerate().map(Ok),
        |(field, term)| {
            let none = Column::unset(&term.dtype().into(), false, 0)?;
            let parts = batches.iter().flat_map(|batch| batch.parts(field));
            Ok((Column::join([(&none, 0..0)].into_iter().chain(parts))?, 1))
        },
    )
}

pub(super) fn count(lazy: &Lazy, job: &Job) -> Result<usize> {
    let matcher = Matcher::of(lazy, [])?;
    let tasks = matcher.blocks.tasks(GRAIN).map(Ok);
    let counts = job.map("counting", matcher.blocks.len() as u64, tasks, |task| {
        let each = matcher.find(task.clone()).map(|found| Ok(found?.places.len()));
        Ok((each.sum::<Result<usize>>()?, task.len() as u64))
    })?;
    Ok(counts.into_iter().sum())
}

/// `indices` count among the matches.
pub(super) fn read(
    lazy: &Lazy,
    indices: &[Index],
    job: &Job,
) -> Result<(Vec<usize>, Vec<Column>, Touched)> {
    let needs_count = |index: &Index| match *index {
        Index::At(position) => position < 0,
        Index::Slice { start, stop, step } => {
            start.unwrap_or(0).min(stop.unwrap_or(0)).min(step) < 0
        }
        _ => false,
    };
    let most = if indices.iter().any(needs_count) { count(lazy, job)? } else { i64::MAX as usize };
    let (picks, matcher) =
        (Item::new(indices, &[most])?.window[0], Matcher::of(lazy, lazy.terms())?);
    let (mut seen, mut kept, mut batches) = (0, Vec::new(), matcher.batches(job));
    while seen < picks.span().end
        && let Some(batch) = batches.next().transpose()?
    {
        let (start, places) = (seen, picks.within(&(seen..seen + batch.len())));
        seen += batch.len();
        if !places.is_empty() {
            kept.push(batch.pick(picks.part(&places).counted_from(start))?);
        }
    }
    let shape = Item::new(indices, &[if most == i64::MAX as usize { seen } else { most }])?.shape();
    let mut columns = join(lazy, &kept, job)?;
    for column in columns.iter_mut().filter(|_| picks.step < 0) {
        let size = crate::column::width(column.kind());
        column.parts_mut().0.reverse();
        column.parts_mut().0.chunks_mut(size).for_each(<[u8]>::reverse);
    }
    Ok((shape, columns, matcher.plan.meter.total()))
}

/// An array needs its shape first, so the condition is gone through twice.
pub(super) fn compute(
    expr: &Expr,
    indices: &[Index],
    options: &Options,
    job: &Job,
) -> Result<NdArray> {
    let (lazy, len) = (expr.lazy()?, count(expr.lazy()?, job)?);
    let item = Item::new(indices, &[len])?;
    if item.shape() != [len] || item.window[0].step != 1 {
        let cells = expr.read(indices, job)?;
        let (names, columns): (Vec<_>, Vec<_>) = cells.columns.into_iter().unzip();
        let fields = columns
            .into_iter()
            .map(|column| Expr::deferring(Expr::from_column(column, &cells.shape)));
        return Expr::records(names.iter().map(String::as_str).zip(fields))?.compute(
            &[],
            options,
            job,
        );
    }
    let matcher = Matcher::of(lazy, lazy.terms())?;
    let (mut batches, mut waiting) = (matcher.batches(job), Vec::<Batch>::new());
    NdArray::from_fn(&[len], &lazy.types(), options, job, |area| {
        while waiting.iter().map(Batch::len).sum::<usize>() < area[0].len()
            && let Some(batch) = batches.next().transpose()?
        {
            waiting.push(batch);
        }
        let all = join(lazy, &std::mem::take(&mut waiting), job)?;
        let (taken, len) = (area[0].len().min(all[0].len()), all[0].len());
        let cut = |range: Range<usize>| {
            all.iter().map(|column| column.slice(range.clone())).collect::<Result<_>>()
        };
        waiting
            .push(Batch { blocks: vec![cut(taken..len)?], stretches: vec![(0, 0..len - taken)] });
        cut(0..taken)
    })
}
