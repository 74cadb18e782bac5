//! Batches of cells for training, in a truly random order.
//!
//! Any cell is read in microseconds, so no blocks of neighbours are needed, and no shuffled copy.
//! The order is computed a position at a time, so an epoch starts, or resumes, at once.
//!
//! ```
//! use bpmat::formats::{self, ReadOptions};
//! use bpmat::loader::{Loader, Options, Pass};
//! use bpmat::Job;
//!
//! let job = Job::new();
//! let cells = formats::open("../fixtures/cells.h5ad", &ReadOptions::default(), &job)?;
//! let loader = Loader::new(&[cells], &Options { batch_size: 64, ..Options::default() }, &job)?;
//! for epoch in 0..2 {
//!     let mut seen = 0;
//!     for batch in loader.sparse::<f32>(Pass::epoch(epoch), &job)? {
//!         seen += batch?.x.shape[0];
//!     }
//!     assert_eq!((loader.len(), seen), (4, 200));
//! }
//! # Ok::<(), bpmat::Error>(())
//! ```

mod inputs;
mod labels;
mod queue;
mod sampler;
mod shuffle;
mod weights;

use labels::Labels;
use ndarray::Array2;
pub use queue::Batches;
use sampler::Sampler;
pub use weights::Weights;

use crate::dataset::{Dataset, Series};
use crate::matrix::Picks;
use crate::{Column, Compressed, DType, Error, Job, Matrix, Result, Value};

/// What a [`Loader`] gives, and in what order.
#[derive(Clone, Debug)]
pub struct Options {
    /// The cells in a batch. The default is 1,024.
    pub batch_size: usize,
    /// Whether each epoch has an order of its own, as by default, or that of the data.
    pub shuffle: bool,
    /// How many neighbours stay together in a shuffle, or in a split. The default is 1. More make a
    /// batch less random, and take that many times fewer requests of a server.
    pub block_size: usize,
    /// With the epoch, the rank and the number of ranks, this decides the order.
    pub seed: u64,
    /// Leave out the cells at the end of an epoch that don't fill a batch on every rank.
    pub drop_last: bool,
    /// Draw cells with replacement, some more often than others.
    pub weights: Option<Weights>,
    /// The columns of `obs` that come with each batch.
    pub obs: Vec<String>,
    /// The layer, or `raw`, to read instead of `X`.
    pub layer: Option<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            batch_size: 1024,
            shuffle: true,
            block_size: 1,
            seed: 0,
            drop_last: false,
            weights: None,
            obs: Vec::new(),
            layer: None,
        }
    }
}

/// Which batches to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pass {
    /// Each epoch has its own order.
    pub epoch: u64,
    /// The first batch. To resume, give the number of those that were done.
    pub first: usize,
    /// From one batch to the next. Several workers share an epoch by taking turns.
    pub step: usize,
}

impl Pass {
    /// All of an epoch.
    pub fn epoch(epoch: u64) -> Self {
        Self { epoch, first: 0, step: 1 }
    }
}

/// Some cells. It owns all that it holds.
#[derive(Clone, Debug)]
pub struct Batch<X> {
    /// Their values, a row for each.
    pub x: X,
    /// Their values in each of [`Options::obs`]. Categories come as codes.
    pub obs: Vec<Column>,
    /// Their positions in the data.
    pub index: Vec<u32>,
}

/// The cells of some datasets, and a way to go through them. Cloning is cheap.
#[derive(Clone)]
pub struct Loader {
    x: Matrix,
    obs: Vec<Series>,
    sampler: Sampler,
}

impl Loader {
    /// The cells of each dataset in turn. All must have the same genes, in any order. Their files
    /// are opened now, so that no vacuum can take them away.
    pub fn new(data: &[Dataset], options: &Options, job: &Job) -> Result<Self> {
        let weighed_by = options.weights.as_ref().and_then(Weights::column);
        let columns: Vec<_> = options.obs.iter().map(String::as_str).chain(weighed_by).collect();
        let (x, mut obs) = inputs::join(data, options.layer.as_deref(), &columns, job)?;
        let column = obs.drain(options.obs.len()..).next();
        let weights = options
            .weights
            .as_ref()
            .map(|weights| weights.of_cells(column.as_ref(), x.shape()[0], job));
        Ok(Self { sampler: Sampler::new(x.shape()[0], weights.transpose()?, options)?, x, obs })
    }

