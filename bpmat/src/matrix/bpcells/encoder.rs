//! Turns batches into the numeric files of a directory, on many threads.
//!
//! Blocks ignore the bounds of vectors, so a batch can't be packed until it knows what the one
//! before left over, nor written until that one has been. Those steps are taken in turn; reading
//! and packing, which are the work, are not.

use std::borrow::Borrow;

use super::array;
use super::packed_writer::{Carry, PackedWriter};
use crate::codec::bp128::Transform;
use crate::matrix::batch::Batch;
use crate::runtime::Turnstile;
use crate::storage::{Appender, Sink};
use crate::{DType, Result};

pub struct Encoder<'a> {
    seam: Turnstile<Seam<'a>>,
    index: Turnstile<PackedWriter<'a>>,
    val: Values<'a>,
}

/// Where the batches so far end.
struct Seam<'a> {
    idxptr: Box<dyn Appender + 'a>,
    vectors: usize,
    entries: u64,
    indices: Carry,
    values: Carry,
}

enum Values<'a> {
    Packed(Turnstile<PackedWriter<'a>>),
    Plain(Turnstile<Box<dyn Appender + 'a>>),
}

impl<'a> Encoder<'a> {
    pub fn new(sink: &'a dyn Sink, dtype: DType) -> Result<Self> {
        let mut idxptr = array::create(sink, "idxptr", DType::U64)?;
        idxptr.append(&0u64.to_le_bytes())?;
        let (indices, values) = Default::default();
        let seam = Turnstile::new(Seam { idxptr, vectors: 0, entries: 0, indices, values });
        let packed = |name, transform| PackedWriter::new(sink, name, transform).map(Turnstile::new);
        let val = match dtype {
            DType::U32 => Values::Packed(packed("val", Transform::MinusOne)?),
            _ => Values::Plain(Turnstile::new(array::create(sink, "val", dtype)?)),
        };
        Ok(Self { seam, index: packed("index", Transform::ZigzagDelta)?, val })
    }

    /// Adds what `read` gives as batch `number`. Numbers count from 0 and leave no gaps.
    pub fn push<B: Borrow<Batch>>(
        &self,
        number: usize,
        read: impl FnOnce() -> Result<B>,
    ) -> Result<()> {
        let (seam, index) = (self.seam.ticket(number), self.index.ticket(number));
        let (packed, plain) = match &self.val {
            Values::Packed(val) => (Some(val.ticket(number)), None),
            Values::Plain(val) => (None, Some(val.ticket(number))),
        };
        let batch = read()?;
        let batch = batch.borrow();
        let counts = if packed.is_some() { batch.values() } else { &[] };
        let (indices, counts) = seam.pass(|seam| {
            seam.add_vectors(batch.lens())?;
            Ok((seam.indices.cut(batch.indices()), seam.values.cut(counts)))
        })?;

        let packing = indices.pack(Transform::ZigzagDelta)?;
        index.pass(|index| index.append(&packing))?;
        drop(packing);
        if let Some(val) = packed {
            let packing = counts.pack(Transform::MinusOne)?;
            val.pass(|val| val.append(&packing))?;
        }
        plain.map_or(Ok(()), |val| val.pass(|val| val.append(batch.values())))
    }

    pub fn finish(self) -> Result<()> {
        let mut seam = self.seam.into_inner();
        if seam.vectors == 0 {
            // As BPCells does.
            seam.add_vectors(&[0])?;
        }
        seam.idxptr.finish()?;
        let finish = |writer: Turnstile<PackedWriter>, carry: Carry, transform| {
            let mut writer = writer.into_inner();
            writer.append(&carry.finish().pack(transform)?)?;
            writer.finish()
        };
        finish(self.index, seam.indices, Transform::ZigzagDelta)?;
        match self.val {
            Values::Packed(val) => finish(val, seam.values, Transform::MinusOne),
            Values::Plain(val) => val.into_inner().finish(),
        }
    }
}

impl Seam<'_> {
    fn add_vectors(&mut self, lens: &[u32]) -> Result<()> {
        let end = |&len: &u32| {
            self.entries += u64::from(len);
            self.entries
        };
        let ends: Vec<u64> = lens.iter().map(end).collect();
        self.vectors += lens.len();
        self.idxptr.append(bytemuck::cast_slice(&ends))
    }
}
