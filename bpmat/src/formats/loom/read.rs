//! A file as a lazy dataset.

use super::escapes::unescaped;
use super::{BOOKKEEPING, SIDES, Side};
use crate::dataset::{Dataset, Form, Group, INDEX, Part, Series, Style};
use crate::formats::hdf5;
use crate::formats::tree::Node;
use crate::matrix::foreign::{self, Collected, Entries, Zeros};
use crate::{DType, Job, Matrix, Result};

pub fn open(file: &hdf5::Node, job: &Job) -> Result<Dataset> {
    let x = matrix(&file.get("matrix")?)?;
    let (shape, mut root) = (x.shape(), Group::default().with("X", Part::Matrix(x, Form::Csr)));
    let layers = map_of(file, "layers", |node| Ok(Part::Matrix(matrix(node)?, Form::Csr)))?;
    root = root.with("layers", layers);
    for (side, len) in SIDES.iter().zip(shape) {
        let (frame, embeddings) = annotations(file, side, len)?;
        let graphs = map_of(file, side.graphs, |node| graph(node, len, job).map(Part::from))?;
        root =
            root.with(side.frame, frame).with(side.embeddings, embeddings).with(side.pairs, graphs);
    }

    let mut uns = map_of(file, "attrs", |node| Ok(unescaped(&node.series(None)?).into()))?;
    // Before version 3, they were attributes of the file.
    for name in file.attribute_names()? {
        let value = file.attribute_series(&name).map(|series| unescaped(&series).into());
        uns.members.entry(name).or_insert(file.or_unsupported(value)?);
    }
    uns.members.retain(|name, _| !BOOKKEEPING.contains(&name.as_str()));
    Dataset::in_file(root.with("uns", uns), file.path())
}

fn matrix(node: &impl Node) -> Result<Matrix> {
    Ok(foreign::dense(node.numbers(2)?)?.t())
}

/// What `make` makes of each member of a group.
fn map_of<N: Node>(file: &N, group: &str, make: impl Fn(&N) -> Result<Part>) -> Result<Group> {
    file.members_of(group)?.iter().try_fold(Group::default(), |map, node| {
        Ok(map.with(node.own_name(), node.or_unsupported(make(node))?))
    })
}

/// The frame of an axis, and its embeddings.
fn annotations(file: &impl Node, side: &Side, len: usize) -> Result<(Group, Group)> {
    let all = map_of(file, side.attributes, |node| match unescaped(&node.series(None)?) {
        series if series.shape() == [len, 1] => Ok(series.flattened().into()),
        series if series.shape().first() == Some(&len) => Ok(series.into()),
        series => {
            let shape = series.shape();
            Err(node.damaged(format!("its shape is {shape:?}, but its axis has size {len}")))
        }
    })?;
    let (mut frame, mut embeddings) = (Group::frame(Series::positions(len)), Group::default());
    let is_list = |part: &Part| part.shape().len() <= 1;
    let index = side.indexes.iter().find(|name| all.get(&[name]).is_some_and(is_list));
    let index_name = index.filter(|name| **name != side.indexes[0]).map(|&name| name.into());
    frame.style = Style::Frame { index_name };
    for (name, part) in all.members {
        match (index == Some(&&*name), is_list(&part)) {
            (true, _) => frame.members.insert(INDEX.into(), part),
            (false, true) => frame.members.insert(name, part),
            (false, false) => embeddings.members.insert(name, part),
        };
    }
    Ok((frame, embeddings))
}

/// Edges from `a` to `b`, of weights `w`. R writes all three as floats.
fn graph(group: &impl Node, len: usize, job: &Job) -> Result<Matrix> {
    let [a, b, w] = ["a", "b", "w"].map(|name| group.get(name)?.series(None));
    let (a, b, w) = (a?, b?, w?);
    let dtype =
        w.ty().kind.dtype().filter(|_| [&a, &b, &w].iter().all(|s| s.shape() == [w.rows()]));
    let dtype = dtype.ok_or_else(|| group.damaged("a, b and w are not lists of one length"))?;
    let (blame, steps) = (group.blame(), w.steps(1 << 20).map(Ok));
    let collected = Collected::new(Zeros::Keep, job, w.rows() as u64, steps, |edges| {
        let read = |list: &Series, dtype: DType| {
            let column = list.read_rows(edges.clone())?.conform("an edge", &dtype.into(), false);
            column.map_err(|error| blame.damaged(error))
        };
        let (a, b, w) = (read(&a, DType::U32)?, read(&b, DType::U32)?, read(&w, DType::F64)?);
        let mut entries = Entries::with_capacity(edges.len());
        for ((&a, &b), &w) in a.typed::<u32>().iter().zip(b.typed::<u32>()).zip(w.typed::<f64>()) {
            if a.max(b) as usize >= len {
                let cause = format!("the edge from {a} to {b} is outside an axis of size {len}");
                return Err(blame.damaged(cause));
            }
            entries.push([a, b], w.into());
        }
        Ok((entries, edges.len() as u64))
    })?;
    let exact = collected.range.dtype(true);
    Ok(collected.finish([len; 2], exact, job)?.round(dtype))
}
