//! The chunks of a dataset, found through libhdf5 and read without it.

use hdf5::dataset::{ChunkOpts, Layout};

use super::filters::{self, Filter};
use super::{Node, ffi};
use crate::Result;
use crate::formats::tree::{Blame, Node as _, Rect, TilePart, Tiles, as_2d};
use crate::runtime::Scratch;
use crate::storage::Blob;

pub(super) struct Chunks {
    blame: Blame,
    file: Blob,
    /// Contiguous data counts as a single chunk.
    tiles: Tiles,
    filters: Vec<Filter>,
    /// By number. Chunks that were never written are absent.
    stored: Vec<Chunk>,
    /// Any part of a row of the dataset can be read straight from the file, cheaply.
    is_raw: bool,
}

#[derive(Clone, Copy)]
struct Chunk {
    number: usize,
    address: u64,
    len: u32,
    /// Bit `i` is set if filter `i` was left out.
    skipped: u32,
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
        let chunk = dataset.chunk().and_then(|dims| as_2d(&dims, 1));
        let (tiles, stored, is_in_rows) = match (settings.layout(), dataset.offset(), chunk) {
            (Layout::Contiguous, Some(address), _) => {
                let all = Chunk { number: 0, address, len: 0, skipped: 0 };
                (Tiles::single(whole, size), vec![all], true)
            }
            (Layout::Chunked, ..) if node.check(ffi::misplaces_chunks(dataset))? => {
                return Ok(None);
            }
            (Layout::Chunked, _, Some(shape)) if !shape.contains(&0) && !has_raw_edges => {
                let tiles = Tiles::new(whole, shape, size)
                    .ok_or_else(|| node.damaged("its chunks are past the limit of 4 GiB"))?;
                let stored = node.check(visit(dataset, &tiles))?;
                (tiles, stored, shape[0] == 1)
            }
            _ => return Ok(None),
        };
        let (file, is_raw) = (node.blob_of(dataset)?, filters.is_empty() && is_in_rows);
        Ok(Some(Self { blame: node.blame(), file, tiles, filters, stored, is_raw }))
    }

    /// The shape of the pieces that are best read whole.
    pub fn tile(&self) -> [usize; 2] {
        if self.is_raw { [1, 1] } else { self.tiles.shape }
    }

    /// Copies `rect` into `out`, as it is stored. Returns `false`, with the job undone, if some of
    /// it was never written.
    pub fn read(&self, rect: &Rect, out: &mut [u8]) -> Result<bool> {
        self.tiles.read(rect, out, |part| {
            match self.stored.binary_search_by_key(&part.number, |chunk| chunk.number) {
                Ok(found) => self.fill(part, self.stored[found]).map(|()| true),
                Err(_) => Ok(false),
            }
        })
    }

    fn fill(&self, part: TilePart, chunk: Chunk) -> Result<()> {
        let address = |from: usize| chunk.address.saturating_add(from as u64);
        match self.is_raw {
            true => part.copy(|from, out| self.file.read_into(address(from), out)),
            false => part.decode(|out| self.decode(chunk, out)),
        }
    }

    /// Fills `out` with a whole chunk.
    fn decode(&self, chunk: Chunk, out: &mut [u8]) -> Result<()> {
        let (file, address) = (&self.file, chunk.address);
        let stored = file.slice(address..address.saturating_add(chunk.len.into()))?;
        let mut bytes = Scratch::new(chunk.len as usize)?;
        stored.read_into(0, &mut bytes)?;
        let applied = self.filters.iter().enumerate().filter(|(i, _)| chunk.skipped >> i & 1 == 0);
        let applied: Vec<_> = applied.map(|(_, &filter)| filter).collect();
        match filters::undo(&applied, &bytes, self.tiles.size, out)? {
            true => Ok(()),
            false => Err(self.blame.damaged(format!(
                "the chunk at byte {address} is damaged: its filters, {applied:?}, can't be undone"
            ))),
        }
    }
}

fn visit(dataset: &hdf5::Dataset, tiles: &Tiles) -> hdf5::Result<Vec<Chunk>> {
    let mut stored = Vec::new();
    dataset.chunks_visit(|chunk| {
        let Ok(len) = chunk.size.try_into() else { return -1 };
        let [row, col] = as_2d(chunk.offset, 0).unwrap_or_default();
        let (row, col) = (row as usize / tiles.shape[0], col as usize / tiles.shape[1]);
        let number = row.saturating_mul(tiles.across).saturating_add(col);
        stored.push(Chunk { number, address: chunk.addr, len, skipped: chunk.filter_mask });
        0
    })?;
    stored.sort_unstable_by_key(|chunk| chunk.number);
    Ok(stored)
}
