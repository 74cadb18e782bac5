//! Running an expression on flat lists. All its kernels go over one small block after another, so
//! what lies between them never leaves the first cache.

use std::ops::Range;

use super::function::{Function, Rule};
use super::kernel::{self, Kernel};
use super::lower::{Id, Lowered, Op};
use super::term::{Leaf, Term};
use crate::runtime::Scratch;
use crate::{Column, DType, Error, Result};

/// The values in a block.
const BLOCK: usize = 512;
/// Blocks are shorter if they would take more than this together.
const BLOCK_BYTES: usize = 1 << 20;
/// The inputs that are loaded at once. An expression with more is run in stages.
const LOADS: usize = 8;
const CACHE_LINE: usize = 64;

pub(crate) struct Program<L> {
    pub(super) lowered: Lowered<L>,
    stages: Vec<Stage>,
    constants: Vec<(u64, Slot)>,
    /// For each buffer, whether it holds the whole list and not one block. The first is the result.
    buffers: Vec<bool>,
}

#[derive(Default)]
struct Stage {
    loads: Vec<(usize, Slot)>,
    steps: Vec<Step>,
}

struct Step {
    kernel: Kernel,
    args: Vec<Slot>,
    out: Slot,
}

/// Where a value is kept.
#[derive(Clone, Copy, Default)]
struct Slot {
    buffer: usize,
    is_whole: bool,
    /// Bytes per value.
    size: usize,
}

impl Slot {
    fn bytes(self, block: &Range<usize>) -> Range<usize> {
        let start = if self.is_whole { block.start } else { 0 };
        start * self.size..(start + block.len()) * self.size
    }
}

impl<L: Leaf> Program<L> {
    pub fn new(term: &Term<L>) -> Result<Self> {
        let lowered = Lowered::new(term)?;
        let Lowered { values, root, .. } = &lowered;
        let last_uses = last_uses(&lowered);
        let (mut loads, mut stage_of) = (0, vec![0; root + 1]);
        for id in 0..=*root {
            loads += usize::from(matches!(values[id].op, Op::Input(_)));
            stage_of[id] = loads.saturating_sub(1) / LOADS;
        }

        let (mut stages, mut constants, mut buffers) = (Vec::new(), Vec::new(), vec![true]);
        let mut slots = vec![Slot::default(); root + 1];
        // A whole buffer is free only once its stage is over, since loads come first.
        let (mut free, mut freed) = ([Vec::new(), Vec::new()], Vec::new());
        for (id, last_use) in (0..).zip(&last_uses).filter_map(|(id, last)| Some((id, (*last)?))) {
            if stages.len() <= stage_of[id] {
                stages.resize_with(stage_of[id] + 1, Stage::default);
                free[1].append(&mut freed);
            }
            let (value, stage) = (&values[id], &mut stages[stage_of[id]]);
            let is_constant = |id: Id| matches!(values[id].op, Op::Constant(_));
            let is_whole = match value.op {
                Op::Constant(_) => id == *root,
                Op::Input(_) => true,
                _ => id == *root || stage_of[last_use] != stage_of[id],
            };
            let reused = (id == *root).then_some(0).or_else(|| {
                (!is_constant(id)).then(|| free[usize::from(is_whole)].pop()).flatten()
            });
            let buffer = reused.unwrap_or_else(|| {
                buffers.push(is_whole);
                buffers.len() - 1
            });
            let out = Slot { buffer, is_whole, size: value.dtype.size() };
            slots[id] = out;

            let args = value.args.iter().map(|&arg| slots[arg]).collect();
            let working = value.args.last().map_or(value.dtype, |&arg| values[arg].dtype);
            match value.op {
                Op::Input(input) => stage.loads.push((input, out)),
                Op::Constant(bits) => constants.push((bits, out)),
                Op::Cast => {
                    stage.steps.push(Step { kernel: kernel::cast(working, value.dtype), args, out })
                }
                Op::Call(function) => {
                    stage.steps.push(Step { kernel: kernel::call(function, working)?, args, out })
                }
            }
            for (i, &arg) in value.args.iter().enumerate() {
                if last_uses[arg] == Some(id)
                    && !is_constant(arg)
                    && !value.args[..i].contains(&arg)
                {
                    let Slot { buffer, is_whole, .. } = slots[arg];
                    if is_whole { &mut freed } else { &mut free[0] }.push(buffer);
                }
            }
        }
        Ok(Self { lowered, stages, constants, buffers })
    }

