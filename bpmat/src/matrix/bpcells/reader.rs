//! The vectors of a directory, as a source.

use std::borrow::Cow;
use std::ops::Range;

use super::Layout;
use super::array::Array;
use super::packed_reader::{self, Cache, Located, Packed};
use crate::codec::bp128::{self, BLOCK, Transform};
use crate::matrix::batch::Slots;
use crate::matrix::sort::is_canonical;
use crate::matrix::source::{Info, Run, Source};
use crate::matrix::subset::{Hits, Subset};
use crate::runtime::prefetch;
use crate::storage::Folder;
use crate::{DType, Error, Result};

pub struct Reader {
    idxptr: Array,
    index: Stream,
    val: Stream,
    entries: u64,
    info: Info,
}

/// The indices, or the values, of all entries.
enum Stream {
    Packed(Box<Packed>),
    Plain(Array),
}

/// The part of a stream that holds one run.
enum Window<'a> {
    Packed(packed_reader::Window<'a>),
    Plain { first: u64, bytes: Cow<'a, [u8]> },
}

impl Stream {
    fn windows(&self, ranges: &[Range<u64>]) -> Result<Vec<Window<'_>>> {
        Ok(match self {
            Self::Packed(packed) => packed.windows(ranges)?.map(Window::Packed).collect(),
            Self::Plain(array) => {
                let parts = array.read(ranges.iter().cloned())?.into_iter().zip(ranges);
                parts.map(|(bytes, range)| Window::Plain { first: range.start, bytes }).collect()
            }
        })
    }

    fn will_read(&self, ranges: &[Range<u64>]) -> Result<()> {
        match self {
            Self::Packed(packed) => packed.will_read(ranges)?,
            Self::Plain(array) => array.will_read(ranges.iter().cloned()),
        }
        Ok(())
    }

    fn data(&self) -> &Array {
        match self {
            Self::Packed(packed) => packed.data(),
            Self::Plain(array) => array,
        }
    }
}

