//! The bytes of one vector: its scheme, any values that its codes refer to, its entries, and a
//! checksum. An empty vector has none.

use std::sync::Arc;

use bytemuck::cast_slice;
use twox_hash::XxHash3_64;

use super::Ranking;
use super::sieve::Sieve;
use super::values::{self, Coder, Scheme};
use crate::codec::octets;
use crate::dtype::with_dtype;
use crate::matrix::arrange::Arranger;
use crate::matrix::batch::{Batch, Slots};
use crate::matrix::sort::is_canonical;
use crate::matrix::subset::Subset;
use crate::runtime::Scratch;
use crate::{Error, Result, Value};

/// The number ties the bytes to their place.
fn checksum(bytes: &[u8], number: usize) -> [u8; 4] {
    (XxHash3_64::oneshot(bytes) as u32 ^ number as u32).to_le_bytes()
}

/// Some vectors, end to end.
pub(super) struct Packed {
    bytes: Vec<u8>,
    /// The bytes and the entries of each.
    pub sizes: Vec<[u32; 2]>,
}

impl Packed {
    /// `first` is the number of the batch's first vector.
    pub fn new(batch: &Batch, first: usize, ranking: Option<&Ranking>) -> Result<Self> {
        let mut packed = Self::for_entries(batch.entries());
        packed.extend(batch, first, ranking).map(|()| packed)
    }

    pub fn for_entries(entries: usize) -> Self {
        Self { bytes: Vec::with_capacity(entries + entries / 4), sizes: Vec::new() }
    }

    pub fn extend(&mut self, batch: &Batch, first: usize, ranking: Option<&Ranking>) -> Result<()> {
        with_dtype!(batch.dtype(), T => self.pack::<T>(batch, first, ranking))
    }

    fn pack<T: Value>(
        &mut self,
        batch: &Batch,
        first: usize,
        ranking: Option<&Ranking>,
    ) -> Result<()> {
        let longest = batch.lens().iter().copied().max().unwrap_or(0) as usize;
        let mut scratch = Scratch::<u32>::new(3 * longest)?;
        let mut room = Scratch::<u8>::new(octets::room_for(longest))?;
        let mut arranger = Arranger::new(ranking.map_or(0, Ranking::len));
        let (mut coder, mut list) = (Coder::default(), Vec::new());
        let Self { bytes, sizes } = self;

        for (number, (indices, values)) in (first..).zip(batch.iter::<T>()) {
            let (start, len) = (bytes.len(), indices.len());
            if len > 0 {
                let [codes, copy, ranks] = lists(&mut scratch, len);
                let scheme = coder.encode(values, codes, &mut list);
                let mut stored = indices;
                if let Some(ranking) = ranking {
                    copy.copy_from_slice(indices);
                    arranger.arrange(copy, codes, ranking.to_rank(), ranks)?;
                    stored = ranks;
                }
                if scheme == Scheme::Plain {
                    list.resize(size_of_val(values), 0);
                    values::decode(scheme, cast_slice(values), codes, T::DTYPE, &mut list);
                    codes.fill(1);
                }
                let packed = octets::pack(stored, codes, &mut room);
                bytes.push(scheme as u8);
                if scheme == Scheme::Dictionary {
                    bytes.extend(((list.len() / size_of::<T>()) as u16).to_le_bytes());
                }
                bytes.extend_from_slice(&list);
                bytes.extend_from_slice(&room[..packed]);
                bytes.extend(checksum(&bytes[start..], number));
            }
            let too_long =
                |_| Error::Invalid(format!("vector {number} is past the limit of 4 GiB"));
            sizes.push([(bytes.len() - start).try_into().map_err(too_long)?, len as u32]);
        }
        Ok(())
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

/// Cuts `N` lists of `len` from `scratch`.
fn lists<const N: usize>(scratch: &mut [u32], len: usize) -> [&mut [u32]; N] {
    let mut all = scratch.chunks_exact_mut(len);
    std::array::from_fn(|_| all.next().unwrap_or_default())
}

/// A vector that is not empty, and that matches its checksum.
pub(super) struct Checked<'a> {
    scheme: Scheme,
    list: &'a [u8],
    /// The entries, and the bytes that follow.
    entries: &'a [u8],
    entry_bytes: usize,
    len: usize,
}

impl<'a> Checked<'a> {
    /// The vector takes `size` of `bytes`, and has `len` values of `value_size`.
    #[inline]
    pub fn new(
        bytes: &'a [u8],
        number: usize,
        [size, len]: [usize; 2],
        value_size: usize,
    ) -> Option<Self> {
        let (mut body, sum) = bytes.get(..size)?.split_last_chunk()?;
        (checksum(body, number) == *sum).then_some(())?;
        let scheme = *Scheme::ALL.get(usize::from(*body.split_off_first()?))?;
        let listed = match scheme {
            Scheme::Counts => 0,
            Scheme::Dictionary => u16::from_le_bytes(body.split_off(..2)?.try_into().ok()?).into(),
            Scheme::Plain => len,
        };
        let list = body.split_off(..listed * value_size)?;
        let entries = &bytes[size - sum.len() - body.len()..];
        (len <= 8 * body.len()).then_some(Self {
            scheme,
            list,
            entries,
            entry_bytes: body.len(),
            len,
        })
    }
}

pub(super) struct Decoder<'a> {
    minor: usize,
    ranking: Option<&'a Ranking>,
    sieve: Option<Sieve<'a>>,
    arranger: Arranger,
    scratch: Scratch<u32>,
}

