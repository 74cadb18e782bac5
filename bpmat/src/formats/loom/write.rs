//! Writing a file of version 3.

use bytemuck::cast_slice;

use super::escapes::escaped;
use super::{BOOKKEEPING, SIDES, Side, VERSION};
use crate::dataset::{Address, Dataset, Form, INDEX, Part, Series, Style};
use crate::dtype::with_dtype;
use crate::formats::hdf5;
use crate::formats::tree::{Cursor, Output, Streams};
use crate::matrix::{Picks, steps};
use crate::runtime::Turnstile;
use crate::{Column, DType, Job, Kind, Matrix, Order, Result, Value};

/// The side of a chunk, as loompy has it: a cell and a gene are equally quick to read.
const CHUNK: usize = 64;

pub fn has_place(data: &Dataset, address: &Address, part: &Part) -> bool {
    let [group, name] = address else { return false };
    let (group, is_array) = (group.as_str(), part.series().is_some());
    let is_free = |side: &Side| {
        data.root().get(&[side.frame, name]).is_none() && name != index_name(data, side)
    };
    hdf5::is_name(name)
        && match SIDES
            .iter()
            .find(|side| [side.frame, side.embeddings, side.pairs].contains(&group))
        {
            Some(side) if group == side.frame => is_array && name != side.indexes[0],
            Some(side) if group == side.embeddings => {
                is_array && part.shape().len() > 1 && is_free(side)
            }
            // Its lists of edges would be as long as the matrix is large.
            Some(_) => !matches!(part, Part::Matrix(_, Form::Dense)) && part.matrix().is_some(),
            None if group == "uns" => is_array && !BOOKKEEPING.contains(&name.as_str()),
            None => part.matrix().is_some(),
        }
}

/// The attribute that a reader will take for the index: its own name, or else the most usual one.
fn index_name(data: &Dataset, side: &Side) -> &'static str {
    let frame = data.root().get(&[side.frame]).and_then(Part::group);
    let is_column = |name: &str| frame.is_some_and(|frame| frame.members.contains_key(name));
    let free: Vec<_> = side.indexes.iter().copied().take_while(|name| !is_column(name)).collect();
    let own = frame.and_then(|frame| match &frame.style {
        Style::Frame { index_name } => free.iter().find(|name| index_name.as_deref() == Some(name)),
        _ => None,
    });
    own.or(free.last()).unwrap_or(&side.indexes[0])
}

pub fn write(file: &hdf5::Output, data: &Dataset, job: &Job) -> Result<()> {
    let members = |name: &str| {
        let group = data.root().get(&[name]).and_then(Part::group);
        group.into_iter().flat_map(|group| &group.members)
    };
    let arrays = |name| members(name).filter_map(|(name, part)| Some((name, part.series()?)));
    let matrices = |name| members(name).filter_map(|(name, part)| Some((name, part.matrix()?)));

    dense(file, "matrix", data.matrix(&["X"])?, job)?;
    let layers = file.group("layers")?;
    matrices("layers").try_for_each(|(name, layer)| dense(&layers, name, layer, job))?;
    for side in &SIDES {
        let (attributes, graphs) = (file.group(side.attributes)?, file.group(side.graphs)?);
        for (name, series) in arrays(side.frame).chain(arrays(side.embeddings)) {
            let name = if name == INDEX { index_name(data, side) } else { name };
            attributes.array(name, &plain(series, name)?, job)?;
        }
        matrices(side.pairs)
            .try_for_each(|(name, graph)| edges(&graphs.group(name)?, graph, job))?;
    }
    let globals = file.group("attrs")?;
    globals.array(
        VERSION,
        &Series::from_column(Column::from_strings(["3.0.0"]), Vec::new())?,
        job,
    )?;
    arrays("uns").try_for_each(|(name, series)| globals.array(name, &plain(series, name)?, job))
}

/// The format has no bools.
fn numeric(dtype: DType) -> DType {
    if dtype == DType::Bool { DType::U8 } else { dtype }
}

