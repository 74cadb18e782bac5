//! Our own layout, which lies in a fragment. Each vector is one short stretch of bytes with its own
//! checksum, and a paged table says where. `docs/dataset-format.md` gives the bytes.

mod ranking;
mod reader;
mod sieve;
mod table;
mod values;
mod vector;
mod write;

use std::sync::Arc;

pub(crate) use ranking::Ranking;
use serde::{Deserialize, Serialize};
pub(super) use sieve::RankedSubsets;
pub(crate) use write::{write, write_transposed};

use super::lazy::Lazy;
use super::{Matrix, Order};
use crate::fragment::FragmentReader;
use crate::{DType, Result};

/// What it takes to find a matrix in a fragment. The order of the fields is part of the format.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub dtype: DType,
    /// The number of vectors, and their length.
    pub shape: [usize; 2],
    pub entries: u64,
    sections: Vec<table::Section>,
}

impl Layout {
    /// Has a server start on the first of its table, which takes less than a second request would.
    pub fn announce(&self, file: &FragmentReader) {
        if file.is_remote() {
            file.will_read(table::extents(self).take(2));
        }
    }

    /// The vectors as rows. A `ranking` may be of more positions than they have.
    pub fn open(&self, file: &FragmentReader, ranking: Option<Arc<Ranking>>) -> Result<Matrix> {
        let reader = reader::Reader::open(file, self, ranking)?;
        Ok(Matrix::new(Lazy::ready(Arc::new(reader)), self.shape, Order::RowMajor, self.dtype))
    }
}
