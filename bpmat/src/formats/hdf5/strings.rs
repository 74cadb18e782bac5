//! Text in attributes and datasets.

use std::ffi::CStr;

use hdf5::types::TypeDescriptor;
use hdf5::{Datatype, Location};

use super::ffi::{self, Stored};
use super::heap::Heap;
use super::{Node, filters};
use crate::matrix::names::Visit;
use crate::runtime::zeroed;
use crate::{Names, Result};

/// Strings are read in steps of about this many bytes.
const STEP_BYTES: usize = 1 << 20;

impl Node {
    /// An attribute of a group that is one string.
    pub fn text_attribute(&self, name: &str) -> Result<Option<String>> {
        let Some(attribute) = self.attribute(name)? else { return Ok(None) };
        if attribute.size() != 1 {
            return Err(self.damaged(format!("the attribute {name} is not one string")));
        }
        let kind = self.check(attribute.dtype().and_then(|dtype| dtype.to_descriptor()))?;
        let mut text = None;
        Decoder::new(self, &attribute, &kind, None)?.visit(
            Stored::Attribute(&attribute),
            &mut |found| {
                text = Some(found.into());
                Ok(())
            },
        )?;
        Ok(text)
    }

    /// Whether a dataset holds integers.
    pub fn holds_integers(&self) -> Result<bool> {
        Ok(matches!(self.kind()?, TypeDescriptor::Integer(_) | TypeDescriptor::Unsigned(_)))
    }

    fn kind(&self) -> Result<TypeDescriptor> {
        self.check(self.dataset()?.dtype().and_then(|dtype| dtype.to_descriptor()))
    }

    /// A list of strings, or the first field of a list of records.
    pub fn strings(&self) -> Result<Names> {
        let [len] = self.shape()?[..] else { return Err(self.damaged("is not a list")) };
        let (kind, field) = match self.kind()? {
            TypeDescriptor::Compound(mut record) if !record.fields.is_empty() => {
                let first = record.fields.swap_remove(0);
                (first.ty, Some(first.name))
            }
            kind => (kind, None),
        };
        // Gives a better error than libhdf5's for a filter that is missing.
        filters::pipeline(self, &self.dataset()?)?;
        let place = self.place.clone();
        Ok(Names::new(len, move |visit| place.open()?.scan(len, &kind, field.as_deref(), visit)))
    }

    fn scan(
        &self,
        len: usize,
        kind: &TypeDescriptor,
        field: Option<&str>,
        visit: Visit,
    ) -> Result<()> {
        let dataset = self.dataset()?;
        let chunk = dataset.chunk().map_or(1, |dims| dims[0].clamp(1, 1 << 20));
        let step = (STEP_BYTES / kind.size().max(32)).max(1).next_multiple_of(chunk);
        let mut decoder = Decoder::new(self, &dataset, kind, field)?;
        for first in (0..len).step_by(step) {
            let selection = self
                .check(dataset.space().and_then(|all| all.select(first..len.min(first + step))))?;
            decoder.visit(Stored::Dataset(&dataset, &selection), visit)?;
        }
        Ok(())
    }
}

struct Decoder<'a> {
    node: &'a Node,
    /// What libhdf5 is asked for: padded strings, or references to `heap`.
    dtype: Datatype,
    heap: Option<Heap>,
}

impl<'a> Decoder<'a> {
    /// With a `field`, the strings are that field of records.
    fn new(
        node: &'a Node,
        object: &Location,
        kind: &TypeDescriptor,
        field: Option<&str>,
    ) -> Result<Self> {
        let (dtype, heap) = match kind {
            TypeDescriptor::FixedAscii(1..=STEP_BYTES)
            | TypeDescriptor::FixedUnicode(1..=STEP_BYTES) => {
                (Datatype::from_descriptor(kind), None)
            }
            TypeDescriptor::VarLenAscii | TypeDescriptor::VarLenUnicode => {
                let blob = node.blob_of(object)?;
                let heap = node.check(object.file().and_then(|file| Heap::new(blob, &file)))?;
                (Datatype::opaque(heap.reference_size()), Some(heap))
            }
            _ => return Err(node.damaged(format!("holds {kind}, not text"))),
        };
        let dtype = field.into_iter().fold(dtype, |dtype, field| ffi::record_of(field, &dtype?));
        Ok(Self { node, dtype: node.check(dtype)?, heap })
    }

    fn visit(&mut self, stored: Stored, visit: Visit) -> Result<()> {
        let size = self.dtype.size();
        let mut elements = zeroed(stored.len() * size)?;
        self.node.check(stored.read(&self.dtype, &mut elements))?;
        for element in elements.chunks(size) {
            let padded = self.heap.as_mut().map_or(Ok(element), |heap| heap.get(element))?;
            let bytes = CStr::from_bytes_until_nul(padded).map_or(padded, CStr::to_bytes);
            let not_text =
                |_| self.node.damaged(format!("\"{}\" is not UTF-8", bytes.escape_ascii()));
            visit(str::from_utf8(bytes).map_err(not_text)?)?;
        }
        Ok(())
    }
}