    /// One rank's share. Every rank has as many batches, and no cell is repeated to make it so.
    pub fn shard(&self, rank: usize, world_size: usize) -> Result<Self> {
        Ok(Self { sampler: self.sampler.shard(rank, world_size)?, ..self.clone() })
    }

    /// A loader for training, and one of a random `fraction` of the cells for validation, which
    /// gives each of them once, in the same order every time. It depends on `seed` alone.
    pub fn split(&self, fraction: f64, seed: u64) -> Result<[Self; 2]> {
        Ok(self.sampler.split(fraction, seed)?.map(|sampler| Self { sampler, ..self.clone() }))
    }

    /// The number of batches in an epoch.
    pub fn len(&self) -> usize {
        self.sampler.batches()
    }

    /// Whether an epoch has no batches.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// All the cells, whichever of them this loader draws.
    pub fn x(&self) -> &Matrix {
        &self.x
    }

    /// Each of [`Options::obs`], over all the cells. Their categories are those of every batch.
    pub fn obs(&self) -> &[Series] {
        &self.obs
    }

    /// Starts reading CSR batches, on the job's threads and ahead of the caller.
    ///
    /// A float type rounds the values. In any other, one that would change is an error.
    pub fn sparse<T: Value>(&self, pass: Pass, job: &Job) -> Result<Batches<Compressed<T>>> {
        let some = self.rows(&self.sampler.batch(pass.epoch, 0)).most_entries(job)?;
        self.start(pass, T::DTYPE, some * (4 + size_of::<T>() as u64), job, Matrix::read)
    }

    /// As [`Loader::sparse`], but dense.
    pub fn dense<T: Value>(&self, pass: Pass, job: &Job) -> Result<Batches<Array2<T>>> {
        let values = self.sampler.batch(pass.epoch, 0).len() * self.x.shape()[1];
        self.start(pass, T::DTYPE, (values * size_of::<T>()) as u64, job, Matrix::to_ndarray)
    }

    fn rows(&self, cells: &[u32]) -> Matrix {
        self.x.pick([Picks::list(cells.into()), Picks::Range(0..self.x.shape()[1])])
    }

    fn start<X: Send + 'static>(
        &self,
        pass: Pass,
        dtype: DType,
        batch_bytes: u64,
        job: &Job,
        read: fn(&Matrix, &Job) -> Result<X>,
    ) -> Result<Batches<X>> {
        if pass.step == 0 {
            return Err(Error::Invalid("the step of a pass cannot be zero".into()));
        }
        // Half of the memory is for batches, and half for annotations.
        let budget = job.streaming().memory() / 2;
        let labels = Labels::new(&self.obs, budget, job);
        let (count, alone) =
            (self.len().saturating_sub(pass.first).div_ceil(pass.step), Job::new().with_threads(1));
        let cells = {
            let sampler = self.sampler.clone();
            move |i: usize| sampler.batch(pass.epoch, pass.first + i * pass.step)
        };
        let (loader, coming) =
            (Self { x: self.x.round(dtype), ..self.clone() }, (self.clone(), cells.clone()));
        let work = queue::Work {
            count,
            make: Box::new(move |i| {
                let index = cells(i);
                Ok(Batch {
                    x: read(&loader.rows(&index), &alone)?,
                    obs: labels.read(&index)?,
                    index,
                })
            }),
            announce: Box::new(move |i| coming.0.rows(&coming.1(i)).will_read()),
        };
        Batches::start(work, job.threads(), (budget / batch_bytes.max(1)) as usize)
    }
}

impl std::fmt::Debug for Loader {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Loader")
            .field("x", &self.x)
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}
