//! The attributes of groups and datasets.

use hdf5::{Attribute, Datatype};

use super::Node;
use super::ffi::Stored;
use super::strings::Decoder;
use crate::Result;

impl Node {
    fn attribute(&self, name: &str) -> Result<Option<Attribute>> {
        let find = |owner: &hdf5::Location| {
            let exists = self.check(owner.attr_names())?.iter().any(|found| found == name);
            exists.then(|| self.check(owner.attr(name))).transpose()
        };
        self.group().map_or_else(|_| find(&*self.dataset()?), |group| find(&group))
    }

    pub fn has_attribute(&self, name: &str) -> Result<bool> {
        Ok(self.attribute(name)?.is_some())
    }

    /// An attribute that is any number of strings.
    pub fn texts_attribute(&self, name: &str) -> Result<Option<Vec<String>>> {
        let Some(attribute) = self.attribute(name)? else { return Ok(None) };
        // An empty list is one of floats to h5py.
        if attribute.size() == 0 {
            return Ok(Some(Vec::new()));
        }
        let kind = self.check(attribute.dtype().and_then(|dtype| dtype.to_descriptor()))?;
        let texts =
            Decoder::new(self, &attribute, &kind, None)?.read(Stored::Attribute(&attribute))?;
        Ok(Some((0..texts.len()).map(|i| texts.label(i).into()).collect()))
    }

    /// An attribute that is one string.
    pub fn text_attribute(&self, name: &str) -> Result<Option<String>> {
        match self.texts_attribute(name)? {
            Some(texts) if texts.len() != 1 => {
                Err(self.damaged(format!("the attribute {name} is not one string")))
            }
            texts => Ok(texts.and_then(|mut texts| texts.pop())),
        }
    }

    fn integers_attribute<const N: usize>(&self, name: &str) -> Result<Option<[i64; N]>> {
        let Some(attribute) = self.attribute(name)? else { return Ok(None) };
        if attribute.size() != N {
            return Err(self.damaged(format!(
                "the attribute {name} has {} numbers, not {N}",
                attribute.size()
            )));
        }
        let (mut integers, native) = ([0; N], self.check(Datatype::from_type::<i64>())?);
        self.check(
            Stored::Attribute(&attribute).read(&native, bytemuck::cast_slice_mut(&mut integers)),
        )?;
        Ok(Some(integers))
    }

    /// An attribute that is a pair of lengths.
    pub fn shape_attribute(&self, name: &str) -> Result<Option<[usize; 2]>> {
        match self.integers_attribute(name)? {
            Some(shape @ [rows, cols]) if rows < 0 || cols < 0 => {
                Err(self.damaged(format!("the attribute {name} is {shape:?}")))
            }
            shape => Ok(shape.map(|shape| shape.map(|len| len as usize))),
        }
    }

    /// Whether an attribute is there, and true.
    pub fn flag_attribute(&self, name: &str) -> Result<bool> {
        Ok(self.integers_attribute(name)?.is_some_and(|[flag]| flag != 0))
    }
}
