//! Streaming a matrix into arrays.

use std::borrow::Cow;

use bytemuck::cast_slice;

use super::write::{encode, group};
use crate::dataset::{Form, Series};
use crate::dtype::with_dtype;
use crate::formats::tree::{Attribute, Cursor, Output, Streams};
use crate::runtime::{Scratch, Turnstile};
use crate::{DType, Job, Kind, Matrix, Result};

pub(super) fn write(
    parent: &impl Output,
    name: &str,
    matrix: &Matrix,
    form: Form,
    job: &Job,
) -> Result<()> {
    let matrix = &matrix.with_order(form.order());
    let encoding = match form {
        Form::Dense => {
            return dense(parent, name, matrix, job)
                .and_then(|()| encode(parent, name, "array", "0.2.0"));
        }
        Form::Csr => "csr_matrix",
        Form::Csc => "csc_matrix",
    };
    let group = group(parent, name, encoding, "0.1.0")?;
    group.describe(".", &[("shape", Attribute::Shape(matrix.shape()))])?;
    write_arrays(&group, matrix, job)
}

/// Writes `indptr`, `indices` and `data`.
pub fn write_arrays(group: &impl Output, matrix: &Matrix, job: &Job) -> Result<()> {
    let ([major, minor], most) =
        (matrix.order().major_first(matrix.shape()), matrix.most_entries(job)? as usize);
    let [offset_type, index_type] =
        [most, minor].map(|top| if top > i32::MAX as usize { DType::I64 } else { DType::I32 });
    let streams = Streams([
        group.stream("indptr", offset_type, &[major + 1])?,
        group.stream("indices", index_type, &[most])?,
        group.stream("data", matrix.dtype(), &[most])?,
    ]);
    let mut cursors: [Cursor; 3] = Default::default();
    streams.write(streams.claim(&mut cursors, [&[0; 8][..offset_type.size()], &[], &[]]))?;

    // A thread may hold a chunk of two streams, as claimed and as compressed.
    let job = &job.streaming().within_memory(4 * streams.0[2].chunk_bytes() as u64);
    let state = Turnstile::new((cursors, 0u64));
    matrix.for_each_batch("writing", 0, &state, job, |batch, _, ticket| {
        let indices: Cow<[u8]> = match index_type {
            DType::I32 => cast_slice(batch.indices()).into(),
            _ => batch.indices().iter().flat_map(|&index| i64::from(index).to_le_bytes()).collect(),
        };
        let mut offsets = Vec::new();
        let claims = ticket.pass(|(cursors, entries)| {
            for &len in batch.lens() {
                *entries += u64::from(len);
                offsets.extend_from_slice(&entries.to_le_bytes()[..offset_type.size()]);
            }
            Ok(streams.claim(cursors, [&offsets, &indices, batch.values()]))
        })?;
        streams.write(claims)
    })?;
    streams.finish(state.into_inner().0)
}

fn dense(parent: &impl Output, name: &str, matrix: &Matrix, job: &Job) -> Result<()> {
    let (shape @ [_, cols], dtype) = (matrix.shape(), matrix.dtype());
    if shape.contains(&0) {
        return parent.array(name, &Series::blank(Kind::from(dtype).into(), shape.into()), job);
    }
    let (stream, cursor) = (parent.stream(name, dtype, &shape)?, Turnstile::new(Cursor::default()));
    matrix.for_each_batch("writing", cols as u64, &cursor, job, |batch, _, ticket| {
        let mut rows = Scratch::<u8>::new(batch.lens().len() * cols * dtype.size())?;

        with_dtype!(dtype, T => batch.scatter_into::<T>(bytemuck::cast_slice_mut(&mut rows), cols));
        stream.write(ticket.pass(|cursor| Ok(stream.claim(cursor, &rows)))?)
    })?;
    stream.finish(cursor.into_inner())
}
