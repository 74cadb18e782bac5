//! Several datasets as one matrix, with its columns of annotations.

use crate::dataset::{Dataset, Group, Part, Series, stack_cells};
use crate::{Error, Job, Matrix, Result, Selection};

/// The cells of each dataset in turn, by row, and their values in each of `columns`.
pub(super) fn join(
    data: &[Dataset],
    layer: Option<&str>,
    columns: &[&str],
    job: &Job,
) -> Result<(Matrix, Vec<Series>)> {
    let with_layer =
        |data: &Dataset| layer.map_or(Ok(data.clone()), |layer| data.using_layer(layer));
    let data = data.iter().map(with_layer).collect::<Result<Vec<_>>>()?;
    let Some(first) = data.first() else {
        return Err(Error::Invalid("there are no datasets to load".into()));
    };

    let mut trees = Vec::new();
    for (number, own) in data.iter().enumerate() {
        own.hold()?;
        let own = if number == 0 { own.clone() } else { with_genes_of(first, own, number)? };
        let mut obs = Group::default();
        for name in columns {
            obs = obs.with(name, own.series(&["obs", name])?.clone());
        }
        for (name, part) in &obs.members {
            let first = trees
                .first()
                .and_then(|(tree, ..): &(Group, _, _)| tree.get(&["obs", name])?.series());
            if let (Some(first), Some(own)) = (first, part.series())
                && first.ty().union(own.ty()).is_none()
            {
                return Err(Error::Invalid(format!(
                    "obs/{name} is {first} in the first dataset, but {own} in dataset {number}"
                )));
            }
        }
        let tree = Group::default().with("X", own.matrix(&["X"])?.clone()).with("obs", obs);
        trees.push((tree, own.shape()[0], format!("dataset {number}")));
    }
    let all = stack_cells(trees.iter().map(|(tree, cells, name)| (tree, *cells, name.as_str())))?;
    let obs: Vec<_> =
        columns.iter().filter_map(|name| all.get(&["obs", name])?.series().cloned()).collect();
    let Some(Part::Matrix(x, _)) = all.get(&["X"]) else { unreachable!("every tree has one") };
    // Whatever takes time once, such as a change of order, is done now and on all threads.
    x.select(..0, ..)?.most_entries(job)?;
    Ok((x.clone(), obs))
}

fn with_genes_of(first: &Dataset, other: &Dataset, number: usize) -> Result<Dataset> {
    let [expected, own] = [first, other].map(|data| data.shape()[1]);
    let reordered = match first.var_names().equals(&other.var_names())? {
        true => return Ok(other.clone()),
        false if own != expected => Err(format!("it has {own}, not {expected}")),
        false => {
            let in_order_of =
                |a: &Dataset, b: &Dataset| b.select(.., Selection::Names(a.var_names().to_vec()?));
            // Both ways, since a name that either repeats is ambiguous.
            in_order_of(other, first)
                .and_then(|_| in_order_of(first, other))
                .map_err(|error| error.to_string())
        }
    };
    reordered.map_err(|why| {
        Error::Invalid(format!(
            "dataset {number} has other genes than the first: {why}. Select or concat them first"
        ))
    })
}
