//! Inflated tiles that one batch only partly wanted, kept for the next. All arrays share the
//! room, so that it doesn't grow with the number of inputs.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::runtime::{Scratch, lock};

const MAX_BYTES: usize = 32 << 20;
const MAX_TILES: usize = 256;
/// One each for a sparse matrix's three arrays, however large.
const MIN_TILES: usize = 3;

type Bytes = Arc<Scratch<u8>>;

/// The array, number and content of each tile, the latest used first.
static TILES: Mutex<VecDeque<(u64, usize, Bytes)>> = Mutex::new(VecDeque::new());

/// One array's share.
pub(super) struct TileCache(u64);

impl TileCache {
    pub fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }

    pub fn get(&self, number: usize) -> Option<Bytes> {
        let mut tiles = lock(&TILES);
        let found = tiles.iter().position(|tile| (tile.0, tile.1) == (self.0, number))?;
        let tile = tiles.remove(found)?;
        tiles.push_front(tile);
        Some(tiles[0].2.clone())
    }

    pub fn put(&self, number: usize, bytes: Bytes) {
        let mut tiles = lock(&TILES);
        tiles.push_front((self.0, number, bytes));
        let mut total = 0;
        let fitting = tiles.iter().take_while(|(.., bytes)| {
            total += bytes.len();
            total <= MAX_BYTES
        });
        let len = fitting.count().clamp(MIN_TILES, MAX_TILES);
        tiles.truncate(len);
    }
}

impl Drop for TileCache {
    fn drop(&mut self) {
        lock(&TILES).retain(|tile| tile.0 != self.0);
    }
}
