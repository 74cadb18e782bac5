//! The attributes of groups and datasets.

use hdf5::{Attribute, Datatype, Location};

use super::Node;
use super::ffi::Stored;
use super::numbers::dtype_of;
use super::strings::Decoder;
use crate::dataset::Series;
use crate::formats::tree::Node as _;
use crate::runtime::zeroed;
use crate::{Column, Result};

impl Node {
    fn with_owner<T>(&self, take: impl Fn(&Location) -> hdf5::Result<T>) -> Result<T> {
        self.check(match self.group() {
            Ok(group) => take(&group),
            Err(_) => take(&*self.dataset()?),
        })
    }

    pub fn attribute_names(&self) -> Result<Vec<String>> {
        self.with_owner(Location::attr_names)
    }

    pub(super) fn attribute(&self, name: &str) -> Result<Option<Attribute>> {
        let exists = self.attribute_names()?.iter().any(|found| found == name);
        exists.then(|| self.with_owner(|owner| owner.attr(name))).transpose()
    }

    /// The numbers or strings of an attribute. One with no value is an empty list.
    pub fn attribute_series(&self, name: &str) -> Result<Series> {
        let attribute = self.with_owner(|owner| owner.attr(name))?;
        if attribute.size() == 0 {
            return Ok(Column::from_strings([""; 0]).into());
        }
        let kind = self.check(attribute.dtype().and_then(|dtype| dtype.to_descriptor()))?;
        let Some(dtype) = dtype_of(&kind) else {
            return Series::from_column(self.texts(&attribute)?, attribute.shape());
        };
        let mut column = Column::unset(&dtype.into(), false, attribute.size())?;
        let native = self.check(Datatype::from_descriptor(&kind))?;
        self.check(Stored::Attribute(&attribute).read(&native, column.parts_mut().0))?;
        Series::from_column(column, attribute.shape()).map_err(|error| self.damaged(error))
    }

    pub(super) fn texts(&self, attribute: &Attribute) -> Result<Column> {
        // An empty list is one of floats to h5py.
        if attribute.size() == 0 {
            return Ok(Column::from_strings([""; 0]));
        }
        let kind = self.check(attribute.dtype().and_then(|dtype| dtype.to_descriptor()))?;
        Decoder::new(self, attribute, &kind, None)?.read(Stored::Attribute(attribute))
    }

    pub(super) fn integers(&self, attribute: &Attribute) -> Result<Vec<i64>> {
        let (mut integers, native) = (zeroed(attribute.size())?, Datatype::from_type::<i64>());
        let out = bytemuck::cast_slice_mut(&mut integers);
        self.check(native.and_then(|native| Stored::Attribute(attribute).read(&native, out)))?;
        Ok(integers)
    }
}
