//! Compressing a list of values of one type. The result says how it was done.

use std::cell::RefCell;

use serde::{Deserialize, Serialize};

use super::frames;
use super::shuffle::{shuffle, transpose_bits, unshuffle};
use crate::DType;

/// How to compress.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Codec {
    /// Bit packing, or byte shuffling with zstd where a sample shows that to be clearly smaller.
    #[default]
    Auto,
    /// No compression.
    Plain,
    /// Bit packing.
    BitPack,
    /// A shuffle, then a general compressor.
    Compress(Shuffle, Compressor),
}

/// How values are taken apart before they are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Shuffle {
    None,
    Byte,
    Bit,
}

/// A general compressor, with its level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Compressor {
    Lz4,
    Zstd(i32),
    Zlib(i32),
}

const PLAIN: u8 = 0;
const PACKED: u8 = 1;
const SAMPLE: usize = 8 << 10;

impl Codec {
    /// This codec or, for `Auto`, the one that suits `values`.
    pub fn resolve(self, values: &[u8], dtype: DType) -> Self {
        if self != Self::Auto {
            return self;
        }
        let sample = &values[values.len().saturating_sub(SAMPLE) / 2 / 8 * 8..];
        let sample = &sample[..sample.len().min(SAMPLE)];
        let general = Self::Compress(Shuffle::Byte, Compressor::Zstd(1));
        let [packed, compressed] =
            [Self::BitPack, general].map(|codec| codec.encode(sample, dtype).len());
        // Unpacking is several times faster, which is worth some bytes.
        if compressed + compressed / 8 < packed { general } else { Self::BitPack }
    }

    /// Compresses `values`. They grow by one byte at most.
    pub fn encode(self, values: &[u8], dtype: DType) -> Vec<u8> {
        let mut out = Vec::with_capacity(values.len() + values.len() / 16 + 1024);
        match self.resolve(values, dtype) {
            Self::Auto | Self::Plain => {}
            Self::BitPack => {
                out.push(PACKED);
                frames::pack(values, dtype, &mut out);
            }
            Self::Compress(how, compressor) => {
                compress(values, dtype.size(), how, compressor, &mut out)
            }
        }
        if out.is_empty() || out.len() > values.len() {
            out.clear();
            out.push(PLAIN);
            out.extend_from_slice(values);
        }
        out
    }
}

fn compress(values: &[u8], size: usize, how: Shuffle, compressor: Compressor, out: &mut Vec<u8>) {
    let id = match compressor {
        Compressor::Lz4 => 1,
        Compressor::Zstd(_) => 2,
        Compressor::Zlib(_) => 3,
    };
    out.push(id << 4 | how as u8);
    let size = if how == Shuffle::None { 1 } else { size };
    let mut planes = vec![0; values.len()];
    shuffle(values, size, &mut planes);
    for plane in planes.chunks((values.len() / size).max(1)) {
        let mut bits = Vec::new();
        let input = if how == Shuffle::Bit {
            bits.resize(plane.len(), 0);
            transpose_bits(plane, &mut bits, false);
            &bits
        } else {
            plane
        };
        let compressed = (!is_noise(plane)).then(|| compressor.compress(input)).flatten();
        // A plane as long as it was is one that was left as it was.
        let stored =
            compressed.as_deref().filter(|bytes| bytes.len() < plane.len()).unwrap_or(plane);
        out.extend((stored.len() as u64).to_le_bytes());
        out.extend_from_slice(stored);
    }
}

/// Whether bytes from all over a plane, and the steps between them, take as many values as random
/// ones would. Of 512 random bytes, some 221 differ.
fn is_noise(plane: &[u8]) -> bool {
    let Some(stride) = Some(plane.len() / 16).filter(|&stride| stride > 32) else { return false };
    let mut seen = [[false; 256]; 2];
    for pair in plane.chunks_exact(stride).flat_map(|stretch| stretch[..33].windows(2)) {
        seen[0][usize::from(pair[1])] = true;
        seen[1][usize::from(pair[1].wrapping_sub(pair[0]))] = true;
    }
    seen.iter().all(|seen| seen.iter().filter(|&&seen| seen).count() > 200)
}

thread_local! {
    /// Making these asks the processor what it is, which in a virtual machine takes as long as a tile.
    static SQUEEZER: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default();
    static INFLATER: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
}