impl Window<'_> {
    fn prefetch(&self) {
        match self {
            Self::Packed(window) => window.prefetch(),
            Self::Plain { bytes, .. } => prefetch(bytes, 768),
        }
    }

    /// Fills `out` with elements of `size` bytes, from `position` on.
    #[inline]
    fn copy(&self, position: u64, size: usize, out: &mut [u8], cache: &mut Cache) -> Result<()> {
        match self {
            Self::Packed(window) => window.copy(position, bytemuck::cast_slice_mut(out), cache)?,
            Self::Plain { first, bytes } => {
                out.copy_from_slice(&bytes[(position - first) as usize * size..][..out.len()]);
            }
        }
        Ok(())
    }

    /// Fills `out` with the values of `hits`, whose places count from `position`, within one block.
    #[inline]
    fn gather(&self, position: u64, hits: &Hits, out: &mut [u8], cache: &mut Cache) -> Result<()> {
        let (block, skip) = (position / BLOCK as u64, position as usize % BLOCK);
        let places = hits.places();
        match self {
            Self::Packed(window) if places.len() <= 8 => {
                let packed = window.packed(block)?;
                let out = bytemuck::cast_slice_mut::<u8, u32>(out).iter_mut();
                out.zip(places).for_each(|(out, i)| *out = bp128::unpack_one(packed, skip + i));
            }
            Self::Packed(window) => {
                let values = window.block(block, cache)?;
                let out = bytemuck::cast_slice_mut::<u8, u32>(out).iter_mut();
                out.zip(places).for_each(|(out, i)| *out = values[skip + i]);
            }
            Self::Plain { first, bytes } => {
                let size = out.len() / places.len();
                let values = &bytes[(position - first) as usize * size..];
                match size {
                    4 => gather_bytes(4, values, places, out),
                    8 => gather_bytes(8, values, places, out),
                    _ => gather_bytes(size, values, places, out),
                }
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn gather_bytes(size: usize, values: &[u8], places: impl Iterator<Item = usize>, out: &mut [u8]) {
    for (out, i) in out.chunks_exact_mut(size).zip(places) {
        out.copy_from_slice(&values[i * size..][..size]);
    }
}

/// One vector, and the windows that hold it.
struct Vector<'a> {
    number: usize,
    entries: Range<u64>,
    index: &'a Window<'a>,
    val: &'a Window<'a>,
}

impl Reader {
    pub fn open(folder: &Folder, layout: Layout, [major, minor]: [usize; 2]) -> Result<Self> {
        let offset_type = if layout.version == 1 { DType::U32 } else { DType::U64 };
        let idxptr = Array::open(folder, "idxptr", offset_type)?;
        // BPCells gives a matrix without vectors two offsets.
        if idxptr.len() != major as u64 + 1 && (major, idxptr.len()) != (0, 2) {
            let (found, needed) = (idxptr.len(), major + 1);
            return Err(
                idxptr.damaged(format!("has {found} offsets, but shape calls for {needed}"))
            );
        }
        if idxptr.get(0)? != 0 {
            return Err(idxptr.damaged("does not start with 0".into()));
        }
        let entries = idxptr.get(major as u64)?;
        let stream = |name, transform, dtype| match layout.packed && dtype == DType::U32 {
            true => Packed::open(folder, name, transform, layout, entries)
                .map(Box::new)
                .map(Stream::Packed),
            false => {
                Array::open(folder, name, dtype)?.holding(entries, "idxptr").map(Stream::Plain)
            }
        };
        let index = stream("index", Transform::ZigzagDelta, DType::U32)?;
        let val = stream("val", Transform::MinusOne, layout.dtype)?;
        let seeks = layout.packed && index.data().is_lazy() && val.data().is_lazy();
        let is_remote = idxptr.is_remote();
        let info =
            Info { exact: true, seeks, is_remote, ..Info::new([major, minor], layout.dtype) };
        Ok(Self { idxptr, index, val, entries, info })
    }

    pub fn entries(&self) -> u64 {
        self.entries
    }

    /// Checks that `start..end` can be the entries of `vectors`, which end by `limit`.
    #[inline]
    fn checked(&self, vectors: Run, start: u64, end: u64, limit: u64) -> Result<Range<u64>> {
        if start > end || end > limit || end - start > vectors.len() as u64 * self.info.minor as u64
        {
            let Range { start: first, end: last } = vectors;
            return Err(self.idxptr.damaged(format!(
                "offsets {first} and {last} are {start} and {end}, \
                 which does not fit the other offsets and the shape"
            )));
        }
        Ok(start..end)
    }

    /// The offsets of each run's vectors, and the entries that those span.
    fn locate(&self, runs: &[Run]) -> Result<Located<'_>> {
        let offsets =
            self.idxptr.read(runs.iter().map(|run| run.start as u64..run.end as u64 + 1))?;
        let mut ranges = Vec::with_capacity(runs.len());
        for (run, offsets) in runs.iter().zip(&offsets) {
            let [start, end] = [0, run.len()].map(|i| self.idxptr.integer(offsets, i));
            ranges.push(self.checked(run.clone(), start, end, self.entries)?);
        }
        Ok((offsets, ranges))
    }

    #[cold]
    fn bad_indices(&self, vector: usize) -> Error {
        self.index.data().damaged(format!(
            "the indices of vector {vector} are out of order or not below {}: \
             this file, idxptr, shape, index_idx or index_starts is damaged",
            self.info.minor
        ))
    }

    /// Fetches `runs`, and has `decode` put each vector after the entries so far. It returns the
    /// length of the vector.
    fn decode(
        &self,
        runs: &[Run],
        mut out: Slots,
        mut decode: impl FnMut(Vector, &mut Slots, usize) -> Result<usize>,
    ) -> Result<usize> {
        let (offsets, ranges) = self.locate(runs)?;
        let (indices, vals) = (self.index.windows(&ranges)?, self.val.windows(&ranges)?);

        let (mut vectors, mut written) = (0, 0);
        for (i, (run, range)) in runs.iter().zip(&ranges).enumerate() {
            indices.get(i + 1).into_iter().chain(vals.get(i + 1)).for_each(Window::prefetch);
            let mut entries = range.start..range.start;
            for number in run.clone() {
                let end = self.idxptr.integer(&offsets[i], number + 1 - run.start);
                entries = self.checked(number..number + 1, entries.end, end, range.end)?;
                let vector =
                    Vector { number, entries: entries.clone(), index: &indices[i], val: &vals[i] };
                let len = if entries.is_empty() { 0 } else { decode(vector, &mut out, written)? };
                out.lens[vectors] = len as u32;
                (vectors, written) = (vectors + 1, written + len);
            }
        }
        Ok(written)
    }
}

impl Source for Reader {
    fn info(&self) -> Info {
        self.info
    }

    fn capacity(&self, runs: &[Run]) -> Result<u64> {
        // The two ends of each run, so that a long one doesn't fetch all that is between them.
        let ends = runs.iter().flat_map(|run| [run.start as u64, run.end as u64]);
        let offsets = self.idxptr.read(ends.map(|end| end..end + 1))?;
        let mut total = 0;
        for (run, ends) in runs.iter().zip(offsets.as_chunks::<2>().0) {
            let [start, end] = ends.each_ref().map(|end| self.idxptr.integer(end, 0));
            self.checked(run.clone(), start, end, self.entries)?;
            total += end - start;
        }
        Ok(total)
    }

    fn will_read(&self, runs: &[Run], _: Option<&Subset>) -> Result<()> {
        let (_, ranges) = self.locate(runs)?;
        [&self.index, &self.val].into_iter().try_for_each(|stream| stream.will_read(&ranges))
    }

    fn read(&self, runs: &[Run], out: Slots) -> Result<usize> {
        let (mut index_cache, mut val_cache, size) = (Cache::new(), Cache::new(), out.dtype.size());
        self.decode(runs, out, |Vector { number, entries, index, val }, out, written| {
            let (indices, values) = out.entries(written, (entries.end - entries.start) as usize)?;
            index.copy(entries.start, 4, bytemuck::cast_slice_mut(indices), &mut index_cache)?;
            if !is_canonical(indices, self.info.minor) {
                return Err(self.bad_indices(number));
            }
            val.copy(entries.start, size, values, &mut val_cache)?;
            Ok(indices.len())
        })
    }

    /// Unpacks only the blocks that `index_starts` shows may hold a member.
    fn read_subset(&self, runs: &[Run], subset: &Subset, out: Slots) -> Result<usize> {
        if !self.info.seeks {
            return subset.filter(self, runs, out);
        }
        let (mut index_cache, mut val_cache, mut hits) = (Cache::new(), Cache::new(), Hits::new());
        self.decode(runs, out, |Vector { number, entries, index, val }, out, written| {
            let Window::Packed(index) = index else { unreachable!("only packed indices seek") };
            let mut blocks = entries.start / BLOCK as u64..entries.end.div_ceil(BLOCK as u64);
            // All indices from here on are at least `floor`.
            let (mut floor, mut len) = (0, 0);
            while let Some(member) = subset.next(floor).filter(|_| !blocks.is_empty()) {
                let block = last_at_most(member, blocks.clone(), |block| index.first(block));
                let start = entries.start.max(block * BLOCK as u64);
                let count = (entries.end.min((block + 1) * BLOCK as u64) - start) as usize;
                let indices =
                    &index.block(block, &mut index_cache)?[start as usize % BLOCK..][..count];
                if indices[0] < floor || !is_canonical(indices, self.info.minor) {
                    return Err(self.bad_indices(number));
                }
                subset.find(indices, &mut hits);
                if !hits.ranks().is_empty() {
                    let (ranks, values) = out.entries(written + len, hits.ranks().len())?;
                    ranks.copy_from_slice(hits.ranks());
                    val.gather(start, &hits, values, &mut val_cache)?;
                    len += ranks.len();
                }
                blocks.start = block + 1;
                let next = if blocks.is_empty() { 0 } else { index.first(blocks.start) };
                floor = next.max(indices[count - 1] + 1);
            }
            Ok(len)
        })
    }
}

/// The last of `blocks` whose first index is at most `member`, or else the first of them. That
/// one's own first index is not looked at, since it may belong to the vector before.
#[inline]
fn last_at_most(member: u32, blocks: Range<u64>, first: impl Fn(u64) -> u32) -> u64 {
    let (mut low, mut len) = (blocks.start, blocks.end - blocks.start);
    while len > 1 {
        let half = len / 2;
        low = std::hint::select_unpredictable(first(low + half) <= member, low + half, low);
        len -= half;
    }
    low
}