    pub fn inputs(&self) -> impl Iterator<Item = &L> {
        self.lowered.inputs.iter()
    }

    /// Whether a value takes much longer to compute than to look up.
    pub fn is_slow(&self) -> bool {
        let is_slow = |function: Function| matches!(function.rule(), Rule::Float | Rule::Counts);
        self.lowered.values.iter().any(|value| matches!(value.op, Op::Call(f) if is_slow(f)))
    }

    pub fn dtype(&self) -> DType {
        self.lowered.values[self.lowered.root].dtype
    }

    /// Computes `len` values. `load` gives as many of a leaf's.
    pub fn run(
        &self,
        len: usize,
        mut load: impl FnMut(&L, &mut [u8]) -> Result<()>,
    ) -> Result<Column> {
        let mut result = Column::unset(&self.dtype().into(), false, len)?;
        let block = (BLOCK_BYTES / 8 / self.buffers.len()).clamp(16, BLOCK).min(len).max(1);
        // The spare line keeps buffers from all falling on the same sets of the cache.
        let room = |&is_whole: &bool| {
            (8 * if is_whole { len } else { block }).next_multiple_of(CACHE_LINE) + CACHE_LINE
        };
        let total = self.buffers[1..].iter().map(room).sum::<usize>();
        let mut scratch = Scratch::<u8>::new(total + CACHE_LINE)?;
        let skip = scratch.as_ptr().align_offset(CACHE_LINE);
        let mut rest = &mut scratch[skip..];
        let mut buffers = vec![result.parts_mut().0];
        buffers
            .extend(self.buffers[1..].iter().filter_map(|kind| rest.split_off_mut(..room(kind))));

        for &(bits, slot) in &self.constants {
            let all = 0..if slot.is_whole { len } else { block };
            kernel::fill(bits, slot.size, &mut buffers[slot.buffer][slot.bytes(&all)]);
        }
        for Stage { loads, steps } in self.stages.iter().filter(|_| len > 0) {
            for &(input, slot) in loads {
                let out = &mut buffers[slot.buffer][slot.bytes(&(0..len))];
                load(&self.lowered.inputs[input], out)?;
            }
            for block in (0..len).step_by(block).map(|start| start..len.min(start + block)) {
                steps.iter().try_for_each(|step| step.run(&mut buffers, &block))?;
            }
        }
        Ok(result)
    }
}

impl Step {
    fn run(&self, buffers: &mut [&mut [u8]], block: &Range<usize>) -> Result<()> {
        let out = std::mem::take(&mut buffers[self.out.buffer]);
        let arg =
            |i| self.args.get(i).map_or(&[][..], |s: &Slot| &buffers[s.buffer][s.bytes(block)]);
        let outcome = (self.kernel)([arg(0), arg(1), arg(2)], &mut out[self.out.bytes(block)]);
        buffers[self.out.buffer] = out;
        outcome.map_err(|cause| Error::Invalid(cause.into()))
    }
}

/// For each value up to the root, the last that needs it, unless the root does without it.
fn last_uses<L>(Lowered { values, root, .. }: &Lowered<L>) -> Vec<Option<Id>> {
    let mut last_uses = vec![None; root + 1];
    last_uses[*root] = Some(*root);
    for id in (0..=*root).rev() {
        if last_uses[id].is_some() {
            values[id].args.iter().for_each(|&arg| _ = last_uses[arg].get_or_insert(id));
        }
    }
    last_uses
}
