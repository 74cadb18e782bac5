//! Inflated chunks that one batch only partly wanted, kept for the next. All datasets share the
//! room, so that it doesn't grow with the number of inputs.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::runtime::{Scratch, lock};

const MAX_BYTES: usize = 32 << 20;
const MAX_CHUNKS: usize = 256;
/// One each for a sparse matrix's three arrays, however large.
const MIN_CHUNKS: usize = 3;

type Bytes = Arc<Scratch<u8>>;

/// The dataset, number and content of each chunk, the latest used first.
static CHUNKS: Mutex<VecDeque<(u64, usize, Bytes)>> = Mutex::new(VecDeque::new());

/// One dataset's share.
pub(super) struct ChunkCache(u64);

impl ChunkCache {
    pub fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }

    pub fn get(&self, number: usize) -> Option<Bytes> {
        let mut chunks = lock(&CHUNKS);
        let found = chunks.iter().position(|chunk| (chunk.0, chunk.1) == (self.0, number))?;
        let chunk = chunks.remove(found)?;
        chunks.push_front(chunk);
        Some(chunks[0].2.clone())
    }

    pub fn put(&self, number: usize, bytes: Bytes) {
        let mut chunks = lock(&CHUNKS);
        chunks.push_front((self.0, number, bytes));
        let mut total = 0;
        let fitting = chunks.iter().take_while(|(.., bytes)| {
            total += bytes.len();
            total <= MAX_BYTES
        });
        let len = fitting.count().clamp(MIN_CHUNKS, MAX_CHUNKS);
        chunks.truncate(len);
    }
}

impl Drop for ChunkCache {
    fn drop(&mut self) {
        lock(&CHUNKS).retain(|chunk| chunk.0 != self.0);
    }
}
