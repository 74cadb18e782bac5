//! Bit packing for values of any size. Each 128 are stored as their distance from the least of
//! them, or their steps likewise, in the blocks of [`bp128`](super::bp128).

use bitpacking::{BitPacker, BitPacker4x};
use multiversion::multiversion;

use super::bp128::{BLOCK, MAX_BYTES};
use crate::DType;
use crate::dtype::with_dtype;

/// Set in a frame's first byte, beside the width, if it holds steps.
const STEPS: u8 = 0x80;
/// Added to the width if the distances are all even, and are stored halved.
const HALVED: u8 = 65;
/// The whole of a frame that goes on as the last did.
const CONTINUED: u8 = 0x7f;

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

/// The head of a frame that holds `integers` as they are.
#[inline(always)]
fn frame(integers: &[i64]) -> Head {
    let (mut low, mut high, mut differing) = (i64::MAX, i64::MIN, 0);
    for &integer in integers {
        (low, high) = (low.min(integer), high.max(integer));
        differing |= integer ^ integers[0];
    }
    let width = high.wrapping_sub(low).cast_unsigned().bit_width() as u8;
    // Floats of one sign are all odd or all even.
    let shift = u8::from(differing & 1 == 0 && (1..=CONTINUED - HALVED).contains(&width));
    Head { before: None, low, width: width - shift, shift }
}

/// What starts a frame.
#[derive(Clone, Copy, PartialEq)]
struct Head {
    /// The integer before the first, if it holds steps.
    before: Option<i64>,
    /// The least integer or step.
    low: i64,
    /// The bits of each distance from that, once it is shifted right by `shift`.
    width: u8,
    shift: u8,
}

impl Head {
    /// The frame that goes on as this one does, if its values are all alike or evenly spaced.
    #[inline(always)]
    fn continued(self) -> Option<Self> {
        let after = |before: i64| before.wrapping_add(self.low.wrapping_mul(BLOCK as i64));
        (self.width == 0).then_some(Self { before: self.before.map(after), ..self })
    }

    #[inline(always)]
    fn write(self, size: usize, out: &mut Vec<u8>) {
        out.push((self.width + self.shift * HALVED) | self.before.map_or(0, |_| STEPS));
        self.before.iter().for_each(|before| out.extend(before.to_le_bytes()));
        out.extend(&self.low.to_le_bytes()[..self.before.map_or(size, |_| 8)]);
    }

    #[inline(always)]
    fn read(packed: &mut &[u8], size: usize, last: Option<Self>) -> Option<Self> {
        let first = *packed.split_off_first()?;
        let mut integer = |size: usize| {
            let mut bytes = [0; 8];
            bytes[..size].copy_from_slice(packed.split_off(..size)?);
            Some(i64::from_le_bytes(bytes))
        };
        let (before, low) = match first {
            CONTINUED => return last?.continued(),
            STEPS.. => (Some(integer(8)?), integer(8)?),
            _ => (None, integer(size)?),
        };
        let shift = u8::from(first & !STEPS >= HALVED);
        Some(Self { before, low, width: (first & !STEPS) - shift * HALVED, shift })
    }

    fn half_widths(self) -> [u8; 2] {
        [self.width.min(32), self.width.saturating_sub(32)]
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn pack_sized<const SIZE: usize>(values: &[[u8; SIZE]], mapping: Mapping<SIZE>, out: &mut Vec<u8>) {
    let (packer, mut packed, mut last) = (BitPacker4x::new(), [0; MAX_BYTES], None);
    let (mut integers, mut steps, mut halves) = ([0i64; BLOCK], [0i64; BLOCK], [[0; BLOCK]; 2]);
    for values in values.chunks(BLOCK) {
        integers.iter_mut().zip(values).for_each(|(integer, value)| *integer = mapping.load(value));
        let end = integers[values.len() - 1];
        integers[values.len()..].fill(end);
        (1..BLOCK).for_each(|i| steps[i] = integers[i].wrapping_sub(integers[i - 1]));
        steps[0] = steps[1];
        // Steps are slower to undo, and must save more than a bit. A few tell if they can't.
        let direct = frame(&integers);
        let saves = |steps: Head| steps.width + 1 < direct.width;
        let stepped = saves(frame(&steps[..16])).then(|| frame(&steps)).filter(|&all| saves(all));
        let (stored, head) = match stepped {
            Some(head) => {
                (&steps, Head { before: Some(integers[0].wrapping_sub(steps[0])), ..head })
            }
            None => (&integers, direct),
        };
        if last.replace(head).and_then(Head::continued) == Some(head) {
            out.push(CONTINUED);
            continue;
        }
        head.write(SIZE, out);
        for (i, integer) in stored.iter().enumerate() {
            let distance = integer.wrapping_sub(head.low) as u64 >> head.shift;
            (halves[0][i], halves[1][i]) = (distance as u32, (distance >> 32) as u32);
        }
        for (half, width) in halves.iter().zip(head.half_widths()) {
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
    /// Up to this width, the sum of a frame's distances fits in 32 bits.
    const NARROW: u8 = 32 - BLOCK.ilog2() as u8;
    let (packer, mut last) = (BitPacker4x::new(), None);
    let ([mut lows, mut highs], mut sums) = ([[0; BLOCK]; 2], [0u64; BLOCK]);
    for values in values.chunks_mut(BLOCK) {
        let head = *last.insert(Head::read(&mut packed, SIZE, last)?);
        let [low_width, high_width] = head.half_widths();
        let low_bits = packed.split_off(..16 * usize::from(low_width))?;
        let high_bits = packed.split_off(..16 * usize::from(high_width))?;
        // Each value is a point on a line, plus its distance or the sum of those so far.
        let (start, slope) = head.before.map_or((head.low, 0), |before| (before, head.low));
        macro_rules! store {
            ($above:expr) => {{
                let mut line = start;
                for (value, above) in values.iter_mut().zip($above) {
                    line = line.wrapping_add(slope);
                    mapping.store(line.wrapping_add((above << head.shift) as i64), value);
                }
            }};
        }
        match head.before {
            Some(_) if head.width <= NARROW => {
                packer.decompress_sorted(0, low_bits, &mut lows, low_width)
            }
            _ => packer.decompress(low_bits, &mut lows, low_width),
        };
        if head.width <= head.before.map_or(32, |_| NARROW) {
            store!(lows.iter().map(|&low| u64::from(low)));
            continue;
        }
        packer.decompress(high_bits, &mut highs, high_width);
        let distances = lows.iter().zip(&highs).map(|(&a, &b)| u64::from(b) << 32 | u64::from(a));
        if head.before.is_none() {
            store!(distances);
            continue;
        }
        sums.iter_mut().zip(distances).for_each(|(sum, distance)| *sum = distance);
        (1..BLOCK).for_each(|i| sums[i] = sums[i].wrapping_add(sums[i - 1]));
        store!(sums.iter().copied());
    }
    packed.is_empty().then_some(())
}
