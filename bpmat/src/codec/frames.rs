//! Bit packing for values of any size. Each 128 are stored as their distance from the least of
//! them, or their steps likewise, in the blocks of [`bp128`](super::bp128).

use bitpacking::{BitPacker, BitPacker4x};
use multiversion::multiversion;

use super::bp128::{BLOCK, MAX_BYTES};
use crate::DType;
use crate::dtype::with_dtype;

/// Set in a frame's first byte, beside the width, if it holds steps.
const STEPS: u8 = 0x80;

/// How a value's bits become an integer, such that close values give close integers.
#[derive(Clone, Copy)]
struct Mapping<const SIZE: usize> {
    /// A float's sign goes to the low end, or noise around zero would need every bit.
    is_float: bool,
    /// Flips the sign bit of a signed integer narrower than 64 bits.
    flip: u64,
}

impl<const SIZE: usize> Mapping<SIZE> {
    const TOP: usize = 8 * SIZE - 1;

    fn of(dtype: DType) -> Self {
        let flip = u64::from(dtype.is_signed() && SIZE < 8) << Self::TOP;
        Self { is_float: dtype.is_float(), flip }
    }

    #[inline(always)]
    fn load(self, value: &[u8; SIZE]) -> i64 {
        let mut bytes = [0; 8];
        bytes[..SIZE].copy_from_slice(value);
        let bits = u64::from_le_bytes(bytes);
        let rotated = (bits << 1 | bits >> Self::TOP) & (u64::MAX >> (63 - Self::TOP));
        (if self.is_float { rotated } else { bits ^ self.flip }) as i64
    }

    #[inline(always)]
    fn store(self, integer: i64, value: &mut [u8; SIZE]) {
        let bits = integer as u64;
        let bits = if self.is_float { bits >> 1 | bits << Self::TOP } else { bits ^ self.flip };
        value.copy_from_slice(&bits.to_le_bytes()[..SIZE]);
    }
}

pub(super) fn pack(values: &[u8], dtype: DType, out: &mut Vec<u8>) {
    with_dtype!(dtype, T => {
        pack_sized::<{ size_of::<T>() }>(values.as_chunks().0, Mapping::of(dtype), out)
    });
}

/// Fills `values`, unless `packed` is malformed.
pub(super) fn unpack(packed: &[u8], dtype: DType, values: &mut [u8]) -> Option<()> {
    with_dtype!(dtype, T => {
        unpack_sized::<{ size_of::<T>() }>(packed, Mapping::of(dtype), values.as_chunks_mut().0)
    })
}

/// The least of `integers`, and the bits that the distance from it takes.
#[inline(always)]
fn frame(integers: &[i64]) -> (i64, u8) {
    let (low, high) = integers.iter().fold((i64::MAX, i64::MIN), |(a, b), &v| (a.min(v), b.max(v)));
    (low, 64 - high.wrapping_sub(low).leading_zeros() as u8)
}

#[multiversion(targets("x86_64+avx2"))]
fn pack_sized<const SIZE: usize>(values: &[[u8; SIZE]], mapping: Mapping<SIZE>, out: &mut Vec<u8>) {
    let (packer, mut packed) = (BitPacker4x::new(), [0; MAX_BYTES]);
    let (mut integers, mut steps, mut halves) = ([0i64; BLOCK], [0i64; BLOCK], [[0; BLOCK]; 2]);
    for values in values.chunks(BLOCK) {
        integers.iter_mut().zip(values).for_each(|(integer, value)| *integer = mapping.load(value));
        let last = integers[values.len() - 1];
        integers[values.len()..].fill(last);
        (1..BLOCK).for_each(|i| steps[i] = integers[i].wrapping_sub(integers[i - 1]));
        steps[0] = steps[1];
        let (direct, stepped) = (frame(&integers), frame(&steps));
        // Steps are slower to undo, and must save more than a bit.
        let use_steps = stepped.1 + 1 < direct.1;
        let (stored, (low, width)) =
            if use_steps { (&steps, stepped) } else { (&integers, direct) };
        out.push(width | if use_steps { STEPS } else { 0 });
        if use_steps {
            out.extend(integers[0].wrapping_sub(steps[0]).to_le_bytes());
            out.extend(low.to_le_bytes());
        } else {
            out.extend(&low.to_le_bytes()[..SIZE]);
        }
        for (i, integer) in stored.iter().enumerate() {
            let distance = integer.wrapping_sub(low) as u64;
            (halves[0][i], halves[1][i]) = (distance as u32, (distance >> 32) as u32);
        }
        for (half, width) in halves.iter().zip([width.min(32), width.saturating_sub(32)]) {
            let len = packer.compress(half, &mut packed, width);
            out.extend_from_slice(&packed[..len]);
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn unpack_sized<const SIZE: usize>(
    mut packed: &[u8],
    mapping: Mapping<SIZE>,
    values: &mut [[u8; SIZE]],
) -> Option<()> {
    let (packer, mut halves) = (BitPacker4x::new(), [[0; BLOCK]; 2]);
    let integer = |packed: &mut &[u8], size: usize| {
        let mut bytes = [0; 8];
        bytes[..size].copy_from_slice(packed.split_off(..size)?);
        Some(i64::from_le_bytes(bytes))
    };
    for values in values.chunks_mut(BLOCK) {
        let head = *packed.split_off_first()?;
        let width = Some(head & !STEPS).filter(|&width| width <= 64)?;
        let before = if head & STEPS != 0 { Some(integer(&mut packed, 8)?) } else { None };
        let low = integer(&mut packed, if before.is_some() { 8 } else { SIZE })?;
        for (half, width) in halves.iter_mut().zip([width.min(32), width.saturating_sub(32)]) {
            packer.decompress(packed.split_off(..16 * usize::from(width))?, half, width);
        }
        let pairs = halves[0].iter().zip(&halves[1]);
        let stored =
            pairs.map(|(&a, &b)| low.wrapping_add((u64::from(b) << 32 | u64::from(a)) as i64));
        match before {
            None => values
                .iter_mut()
                .zip(stored)
                .for_each(|(value, integer)| mapping.store(integer, value)),
            Some(mut sum) => values.iter_mut().zip(stored).for_each(|(value, step)| {
                sum = sum.wrapping_add(step);
                mapping.store(sum, value);
            }),
        }
    }
    packed.is_empty().then_some(())
}
