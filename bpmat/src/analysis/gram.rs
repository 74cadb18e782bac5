//! The products of every two columns of a sparse matrix.
//!
//! Columns go from the fullest to the emptiest. Those of a panel are made dense for a block of
//! rows, and multiplied with the entries of each later column. So the work for a pair follows the
//! emptier of the two, and is all done with vectors.

use multiversion::multiversion;
use ndarray::Array2;

use super::product::weighted_sum;
use super::tally::{floats, with_float};
use crate::matrix::{Stretch, steps};
use crate::runtime::{Scratch, zeroed};
use crate::{Job, Matrix, Result};

/// The columns in a panel, whose sums fill half of the registers.
const PANEL: usize = 32;
/// The rows in a block. A panel of it stays in the second cache.
const BLOCK: usize = 512;
/// About this many entries are held at once.
const HELD: f64 = 4e6;

/// Some rows, by columns.
struct Block {
    /// Where each column starts, and then the number of entries.
    starts: Vec<usize>,
    rows: Vec<u32>,
    values: Vec<f64>,
}

impl Block {
    fn read(stretch: Stretch, ranks: &[u32]) -> Result<Self> {
        let (batches, mut starts) =
            (stretch.batches().collect::<Result<Vec<_>>>()?, vec![0; ranks.len() + 1]);
        for (_, batch) in &batches {
            batch
                .indices()
                .iter()
                .for_each(|&index| starts[ranks[index as usize] as usize + 1] += 1);
        }
        (0..ranks.len()).for_each(|rank| starts[rank + 1] += starts[rank]);
        let (mut ends, len) = (starts.clone(), starts[ranks.len()]);
        let (mut rows, mut values) = (vec![0; len], vec![0.0; len]);
        for (first, batch) in &batches {
            let numbers = (first - stretch.vectors.start) as u32..;
            with_float!(batch, T => for (row, (indices, given)) in numbers.zip(batch.iter::<T>()) {
                for (&index, &value) in indices.iter().zip(given) {
                    let end = &mut ends[ranks[index as usize] as usize];
                    (rows[*end], values[*end]) = (row, Into::<f64>::into(value));
                    *end += 1;
                }
            });
        }
        Ok(Self { starts, rows, values })
    }

    fn column(&self, rank: usize) -> (&[u32], &[f64]) {
        let entries = self.starts[rank]..self.starts[rank + 1];
        (&self.rows[entries.clone()], &self.values[entries])
    }
}

/// `matrix` is row-major. `densities` has about the share of entries in each column.
pub(super) fn gram(matrix: &Matrix, densities: &[f64], job: &Job) -> Result<Array2<f64>> {
    let (matrix, [rows, cols]) = (floats(matrix), matrix.shape());
    let (mut order, mut ranks) = (Vec::from_iter(0..cols), vec![0; cols]);
    order.sort_by(|&a, &b| densities[b].total_cmp(&densities[a]));
    order.iter().zip(0..).for_each(|(&col, rank)| ranks[col] = rank);

    let panels = (0..cols).step_by(PANEL).map(|first| zeroed::<[f64; PANEL]>(cols - first));
    let mut panels = panels.collect::<Result<Vec<_>>>()?;
    let per_block = densities.iter().sum::<f64>() * BLOCK as f64 + cols as f64;
    let held = ((HELD / per_block) as usize).max(job.threads()) * BLOCK;
    // This makes any change of order, with all threads.
    let whole = matrix.whole(job)?;
    for some in steps(0..rows, held) {
        job.report(crate::Progress {
            stage: "covariance",
            done: some.start as u64,
            total: rows as u64,
        })?;
        whole.part(some.start..rows.min(some.end + held)).will_read();
        let blocks = job.map("covariance", 0, steps(some, BLOCK).map(Ok), |rows| {
            Ok((Block::read(whole.part(rows), &ranks)?, 0))
        })?;
        job.run("covariance", 0, panels.iter_mut().map(Ok), |number, sums| {
            let mut dense = Scratch::<f64>::new(BLOCK * PANEL + 8)?;
            let skip = dense.as_ptr().align_offset(64);
            dense.fill(0.0);
            blocks.iter().for_each(|block| add(block, number * PANEL, &mut dense[skip..], sums));
            Ok(0)
        })?;
    }
    Ok(Array2::from_shape_fn((cols, cols), |(i, j)| {
        let [full, empty] =
            [ranks[i].min(ranks[j]), ranks[i].max(ranks[j])].map(|rank| rank as usize);
        panels[full / PANEL][empty - full / PANEL * PANEL][full % PANEL]
    }))
}

/// Adds the products of the panel at `first` with itself and all later columns. `dense` is all
/// zeros, before and after.
#[multiversion(targets("x86_64+avx2+fma"))]
fn add(block: &Block, first: usize, dense: &mut [f64], sums: &mut [[f64; PANEL]]) {
    let own = PANEL.min(sums.len());
    let set = |dense: &mut [f64], is_clearing: bool| {
        for col in 0..own {
            let (rows, values) = block.column(first + col);
            for (&row, &value) in rows.iter().zip(values) {
                dense[row as usize * PANEL + col] = if is_clearing { 0.0 } else { value };
            }
        }
    };
    set(dense, false);
    for (rank, sums) in (first..).zip(sums) {
        let (rows, values) = block.column(rank);
        let more = weighted_sum::<f64, PANEL>(rows, values, dense, PANEL);
        for i in 0..PANEL {
            sums[i] += more[i];
        }
    }
    set(dense, true);
}
