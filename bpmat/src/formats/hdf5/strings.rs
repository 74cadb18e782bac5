//! Text in attributes and datasets.

use std::ffi::CStr;

use hdf5::types::TypeDescriptor;
use hdf5::{Datatype, Location};

use super::Node;
use super::ffi::{self, Stored};
use super::heap::Heap;
use crate::formats::tree::Node as _;
use crate::runtime::zeroed;
use crate::{Column, Result};

/// The longest string of a fixed length.
const MAX_PADDED: usize = 1 << 20;

pub(super) struct Decoder<'a> {
    node: &'a Node,
    /// What libhdf5 is asked for: padded strings, or references to `heap`.
    dtype: Datatype,
    heap: Option<Heap>,
}

impl<'a> Decoder<'a> {
    /// With a `field`, the strings are that field of records.
    pub fn new(
        node: &'a Node,
        object: &Location,
        kind: &TypeDescriptor,
        field: Option<&str>,
    ) -> Result<Self> {
        let (dtype, heap) = match kind {
            TypeDescriptor::FixedAscii(1..=MAX_PADDED)
            | TypeDescriptor::FixedUnicode(1..=MAX_PADDED) => {
                (Datatype::from_descriptor(kind), None)
            }
            TypeDescriptor::VarLenAscii | TypeDescriptor::VarLenUnicode => {
                let blob = node.blob_of(object)?;
                let heap = node.check(object.file().and_then(|file| Heap::new(blob, &file)))?;
                (Datatype::opaque(heap.reference_size()), Some(heap))
            }
            _ => {
                return Err(
                    node.damaged(format!("holds {kind}, which is neither numbers nor text"))
                );
            }
        };
        let dtype = field.into_iter().fold(dtype, |dtype, field| ffi::record_of(field, &dtype?));
        Ok(Self { node, dtype: node.check(dtype)?, heap })
    }

    pub fn read(&mut self, stored: Stored) -> Result<Column> {
        let (mut text, mut ends) = (String::new(), vec![0]);
        let size = self.dtype.size();
        let mut elements = zeroed(stored.len() * size)?;
        self.node.check(stored.read(&self.dtype, &mut elements))?;
        for element in elements.chunks(size) {
            let padded = self.heap.as_mut().map_or(Ok(element), |heap| heap.get(element))?;
            let bytes = CStr::from_bytes_until_nul(padded).map_or(padded, CStr::to_bytes);
            let not_text =
                |_| self.node.damaged(format!("\"{}\" is not UTF-8", bytes.escape_ascii()));
            text.push_str(str::from_utf8(bytes).map_err(not_text)?);
            ends.push(text.len());
        }
        Ok(Column::from_strings(ends.array_windows().map(|&[start, end]| &text[start..end])))
    }
}
