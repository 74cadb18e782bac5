//! A vector's values as small integers, from 1 up, and back. Every bit is kept.

use bytemuck::{bytes_of, cast_slice, cast_slice_mut};
use multiversion::multiversion;

use crate::dtype::{cast, with_dtype};
use crate::{DType, Value};

/// What the codes of a vector stand for. It is the vector's first byte.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scheme {
    /// Themselves: all values are whole numbers from 1 to 2^31 - 1.
    Counts,
    /// Places in a list of the distinct values. Normalised counts have few.
    Dictionary,
    /// Nothing, and so all are 1: the values are listed in the order of the entries.
    Plain,
}

impl Scheme {
    pub const ALL: [Self; 3] = [Self::Counts, Self::Dictionary, Self::Plain];
}

const MAX_WORDS: usize = 1 << 12;
const SLOTS: usize = 4 * MAX_WORDS;
/// So many values all but surely have a repeat, if they come from a dictionary.
const SAMPLE: usize = 256;

#[derive(Default)]
pub(super) struct Coder {
    /// A hash table of codes, all zero between vectors.
    slots: Vec<u16>,
    /// The bits of each distinct value, and its slot.
    words: Vec<(u64, u16)>,
}

impl Coder {
    /// Fills `codes`, and `list` with the bytes of a dictionary. Plain values are just
    /// [numbered](number).
    pub fn encode<T: Value>(
        &mut self,
        values: &[T],
        codes: &mut [u32],
        list: &mut Vec<u8>,
    ) -> Scheme {
        list.clear();
        // Most vectors that are not counts show it at once.
        let few = values.len().min(8);
        if to_counts(&values[..few], &mut codes[..few]) && to_counts(values, codes) {
            return Scheme::Counts;
        }
        if self.collect_words(values, codes) {
            self.words.sort_unstable();
            for (&(bits, slot), code) in self.words.iter().zip(1..) {
                self.slots[usize::from(slot)] = code;
                list.extend_from_slice(&bits.to_le_bytes()[..size_of::<T>()]);
            }
            codes.iter_mut().for_each(|code| *code = self.slots[*code as usize].into());
        }
        self.words.drain(..).for_each(|(_, slot)| self.slots[usize::from(slot)] = 0);
        if !list.is_empty() {
            return Scheme::Dictionary;
        }
        number(codes);
        Scheme::Plain
    }

    /// Gives each value its slot, and tells whether a dictionary would pay.
    fn collect_words<T: Value>(&mut self, values: &[T], slots: &mut [u32]) -> bool {
        self.slots.resize(SLOTS, 0);
        let most = MAX_WORDS.min(values.len() / 2);
        for (i, (value, found)) in values.iter().zip(slots).enumerate() {
            let mut bytes = [0; 8];
            bytes[..size_of::<T>()].copy_from_slice(bytes_of(value));
            let bits = u64::from_le_bytes(bytes);
            let mut slot =
                (bits.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOTS.ilog2())) as usize;
            loop {
                match usize::from(self.slots[slot]) {
                    0 if self.words.len() == most || (i == SAMPLE && self.words.len() == i) => {
                        return false;
                    }
                    0 => {
                        self.words.push((bits, slot as u16));
                        self.slots[slot] = self.words.len() as u16;
                    }
                    word if self.words[word - 1].0 == bits => break,
                    _ => slot = (slot + 1) % SLOTS,
                }
            }
            *found = slot as u32;
        }
        let (words, bits) = (self.words.len(), 8 * size_of::<T>());
        words * bits + values.len() * words.next_power_of_two().ilog2() as usize + 16
            < values.len() * bits
    }
}

/// Codes that refer to a list of all the values.
pub(super) fn number(codes: &mut [u32]) {
    codes.iter_mut().zip(1..).for_each(|(code, place)| *code = place);
}

#[multiversion(targets("x86_64+avx2"))]
fn to_counts<T: Value>(values: &[T], counts: &mut [u32]) -> bool {
    cast(values, counts).is_ok()
        && counts.iter().fold(0, |all, &count| all | count | count.wrapping_sub(1)) >> 31 == 0
}

/// Turns codes into values of `dtype`, unless one is not in `list`.
pub(super) fn decode(
    scheme: Scheme,
    list: &[u8],
    codes: &[u32],
    dtype: DType,
    out: &mut [u8],
) -> Option<()> {
    with_dtype!(dtype, T => match scheme {
        Scheme::Counts => {
            from_counts::<T>(codes, cast_slice_mut(out));
            Some(())
        }
        _ => look_up::<{ size_of::<T>() }>(list.as_chunks().0, codes, out.as_chunks_mut().0),
    })
}

#[multiversion(targets("x86_64+avx2"))]
fn from_counts<T: Value>(counts: &[u32], out: &mut [T]) {
    // AVX2 converts only signed integers.
    let counts: &[i32] = cast_slice(counts);
    match T::DTYPE {
        DType::U32 | DType::I32 => out.copy_from_slice(cast_slice(counts)),
        DType::F32 => {
            cast_slice_mut(out).iter_mut().zip(counts).for_each(|(out, &n)| *out = n as f32);
        }
        _ => out.iter_mut().zip(counts).for_each(|(out, &n)| *out = T::from_wide(n.into()).0),
    }
}

fn look_up<const SIZE: usize>(
    list: &[[u8; SIZE]],
    codes: &[u32],
    out: &mut [[u8; SIZE]],
) -> Option<()> {
    for (out, &code) in out.iter_mut().zip(codes) {
        *out = *list.get(code.wrapping_sub(1) as usize)?;
    }
    Some(())
}
