//! The leaves of an expression.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::{NdArray, Term};
use crate::array::Meter;
use crate::expr::{Bounds, show_shape};
use crate::runtime::Scratch;
use crate::stride::{self, Stride, Window};
use crate::{Column, DType, Result};

#[derive(Clone)]
pub(super) struct Operand {
    pub source: Source,
    pub shape: Arc<[usize]>,
}

#[derive(Clone)]
pub(super) enum Source {
    /// The field with this number.
    Array(NdArray, usize),
    /// In row-major order.
    Memory(Arc<Column>),
    /// The place of each cell in row-major order.
    Positions,
}

impl Operand {
    pub fn into_term(self) -> Result<Term> {
        let (dtype, shape) = (self.dtype(), self.shape.clone());
        Term::leaf(self, dtype, &shape)
    }

    fn dtype(&self) -> DType {
        match &self.source {
            Source::Array(array, field) => {
                array.as_array().schema().attrs[*field].kind.dtype().unwrap_or(DType::U8)
            }
            Source::Memory(column) => column.dtype(),
            Source::Positions => DType::I64,
        }
    }

    /// Fills `out` for a window of an expression that this is broadcast into.
    pub fn read(&self, window: &[Stride], out: &mut [u8], meter: &Meter) -> Result<()> {
        let (own, size) = (self.own(window), self.dtype().size());
        let lens = |window: &[Stride]| Vec::from_iter(window.iter().map(|stride| stride.len));
        let read = |out: &mut [u8]| {
            match &self.source {
                Source::Array(array, field) => return array.read_window(*field, &own, out, meter),
                Source::Positions => positions(&self.shape, &own, bytemuck::cast_slice_mut(out)),
                Source::Memory(column) => {
                    let from = Window { bytes: column.bytes(), shape: &self.shape, strides: &own };
                    stride::copy(size, from, false, Window::whole(out, &lens(&own)));
                }
            }
            Ok(())
        };
        let len = size * own.iter().map(|stride| stride.len).product::<usize>();
        if len == out.len() {
            return read(out);
        }
        let mut values = Scratch::new(len)?;
        read(&mut values)?;
        let own = lens(&own[own.len().saturating_sub(window.len())..]);
        stride::copy(size, Window::whole(&values, &own), false, Window::whole(out, &lens(window)));
        Ok(())
    }

    /// Hints that a window will be read soon.
    pub fn will_read(&self, window: &[Stride]) -> Result<()> {
        let Source::Array(array, field) = &self.source else { return Ok(()) };
        array.will_read_window(*field, &self.own(window))
    }

    /// Around what [`Operand::read`] would give.
    pub fn bounds(&self, window: &[Stride]) -> Bounds {
        match &self.source {
            // Any error is met again by the read that follows.
            Source::Array(array, field) => {
                array.bounds(*field, &self.own(window)).unwrap_or(Bounds::UNKNOWN)
            }
            _ => Bounds::UNKNOWN,
        }
    }

    fn own(&self, window: &[Stride]) -> Vec<Stride> {
        let mut own = vec![Stride::from(0..1); self.shape.len()];
        let axes = own.iter_mut().zip(&*self.shape).rev().zip(window.iter().rev());
        axes.filter(|((_, len), _)| **len != 1).for_each(|((own, _), stride)| *own = *stride);
        own
    }

    /// What tells it from others.
    fn identity(&self) -> (u128, usize, DType, &[usize]) {
        let (id, place) = match &self.source {
            Source::Array(array, field) => (array.as_array().snapshot().commit_id(), *field),
            Source::Memory(column) => (0, column.bytes().as_ptr().addr()),
            Source::Positions => (0, 0),
        };
        (id, place, self.dtype(), &self.shape)
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (dtype, shape) = (self.dtype(), show_shape(&self.shape));
        let Source::Array(array, field) = &self.source else {
            let is_memory = matches!(self.source, Source::Memory(_));
            return write!(
                f,
                "{dtype} {shape} {}",
                if is_memory { "in memory" } else { "counting up" }
            );
        };
        match array.path() {
            Some(path) => write!(f, "{}", path.display())?,
            None => write!(f, "{dtype} {shape} in memory, compressed")?,
        }
        match &*array.fields()[*field].0 {
            "" => Ok(()),
            name => write!(f, ", field {name}"),
        }
    }
}

impl PartialEq for Operand {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Operand {}

impl Hash for Operand {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

fn positions(shape: &[usize], window: &[Stride], out: &mut [usize]) {
    let (mut filled, mut cells) = (1, 1);
    out[0] = 0;
    for (stride, len) in window.iter().zip(shape).rev() {
        let (first, rest) = out[..filled * stride.len].split_at_mut(filled);
        for (place, row) in (1..).zip(rest.chunks_exact_mut(filled)) {
            row.iter_mut()
                .zip(&*first)
                .for_each(|(out, inner)| *out = inner + stride.at(place) * cells);
        }
        first.iter_mut().for_each(|out| *out += stride.start * cells);
        (filled, cells) = (filled * stride.len, cells * len);
    }
}