/// Nor has it categories or gaps. A missing number becomes NaN, and missing text empty.
fn plain(series: &Series, name: &str) -> Result<Series> {
    let series = series.decoded();
    let Some(dtype) = series.ty().kind.dtype() else { return Ok(escaped(&series)) };
    if !series.ty().nullable {
        return series.conform(&Kind::from(numeric(dtype)).into(), name);
    }
    let (name, kind) = (name.to_owned(), Kind::from(DType::F64));
    Ok(series.map(kind.clone().into(), move |c| c.conform(&name, &kind, true)?.without_flags()))
}

fn dense(parent: &hdf5::Output, name: &str, matrix: &Matrix, job: &Job) -> Result<()> {
    let ([cells, genes], dtype) = (matrix.shape(), numeric(matrix.dtype()));
    if cells == 0 || genes == 0 {
        return parent.array(
            name,
            &Series::blank(Kind::from(dtype).into(), vec![genes, cells]),
            job,
        );
    }
    let chunk = [genes, cells].map(|len| len.min(CHUNK));
    let writer = parent.chunked(name, dtype, &[genes, cells], &chunk)?;
    let (matrix, alone) = (matrix.with_order(Order::RowMajor), Job::new().with_threads(1));
    // Any change of order happens now, with the resources of the whole job.
    matrix.most_entries(job)?;
    job.run("writing", cells as u64, steps(0..cells, CHUNK).map(Ok), |_, band| {
        let some = matrix.pick([Picks::Range(band.clone()), Picks::Range(0..genes)]);
        writer.write(|put| {
            with_dtype!(dtype, T => chunks::<T>(&some, chunk, &alone, |gene, bytes| {
                put(&[gene as u64, band.start as u64], bytes)
            }))
        })?;
        Ok(band.len() as u64)
    })
}

/// Gives `put` each chunk of a band of cells, with its first gene.
fn chunks<T: Value>(
    band: &Matrix,
    [height, width]: [usize; 2],
    job: &Job,
    mut put: impl FnMut(usize, &[u8]) -> Result<()>,
) -> Result<()> {
    let entries = band.read::<T>(job)?;
    let ends = entries.offsets.windows(2);
    let mut left: Vec<_> = ends.map(|ends| ends[0] as usize..ends[1] as usize).collect();
    let mut chunk = vec![T::zeroed(); height * width];
    steps(0..band.shape()[1], height).try_for_each(|genes| {
        chunk.fill(T::zeroed());
        for (cell, left) in left.iter_mut().enumerate() {
            let own = entries.indices[left.clone()].iter().map(|&gene| gene as usize);
            for gene in own.take_while(|&gene| gene < genes.end) {
                chunk[(gene - genes.start) * width + cell] = entries.values[left.start];
                left.start += 1;
            }
        }
        put(genes.start, cast_slice(&chunk))
    })
}

fn edges(group: &hdf5::Output, graph: &Matrix, job: &Job) -> Result<()> {
    let dtype = if graph.dtype() == DType::F32 { DType::F32 } else { DType::F64 };
    let graph = graph.with_order(Order::RowMajor).cast(dtype);
    let (most, ends) = (graph.most_entries(job)? as usize, DType::U32);
    let [a, b, w] =
        [("a", ends), ("b", ends), ("w", dtype)].map(|(n, t)| group.stream(n, t, &[most]));
    let (streams, cursors) = (Streams([a?, b?, w?]), Turnstile::new(<[Cursor; 3]>::default()));
    graph.for_each_batch("writing", 0, &cursors, job, |batch, first, ticket| {
        let repeat = |(row, &len): (u32, &u32)| std::iter::repeat_n(row, len as usize);
        let rows: Vec<_> = (first as u32..).zip(batch.lens()).flat_map(repeat).collect();
        let lists = [cast_slice(&rows), cast_slice(batch.indices()), batch.values()];
        streams.write(ticket.pass(|cursors| Ok(streams.claim(cursors, lists)))?)
    })?;
    streams.finish(cursors.into_inner())
}