impl Compressor {
    fn compress(self, bytes: &[u8]) -> Option<Vec<u8>> {
        match self {
            Self::Lz4 => Some(lz4_flex::block::compress(bytes)),
            Self::Zstd(level) => SQUEEZER.with_borrow_mut(|zstd| {
                zstd.set_compression_level(level).and_then(|()| zstd.compress(bytes)).ok()
            }),
            Self::Zlib(level) => {
                let level = libdeflater::CompressionLvl::new(level).unwrap_or_default();
                let mut out = vec![0; bytes.len()];
                let len =
                    libdeflater::Compressor::new(level).zlib_compress(bytes, &mut out).ok()?;
                out.truncate(len);
                Some(out)
            }
        }
    }
}

/// Fills `values` from what [`Codec::encode`] made of as many, unless that is malformed.
pub fn decode(encoded: &[u8], dtype: DType, values: &mut [u8]) -> Option<()> {
    let (&tag, mut rest) = encoded.split_first()?;
    match tag {
        PLAIN => return (rest.len() == values.len()).then(|| values.copy_from_slice(rest)),
        PACKED => return frames::unpack(rest, dtype, values),
        _ => {}
    }
    let how = *[Shuffle::None, Shuffle::Byte, Shuffle::Bit].get(usize::from(tag & 15))?;
    let size = if how == Shuffle::None { 1 } else { dtype.size() };
    let mut planes = vec![0; values.len()];
    for plane in planes.chunks_mut((values.len() / size).max(1)) {
        let len = u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?);
        let stored = rest.split_off(..len as usize)?;
        if stored.len() == plane.len() {
            plane.copy_from_slice(stored);
            continue;
        }
        let len = match tag >> 4 {
            1 => lz4_flex::block::decompress_into(stored, plane).ok()?,
            2 => INFLATER.with_borrow_mut(|zstd| zstd.decompress_to_buffer(stored, plane)).ok()?,
            3 => libdeflater::Decompressor::new().zlib_decompress(stored, plane).ok()?,
            _ => return None,
        };
        (len == plane.len()).then_some(())?;
        if how == Shuffle::Bit {
            let bits = plane.to_vec();
            transpose_bits(&bits, plane, true);
        }
    }
    unshuffle(&planes, size, values);
    rest.is_empty().then_some(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn codecs() -> impl Iterator<Item = Codec> {
        let compressors = [Compressor::Lz4, Compressor::Zstd(3), Compressor::Zlib(6)];
        let general = [Shuffle::None, Shuffle::Byte, Shuffle::Bit]
            .into_iter()
            .flat_map(move |how| compressors.map(|compressor| Codec::Compress(how, compressor)));
        general.chain([Codec::Auto, Codec::Plain, Codec::BitPack])
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        #[test]
        fn every_codec_gives_back_every_bit(
            noise in prop::collection::vec(any::<u64>(), 0..700),
            (start, step, shift) in (any::<u64>(), -3..3i64, 0..64u32),
            dtype in prop::sample::select(DType::ALL.to_vec()),
        ) {
            let value = |(i, noise): (usize, &u64)| {
                let value = start.wrapping_add_signed(step * i as i64).wrapping_add(noise >> shift);
                value.to_le_bytes().into_iter().take(dtype.size())
            };
            let values: Vec<u8> = noise.iter().enumerate().flat_map(value).collect();
            for codec in codecs() {
                let (encoded, mut decoded) = (codec.encode(&values, dtype), vec![7; values.len()]);
                prop_assert!(encoded.len() <= values.len() + 1);
                prop_assert!(decode(&encoded, dtype, &mut decoded).is_some());
                prop_assert_eq!(&decoded, &values, "{:?}", codec);
                prop_assert!(decode(&encoded[..encoded.len() - 1], dtype, &mut decoded).is_none());
            }
        }
    }

    #[test]
    fn noise_is_told_from_a_ramp() {
        let noise: Vec<u8> =
            (0..4096u32).map(|i| twox_hash::XxHash3_64::oneshot(&i.to_le_bytes()) as u8).collect();
        let ramp: Vec<u8> = (0..4000u32).map(|i| i as u8).collect();
        assert!(is_noise(&noise) && !is_noise(&ramp));
    }
}