impl<'a> Decoder<'a> {
    pub fn new(
        minor: usize,
        ranking: Option<&'a Arc<Ranking>>,
        subset: Option<&'a Subset>,
    ) -> Result<Self> {
        let arranger = Arranger::new(subset.map_or(minor, Subset::len));
        let sieve = subset.map(|subset| Sieve::new(subset, ranking));
        let ranking = ranking.map(Arc::as_ref);
        Ok(Self { minor, ranking, sieve, arranger, scratch: Scratch::new(1 << 14)? })
    }

    /// Puts the vector's entries after the first `start` of `out`. Returns their number, unless
    /// they are malformed.
    pub fn decode(
        &mut self,
        vector: Checked,
        out: &mut Slots,
        start: usize,
    ) -> Result<Option<usize>> {
        let Checked { scheme, list, entries, entry_bytes, len } = vector;
        if self.scratch.len() < 2 * len {
            self.scratch = Scratch::new(4 * len)?;
        }
        let ([stored, codes], dtype, any_order) =
            (lists(&mut self.scratch, len), out.dtype, out.any_order);
        let is_in_place = self.ranking.is_none() && self.sieve.is_none();
        let indices = if is_in_place { out.entries(start, len)?.0 } else { &mut *stored };
        if octets::unpack(entries, indices, codes) != Some(entry_bytes)
            || !is_canonical(indices, self.minor)
        {
            return Ok(None);
        }
        if scheme == Scheme::Plain {
            if is_in_place {
                out.entries(start, len)?.1.copy_from_slice(list);
                return Ok(Some(len));
            }
            values::number(codes);
        }
        let len = self.sieve.as_mut().map_or(len, |sieve| sieve.keep(stored, codes));
        let ((indices, values), stored, codes) =
            (out.entries(start, len)?, &mut stored[..len], &mut codes[..len]);
        match (&self.sieve, self.ranking) {
            (None, None) => {}
            (None, Some(ranking)) if any_order => {
                let position = ranking.to_position();
                indices.iter_mut().zip(&*stored).for_each(|(index, &rank)| *index = position(rank));
            }
            (None, Some(ranking)) => {
                self.arranger.arrange(stored, codes, ranking.to_position(), indices)?
            }
            (Some(_), Some(_)) if !any_order => {
                self.arranger.arrange(stored, codes, |index| index, indices)?
            }
            (Some(_), _) => indices.copy_from_slice(stored),
        }
        Ok(values::decode(scheme, list, codes, dtype, values).map(|()| len))
    }
}
