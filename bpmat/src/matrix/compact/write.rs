//! Streaming a matrix into a fragment.

use super::table::Writer;
use super::vector::Packed;
use super::{Layout, Ranking};
use crate::fragment::FragmentWriter;
use crate::matrix::batch::Batch;
use crate::matrix::{plan, reorder};
use crate::runtime::Turnstile;
use crate::{Job, Matrix, Order, Result};

/// Writes the rows of `matrix`.
pub(crate) fn write(
    matrix: &Matrix,
    ranking: Option<&Ranking>,
    file: &mut FragmentWriter,
    job: &Job,
) -> Result<Layout> {
    let writer = Turnstile::new(Writer::new(file, matrix.shape[1], matrix.dtype));
    matrix.with_order(Order::RowMajor).for_each_batch(
        "writing",
        0,
        &writer,
        job,
        |batch, first, ticket| {
            let packed = Packed::new(batch, first, ranking)?;
            ticket.pass(|writer| writer.push(&packed))
        },
    )?;
    writer.into_inner().finish()
}

/// Cuts `matrix` into slabs of rows that fit in memory, and writes the columns of each.
pub(crate) fn write_transposed(
    matrix: &Matrix,
    file: &mut FragmentWriter,
    job: &Job,
) -> Result<Vec<Layout>> {
    let source = &*matrix.with_order(Order::RowMajor).source.get(job)?;
    let [rows, cols] = matrix.shape;
    let (job, slab) = reorder::plan_slabs(source, job)?;
    let slabs = Turnstile::new((file, Vec::new()));
    job.run("indexing", rows as u64, plan::spans(source, 0..rows, slab), |number, span| {
        let ticket = slabs.ticket(number);
        let mut packed = Packed::for_entries(span.capacity);
        Batch::read(source, &span)?
            .for_each_transposed(cols, |band, first| packed.extend(band, first, None))?;
        ticket.pass(|(file, layouts)| {
            let mut writer = Writer::new(file, span.vectors.len(), matrix.dtype);
            writer.push(&packed)?;
            layouts.push(writer.finish()?);
            Ok(span.vectors.len() as u64)
        })
    })?;
    Ok(slabs.into_inner().1)
}
