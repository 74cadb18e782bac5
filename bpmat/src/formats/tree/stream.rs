//! Writing numbers from many threads. They take turns to claim chunks, and each compresses its own.

use std::borrow::Cow;

use crate::Result;

/// Where the chunks of an array go.
pub trait ChunkSink: Send + Sync {
    /// Compresses and stores a whole chunk.
    fn put(&self, number: usize, chunk: &[u8]) -> Result<()>;

    /// Sets the length of the first axis.
    fn resize(&self, rows: usize) -> Result<()>;
}

/// An array that is filled from start to end. A chunk is a number of whole rows.
pub struct Stream {
    sink: Box<dyn ChunkSink>,
    chunk_rows: usize,
    row_bytes: usize,
}

/// How far a stream has come. Threads take turns with it.
#[derive(Default)]
pub struct Cursor {
    chunks: usize,
    pending: Vec<u8>,
}

/// Whole chunks that one thread is to write, and the number of the first.
pub struct Claim<'a>(usize, Vec<Cow<'a, [u8]>>);

impl Stream {
    pub fn new(sink: impl ChunkSink + 'static, chunk_rows: usize, row_bytes: usize) -> Self {
        Self { sink: Box::new(sink), chunk_rows, row_bytes }
    }

    pub fn chunk_bytes(&self) -> usize {
        self.chunk_rows * self.row_bytes
    }

    /// Puts `bytes` next. What doesn't fill a chunk is left for whoever comes after.
    pub fn claim<'a>(&self, cursor: &mut Cursor, mut bytes: &'a [u8]) -> Claim<'a> {
        let (size, mut chunks) = (self.chunk_bytes(), Vec::new());
        while let Some((head, rest)) = bytes.split_at_checked(size - cursor.pending.len()) {
            chunks.push(match cursor.pending.is_empty() {
                true => head.into(),
                false => {
                    cursor.pending.extend_from_slice(head);
                    std::mem::take(&mut cursor.pending).into()
                }
            });
            bytes = rest;
        }
        cursor.pending.reserve_exact(size - cursor.pending.len());
        cursor.pending.extend_from_slice(bytes);
        cursor.chunks += chunks.len();
        Claim(cursor.chunks - chunks.len(), chunks)
    }

    pub fn write(&self, Claim(first, chunks): Claim) -> Result<()> {
        (first..).zip(chunks).try_for_each(|(number, chunk)| self.sink.put(number, &chunk))
    }

    pub fn finish(self, Cursor { chunks, mut pending }: Cursor) -> Result<()> {
        self.sink.resize(chunks * self.chunk_rows + pending.len() / self.row_bytes)?;
        if pending.is_empty() {
            return Ok(());
        }
        pending.resize(self.chunk_bytes(), 0);
        self.sink.put(chunks, &pending)
    }
}

/// Streams that are filled in step.
pub struct Streams<const N: usize>(pub [Stream; N]);

impl<const N: usize> Streams<N> {
    pub fn claim<'a>(&self, cursors: &mut [Cursor; N], lists: [&'a [u8]; N]) -> [Claim<'a>; N] {
        std::array::from_fn(|i| self.0[i].claim(&mut cursors[i], lists[i]))
    }

    pub fn write(&self, claims: [Claim; N]) -> Result<()> {
        self.0.iter().zip(claims).try_for_each(|(stream, claim)| stream.write(claim))
    }

    pub fn finish(self, cursors: [Cursor; N]) -> Result<()> {
        self.0.into_iter().zip(cursors).try_for_each(|(stream, cursor)| stream.finish(cursor))
    }
}
