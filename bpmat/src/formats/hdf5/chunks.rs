//! The chunks of a dataset, found through libhdf5 and read without it.

use std::ops::Range;
use std::sync::Arc;

use hdf5::dataset::{ChunkOpts, Layout};

use super::chunk_cache::ChunkCache;
use super::filters::{self, Filter};
use super::{Node, Place};
use crate::Result;
use crate::runtime::Scratch;
use crate::storage::Blob;

/// Rows and columns.
pub(super) type Rect = [Range<usize>; 2];

pub(super) struct Chunks {
    place: Place,
    file: Blob,
    /// The shape of each chunk. Contiguous data counts as a single one.
    shape: [usize; 2],
    /// The number of chunks in a row of them.
    across: usize,
    /// Bytes per value.
    size: usize,
    filters: Vec<Filter>,
    /// By number. Chunks that were never written are absent.
    stored: Vec<Chunk>,
    cache: ChunkCache,
    is_contiguous: bool,
}

#[derive(Clone, Copy)]
struct Chunk {
    number: usize,
    address: u64,
    len: u32,
    /// Bit `i` is set if filter `i` was left out.
    skipped: u32,
}

/// Counts a list as one row.
pub(super) fn as_2d<T: Copy>(dims: &[T], row: T) -> Option<[T; 2]> {
    match *dims {
        [cols] => Some([row, cols]),
        [rows, cols] => Some([rows, cols]),
        _ => None,
    }
}

impl Chunks {
    /// `None` if the dataset is stored in a way that only libhdf5 can read.
    pub fn locate(
        node: &Node,
        dataset: &hdf5::Dataset,
        whole: [usize; 2],
        size: usize,
    ) -> Result<Option<Self>> {
        let settings = node.check(dataset.dcpl())?;
        let Some(filters) = filters::pipeline(node, dataset)? else { return Ok(None) };
        let has_raw_edges =
            settings.chunk_opts().is_some_and(|options| options != ChunkOpts::empty());
        if has_raw_edges {
            return Ok(None);
        }
        let (place, file, cache) = (node.place.clone(), node.blob_of(dataset)?, ChunkCache::new());
        let mut chunks = Self {
            place,
            file,
            shape: whole,
            across: 1,
            size,
            filters,
            stored: Vec::new(),
            cache,
            is_contiguous: true,
        };
        match (
            settings.layout(),
            dataset.offset(),
            dataset.chunk().and_then(|dims| as_2d(&dims, 1)),
        ) {
            (Layout::Contiguous, Some(address), _) => {
                chunks.stored.push(Chunk { number: 0, address, len: 0, skipped: 0 });
            }
            (Layout::Chunked, _, Some(shape)) if !shape.contains(&0) => {
                (chunks.shape, chunks.across) = (shape, whole[1].div_ceil(shape[1]));
                chunks.is_contiguous = false;
                chunks.visit(dataset)?;
            }
            _ => return Ok(None),
        }
        Ok(Some(chunks))
    }

    fn visit(&mut self, dataset: &hdf5::Dataset) -> Result<()> {
        let bytes =
            self.shape[0].checked_mul(self.shape[1]).and_then(|len| len.checked_mul(self.size));
        if bytes.is_none_or(|bytes| bytes > u32::MAX as usize) {
            return Err(self.place.damaged("its chunks are past the limit of 4 GiB"));
        }
        let visited = dataset.chunks_visit(|chunk| {
            let ([row, col], Ok(len)) =
                (as_2d(chunk.offset, 0).unwrap_or_default(), chunk.size.try_into())
            else {
                return -1;
            };
            let (row, col) = (row as usize / self.shape[0], col as usize / self.shape[1]);
            let number = row.saturating_mul(self.across).saturating_add(col);
            self.stored.push(Chunk {
                number,
                address: chunk.addr,
                len,
                skipped: chunk.filter_mask,
            });
            0
        });
        self.stored.sort_unstable_by_key(|chunk| chunk.number);
        visited.map_err(|error| self.place.damaged(error))
    }

    /// The shape of the pieces that are best read whole.
    pub fn tile(&self) -> [usize; 2] {
        if self.is_raw() { [1, 1] } else { self.shape }
    }

