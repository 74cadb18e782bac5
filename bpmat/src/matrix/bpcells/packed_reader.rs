//! Reading a packed stream of integers: `*_data`, `*_idx`, `*_idx_offsets` and `*_starts`.

use std::borrow::Cow;
use std::ops::Range;

use super::Layout;
use super::array::{Array, element};
use crate::codec::bp128::{self, BLOCK, Block, Transform};
use crate::runtime::prefetch;
use crate::storage::Folder;
use crate::{DType, Error, Result};

pub(super) struct Packed {
    data: Array,
    /// The word of `data` at which each block starts, modulo 2^32.
    idx: Array,
    /// The entries of `idx` at which another 2^32 is added.
    wraps: Vec<u64>,
    /// The first integer of each block, if the rest are stored as differences.
    starts: Option<Array>,
    name: &'static str,
}

impl Packed {
    pub fn open(
        folder: &Folder,
        name: &'static str,
        transform: Transform,
        layout: Layout,
        len: u64,
    ) -> Result<Self> {
        let open = |suffix, dtype| Array::open(folder, &format!("{name}_{suffix}"), dtype);
        let blocks = len.div_ceil(BLOCK as u64);
        let idx = open("idx", DType::U32)?.holding(blocks + 1, "idxptr")?;
        let wraps = match layout.version {
            1 => Vec::new(),
            _ => read_wraps(&open("idx_offsets", DType::U64)?, idx.len())?,
        };
        let starts = match transform {
            Transform::ZigzagDelta => Some(open("starts", DType::U32)?.holding(blocks, "idxptr")?),
            Transform::MinusOne => None,
        };
        let mut packed = Self { data: open("data", DType::U32)?, idx, wraps, starts, name };
        let words = packed.word(blocks, packed.idx.get(blocks)? as u32);
        packed.data = packed.data.holding(words, &format!("{name}_idx"))?;
        Ok(packed)
    }

    pub fn data(&self) -> &Array {
        &self.data
    }

    #[inline]
    fn word(&self, block: u64, stored: u32) -> u64 {
        (self.wraps.partition_point(|&wrap| wrap <= block) as u64) << 32 | u64::from(stored)
    }

    #[cold]
    fn bad_offsets(&self, blocks: Range<u64>) -> Error {
        let (Range { start, end }, name) = (blocks, self.name);
        self.idx.damaged(format!("offsets {start} and {end} can't bound blocks of {name}_data"))
    }

    /// The offsets of some ranges of blocks, and the words of `data` that those bound.
    fn locate(&self, blocks: impl Iterator<Item = Range<u64>> + Clone) -> Result<Located<'_>> {
        let idx = self.idx.read(blocks.clone().map(|blocks| blocks.start..blocks.end + 1))?;
        let mut words = Vec::with_capacity(idx.len());
        for (blocks, idx) in blocks.zip(&idx) {
            let count = blocks.end - blocks.start;
            let start = self.word(blocks.start, element(idx, 0));
            let end = self.word(blocks.end, element(idx, count as usize));
            if start > end || end > self.data.len() || end - start > count * BLOCK as u64 {
                return Err(self.bad_offsets(blocks));
            }
            words.push(start..end);
        }
        Ok((idx, words))
    }

    /// Hints that each range of positions will be read soon.
    pub fn will_read(&self, ranges: &[Range<u64>]) -> Result<()> {
        self.starts.iter().for_each(|starts| starts.will_read(ranges.iter().map(to_blocks)));
        self.data.will_read(self.locate(ranges.iter().map(to_blocks))?.1.into_iter());
        Ok(())
    }

    /// Fetches the blocks that hold each range of positions.
    pub fn windows(&self, ranges: &[Range<u64>]) -> Result<impl Iterator<Item = Window<'_>>> {
        let blocks = || ranges.iter().map(to_blocks);
        let (idx, words) = self.locate(blocks())?;
        let starts = self.starts.as_ref().map_or(Ok(Vec::new()), |starts| starts.read(blocks()))?;
        let data = self.data.read(words.iter().cloned())?;

        let mut starts = starts.into_iter();
        let parts = blocks().zip(words).zip(idx.into_iter().zip(data));
        Ok(parts.map(move |((blocks, words), (idx, data))| Window {
            stream: self,
            first_block: blocks.start,
            first_word: words.start,
            idx,
            starts: starts.next(),
            data,
        }))
    }
}

