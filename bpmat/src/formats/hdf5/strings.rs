//! Text in attributes and datasets.

use hdf5::types::TypeDescriptor;

use super::ffi::Stored;
use super::{Node, filters};
use crate::matrix::names::Visit;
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
        let mut text = String::new();
        let kind = self.check(attribute.dtype().and_then(|dtype| dtype.to_descriptor()))?;
        let keep = |bytes: &[u8]| text = String::from_utf8_lossy(bytes).into();
        self.check(Stored::Attribute(&attribute).read_strings(&kind, None, keep))?;
        Ok(Some(text))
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
        let node = self.clone();
        Ok(Names::new(len, move |visit| node.scan(len, &kind, field.as_deref(), visit)))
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
        let (mut bytes, mut ends) = (Vec::new(), Vec::new());
        for first in (0..len).step_by(step) {
            let selection = self
                .check(dataset.space().and_then(|all| all.select(first..len.min(first + step))))?;
            self.check(Stored::Dataset(&dataset, &selection).read_strings(
                kind,
                field,
                |string| {
                    bytes.extend_from_slice(string);
                    ends.push(bytes.len());
                },
            ))?;
            let mut start = 0;
            for (i, end) in ends.drain(..).enumerate() {
                let not_text = |error| self.damaged(format!("element {}: {error}", first + i));
                visit(str::from_utf8(&bytes[start..end]).map_err(not_text)?)?;
                start = end;
            }
            bytes.clear();
        }
        Ok(())
    }
}