    /// Whether any part of a row of the dataset can be read straight from the file, cheaply.
    fn is_raw(&self) -> bool {
        self.filters.is_empty() && (self.is_contiguous || self.shape[0] == 1)
    }

    /// Copies `rect` into `out`, as it is stored. Returns `false`, with the job undone, if some of
    /// it was never written.
    pub fn read(&self, [rows, cols]: &Rect, out: &mut [u8]) -> Result<bool> {
        for (chunk_row, chunk_rows, out_row) in split(rows, self.shape[0]) {
            for (chunk_col, chunk_cols, out_col) in split(cols, self.shape[1]) {
                let number = chunk_row * self.across + chunk_col;
                let Ok(found) = self.stored.binary_search_by_key(&number, |chunk| chunk.number)
                else {
                    return Ok(false);
                };
                let out = &mut out[(out_row * cols.len() + out_col) * self.size..];
                self.copy(self.stored[found], &[chunk_rows.clone(), chunk_cols], cols.len(), out)?;
            }
        }
        Ok(true)
    }

    /// Copies part of a chunk to the start of `out`, whose rows are `width` values long.
    fn copy(&self, chunk: Chunk, [rows, cols]: &Rect, width: usize, out: &mut [u8]) -> Result<()> {
        let (size, stride) = (self.size, self.shape[1]);
        let is_whole = [rows.len(), cols.len()] == self.shape;
        let is_one_piece = rows.len() == 1 || [stride, width] == [cols.len(); 2];
        let (step, len) =
            if is_one_piece { (rows.len(), rows.len() * cols.len()) } else { (1, cols.len()) };
        let decoded = match self.is_raw() {
            true => None,
            false if is_whole && is_one_piece => return self.decode(chunk, &mut out[..len * size]),
            false => Some(self.decoded(chunk, !is_whole)?),
        };
        for (i, row) in rows.clone().enumerate().step_by(step) {
            let from = (row * stride + cols.start) * size;
            let out = &mut out[i * width * size..][..len * size];
            match &decoded {
                Some(bytes) => out.copy_from_slice(&bytes[from..][..out.len()]),
                None => self.file.read_into(chunk.address.saturating_add(from as u64), out)?,
            }
        }
        Ok(())
    }

    fn decoded(&self, chunk: Chunk, keep: bool) -> Result<Arc<Scratch<u8>>> {
        if let Some(bytes) = self.cache.get(chunk.number) {
            return Ok(bytes);
        }
        let mut bytes = Scratch::new(self.shape[0] * self.shape[1] * self.size)?;
        self.decode(chunk, &mut bytes)?;
        let bytes = Arc::new(bytes);
        if keep {
            self.cache.put(chunk.number, bytes.clone());
        }
        Ok(bytes)
    }

    /// Fills `out` with a whole chunk.
    fn decode(&self, chunk: Chunk, out: &mut [u8]) -> Result<()> {
        let (file, address) = (&self.file, chunk.address);
        let stored = file.slice(address..address.saturating_add(chunk.len.into()))?;
        let mut bytes = Scratch::new(chunk.len as usize)?;
        stored.read_into(0, &mut bytes)?;
        let applied = self.filters.iter().enumerate().filter(|(i, _)| chunk.skipped >> i & 1 == 0);
        let applied: Vec<_> = applied.map(|(_, &filter)| filter).collect();
        match filters::undo(&applied, &bytes, self.size, out)? {
            true => Ok(()),
            false => Err(self.place.damaged(format!(
                "the chunk at byte {address} is damaged: its filters, {applied:?}, can't be undone"
            ))),
        }
    }
}

/// For each chunk along an axis that `range` meets: its number, the part of it that is met, and
/// where that part is within `range`.
fn split(range: &Range<usize>, step: usize) -> impl Iterator<Item = (usize, Range<usize>, usize)> {
    (range.start / step..range.end.div_ceil(step)).map(move |number| {
        let origin = number * step;
        let (start, end) = (range.start.max(origin), range.end.min(origin + step));
        (number, start - origin..end - origin, start - range.start)
    })
}
