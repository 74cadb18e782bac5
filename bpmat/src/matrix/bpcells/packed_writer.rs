//! Writing a packed stream of integers: `*_data`, `*_idx`, `*_idx_offsets` and `*_starts`.

use super::array;
use crate::codec::bp128::{self, BLOCK, Block, MAX_BYTES, Transform};
use crate::runtime::Scratch;
use crate::storage::{Appender, Sink};
use crate::{DType, Result};

/// The integers that have not yet filled a block.
#[derive(Default)]
pub(super) struct Carry(Vec<u32>);

/// The blocks that a batch completes: one that it shares with earlier batches, and its own.
pub(super) struct Blocks<'a> {
    shared: Option<Block>,
    own: &'a [Block],
}

impl Carry {
    /// Adds `integers` to the stream.
    pub fn cut<'a>(&mut self, integers: &'a [u32]) -> Blocks<'a> {
        let (head, rest) = integers.split_at(integers.len().min(BLOCK - self.0.len()));
        self.0.extend(head);
        let shared = self.0.as_slice().try_into().ok();
        let (own, tail) = rest.as_chunks();
        if shared.is_some() {
            self.0.clear();
            self.0.extend(tail);
        }
        Blocks { shared, own }
    }

    /// The last block, filled up with its last integer.
    pub fn finish(self) -> Blocks<'static> {
        let fill = |last| std::array::from_fn(|i| *self.0.get(i).unwrap_or(last));
        Blocks { shared: self.0.last().map(fill), own: &[] }
    }
}

/// Packed blocks that don't yet know their place in the stream.
pub(super) struct Packing {
    bytes: Scratch<u8>,
    /// The word at which each block ends.
    ends: Vec<u64>,
    firsts: Vec<u32>,
}

impl Blocks<'_> {
    pub fn pack(&self, transform: Transform) -> Result<Packing> {
        let count = self.own.len() + 1;
        let mut bytes = Scratch::new(count * MAX_BYTES)?;
        let (mut ends, mut firsts, mut len) =
            (Vec::with_capacity(count), Vec::with_capacity(count), 0);
        let out = &mut *bytes;
        for block in self.shared.iter().chain(self.own) {
            len += bp128::pack(block, transform, &mut out[len..]);
            ends.push(len as u64 / 4);
            firsts.push(block[0]);
        }
        Ok(Packing { bytes, ends, firsts })
    }
}

pub(super) struct PackedWriter<'a> {
    sink: &'a dyn Sink,
    name: &'static str,
    data: Box<dyn Appender + 'a>,
    idx: Box<dyn Appender + 'a>,
    starts: Option<Box<dyn Appender + 'a>>,
    words: u64,
    idx_len: u64,
    idx_offsets: Vec<u64>,
}

impl<'a> PackedWriter<'a> {
    pub fn new(sink: &'a dyn Sink, name: &'static str, transform: Transform) -> Result<Self> {
        let create = |suffix| array::create(sink, &format!("{name}_{suffix}"), DType::U32);
        let (data, mut idx) = (create("data")?, create("idx")?);
        idx.append(&0u32.to_le_bytes())?;
        let starts = (transform == Transform::ZigzagDelta).then(|| create("starts")).transpose()?;
        Ok(Self { sink, name, data, idx, starts, words: 0, idx_len: 1, idx_offsets: vec![0] })
    }

    pub fn append(&mut self, packing: &Packing) -> Result<()> {
        let mut idx = Vec::with_capacity(packing.ends.len());
        for end in packing.ends.iter().map(|end| self.words + end) {
            if end >> 32 == self.idx_offsets.len() as u64 {
                self.idx_offsets.push(self.idx_len + idx.len() as u64);
            }
            idx.push(end as u32);
        }
        let words = packing.ends.last().copied().unwrap_or(0);
        self.words += words;
        self.idx_len += idx.len() as u64;
        self.idx.append(bytemuck::cast_slice(&idx))?;
        if let Some(starts) = &mut self.starts {
            starts.append(bytemuck::cast_slice(&packing.firsts))?;
        }
        self.data.append(&packing.bytes[..4 * words as usize])
    }

    pub fn finish(mut self) -> Result<()> {
        self.idx_offsets.push(self.idx_len);
        array::write(self.sink, &format!("{}_idx_offsets", self.name), &self.idx_offsets)?;
        [self.data, self.idx].into_iter().chain(self.starts).try_for_each(Appender::finish)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::MemorySink;

    #[test]
    fn offsets_wrap_at_two_to_the_32_words() {
        // Blocks of the greatest width take 128 words each.
        let integers = [0; 3 * BLOCK];
        let packing = Carry::default().cut(&integers).pack(Transform::MinusOne).unwrap();
        for (words_before, idx, wrap) in
            [(256, [u32::MAX - 127, 0, 128], 2), (4, [124, 252, 380], 1)]
        {
            let sink = MemorySink::default();
            let mut writer = PackedWriter::new(&sink, "val", Transform::MinusOne).unwrap();
            writer.words = (1 << 32) - words_before;
            writer.append(&packing).unwrap();
            writer.finish().unwrap();

            let files: std::collections::HashMap<_, _> = sink.into_files().into_iter().collect();
            assert_eq!(&files["val_idx"][12..], bytemuck::bytes_of(&idx));
            assert_eq!(&files["val_idx_offsets"][8..], bytemuck::bytes_of(&[0u64, wrap, 4]));
        }
    }
}
