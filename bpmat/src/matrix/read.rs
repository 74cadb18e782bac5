//! Reading a matrix into memory.

use super::batch::{Batch, Slots, changed};
use super::herald::announced;
use super::plan::{self, Span};
use super::source::{Info, Source};
use super::{Matrix, Order};
use crate::runtime::{arbitrary, copied, zeroed};
use crate::{Job, Result, Value};

/// A matrix in memory, as CSR or CSC. Each vector's indices strictly increase.
#[derive(Clone, Debug, PartialEq)]
pub struct Compressed<T> {
    /// The numbers of rows and columns.
    pub shape: [usize; 2],
    /// Whether the vectors are rows or columns.
    pub order: Order,
    /// Where each vector starts among the entries, and then their number.
    pub offsets: Vec<u64>,
    /// The position of each entry in its vector.
    pub indices: Vec<u32>,
    /// The value of each entry.
    pub values: Vec<T>,
}

/// A task smaller than this takes no longer than waking a thread for it.
const MIN_GRAIN: u64 = 1 << 16;
/// A task this large fills huge pages of its own, so threads don't fault on the same one.
const MAX_GRAIN: u64 = 1 << 21;

impl Matrix {
    /// Decodes the matrix, in its own storage order. A value that `T` can't hold is an error.
    pub fn read<T: Value>(&self, job: &Job) -> Result<Compressed<T>> {
        let source = &*self.cast(T::DTYPE).source.get(job)?;
        let info = source.info();
        let cost = capacity(source, job)? + info.major as u64 * info.vector_cost;
        let grain = (cost / (4 * job.threads() as u64)).clamp(MIN_GRAIN, MAX_GRAIN);
        let spans = plan::quiet_spans(source, 0..info.major, grain);

        let (lens, indices, values) = if info.exact {
            let spans = spans.collect::<Result<Vec<_>>>()?;
            let sizes =
                Vec::from_iter(spans.iter().map(|span| (span.vectors.len(), span.capacity)));
            let spans = announced(source, 0..info.major, spans.into_iter().map(Ok));
            assemble(spans, &sizes, job, |span, out| source.read(&[span.vectors], out))?
        } else {
            let spans = announced(source, 0..info.major, spans);
            let pieces = job.map("reading", info.major as u64, spans, |span| {
                Ok((Piece::<T>::read(source, &span)?, span.vectors.len() as u64))
            })?;
            let sizes = Vec::from_iter(pieces.iter().map(|p| (p.lens.len(), p.indices.len())));
            assemble(pieces.into_iter().map(Ok), &sizes, job, |piece, out| Ok(piece.copy_to(out)))?
        };

        let mut offsets = zeroed(lens.len() + 1)?;
        for (i, len) in lens.into_iter().enumerate() {
            offsets[i + 1] = offsets[i] + u64::from(len);
        }
        Ok(Compressed { shape: self.shape, order: self.order, offsets, indices, values })
    }
}

/// The capacity of all of `source`. Where looking up scattered vectors means waiting for each, the
/// waits are shared among the threads, and leave the offsets in the system's cache.
fn capacity(source: &dyn Source, job: &Job) -> Result<u64> {
    const STEP: usize = 64;
    let Info { major, exact, seeks, vector_cost, is_remote, .. } = source.info();
    if seeks || is_remote || !exact || vector_cost == 1 {
        return source.capacity(&[0..major]);
    }
    let steps = plan::steps(0..major, STEP).map(Ok);
    let parts =
        job.map("seeking", major as u64, steps, |run| Ok((source.capacity(&[run])?, STEP as u64)))?;
    Ok(parts.into_iter().sum())
}

/// Allocates the result, and has each part, whose numbers of vectors and entries are in `sizes`,
/// fill its own stretch.
fn assemble<P: Send, T: Value>(
    parts: impl Iterator<Item = Result<P>> + Send,
    sizes: &[(usize, usize)],
    job: &Job,
    fill: impl Fn(P, Slots) -> Result<usize> + Sync,
) -> Result<(Vec<u32>, Vec<u32>, Vec<T>)> {
    let (vectors, entries) = sizes.iter().fold((0, 0), |a, b| (a.0 + b.0, a.1 + b.1));
    let mut result = (arbitrary(vectors)?, arbitrary(entries)?, arbitrary::<T>(entries)?);
    let (mut lens, mut indices, mut values) =
        (&mut result.0[..], &mut result.1[..], &mut result.2[..]);
    let tasks = parts.zip(sizes).map_while(|(part, &(vectors, entries))| {
        let out = Slots {
            lens: lens.split_off_mut(..vectors)?,
            indices: indices.split_off_mut(..entries)?,
            values: bytemuck::cast_slice_mut(values.split_off_mut(..entries)?),
            dtype: T::DTYPE,
            any_order: false,
        };
        Some(part.map(|part| (part, out)))
    });
    job.run("reading", vectors as u64, tasks, |_, (part, out)| {
        let (vectors, entries) = (out.lens.len(), out.indices.len());
        match fill(part, out)? == entries {
            true => Ok(vectors as u64),
            false => Err(changed()),
        }
    })?;
    Ok(result)
}

/// Vectors whose place in the result is not known until all before them have been read.
struct Piece<T> {
    lens: Vec<u32>,
    indices: Vec<u32>,
    values: Vec<T>,
}

impl<T: Value> Piece<T> {
    fn read(source: &dyn Source, span: &Span) -> Result<Self> {
        let batch = Batch::read(source, span)?;
        Ok(Self {
            lens: copied(batch.lens())?,
            indices: copied(batch.indices())?,
            values: copied(batch.values())?,
        })
    }

    fn copy_to(self, out: Slots) -> usize {
        out.lens.copy_from_slice(&self.lens);
        out.indices.copy_from_slice(&self.indices);
        out.values.copy_from_slice(bytemuck::cast_slice(&self.values));
        self.indices.len()
    }
}