/// Offsets as they are stored, and what they bound.
pub(super) type Located<'a> = (Vec<Cow<'a, [u8]>>, Vec<Range<u64>>);

fn to_blocks(positions: &Range<u64>) -> Range<u64> {
    positions.start / BLOCK as u64..positions.end.div_ceil(BLOCK as u64)
}

fn read_wraps(offsets: &Array, idx_len: u64) -> Result<Vec<u64>> {
    // It takes 2^25 blocks of the greatest width to wrap once.
    let is_plausible = (2..=2 + (idx_len >> 25)).contains(&offsets.len());
    let all = (0..offsets.len()).take_while(|_| is_plausible).map(|i| offsets.get(i));
    match all.collect::<Result<Vec<_>>>()?.as_slice() {
        all @ [0, wraps @ .., end] if all.is_sorted() && *end == idx_len => Ok(wraps.into()),
        _ => {
            Err(offsets.damaged(format!("does not run from 0 to {idx_len}, the length of its idx")))
        }
    }
}

/// Consecutive blocks of a stream. Blocks and positions are numbered as in the whole stream.
pub(super) struct Window<'a> {
    stream: &'a Packed,
    first_block: u64,
    first_word: u64,
    idx: Cow<'a, [u8]>,
    starts: Option<Cow<'a, [u8]>>,
    data: Cow<'a, [u8]>,
}

/// The block last unpacked, since vectors share the blocks that they start and end in.
pub(super) struct Cache {
    number: u64,
    block: Block,
}

impl Cache {
    pub fn new() -> Self {
        Self { number: u64::MAX, block: [0; BLOCK] }
    }
}

impl Window<'_> {
    /// Hints that the first blocks are next.
    pub fn prefetch(&self) {
        prefetch(&self.data, 768);
        prefetch(&self.idx, 128);
        self.starts.iter().for_each(|starts| prefetch(starts, 128));
    }

    #[inline]
    pub fn packed(&self, block: u64) -> Result<&[u8]> {
        let i = (block - self.first_block) as usize;
        let (start, end): (u32, u32) = (element(&self.idx, i), element(&self.idx, i + 1));
        let offset = self.stream.word(block, start).wrapping_sub(self.first_word).wrapping_mul(4);
        let len = u64::from(end.wrapping_sub(start)) * 4;
        let bytes = self.data.get(offset as usize..).and_then(|rest| rest.get(..len as usize));
        bytes
            .filter(|_| bp128::is_packed_len(len))
            .ok_or_else(|| self.stream.bad_offsets(block..block + 1))
    }

    /// The first integer of a block of indices, which takes no unpacking.
    #[inline]
    pub fn first(&self, block: u64) -> u32 {
        self.starts
            .as_ref()
            .map_or(0, |starts| element(starts, (block - self.first_block) as usize))
    }

    #[inline]
    fn unpack(&self, block: u64, out: &mut Block) -> Result<()> {
        let transform =
            if self.starts.is_some() { Transform::ZigzagDelta } else { Transform::MinusOne };
        bp128::unpack(self.packed(block)?, transform, self.first(block), out);
        Ok(())
    }

    #[inline]
    pub fn block<'c>(&self, block: u64, cache: &'c mut Cache) -> Result<&'c Block> {
        if cache.number != block {
            self.unpack(block, &mut cache.block)?;
            cache.number = block;
        }
        Ok(&cache.block)
    }

    /// Fills `out` with the integers from `position` on. Whole blocks are unpacked in place.
    pub fn copy(&self, mut position: u64, mut out: &mut [u32], cache: &mut Cache) -> Result<()> {
        while !out.is_empty() {
            let (block, skip) = (position / BLOCK as u64, position as usize % BLOCK);
            let len = out.len().min(BLOCK - skip);
            match out.first_chunk_mut() {
                Some(whole) if skip == 0 => self.unpack(block, whole)?,
                _ => out[..len].copy_from_slice(&self.block(block, cache)?[skip..skip + len]),
            }
            (position, out) = (position + len as u64, &mut out[len..]);
        }
        Ok(())
    }
}
