//! The small files that say what a directory holds.

use std::fmt;

use super::array::{self, Array};
use crate::storage::{Folder, Sink};
use crate::{DType, Error, Order, Result};

/// The types of value that the format has, from the smallest, and their names in it.
pub(super) const DTYPES: [(DType, &str); 3] =
    [(DType::U32, "uint"), (DType::F32, "float"), (DType::F64, "double")];

/// What the `version` file says. It prints as that file's text.
#[derive(Clone, Copy)]
pub struct Layout {
    pub packed: bool,
    pub dtype: DType,
    /// Version 1 has 32-bit offsets, and so no `*_idx_offsets`.
    pub version: u8,
}

impl Layout {
    /// The layout that is written.
    pub fn packed(dtype: DType) -> Self {
        Self { packed: true, dtype, version: 2 }
    }

    fn parse(text: &str) -> Option<Self> {
        let mut all = DTYPES.into_iter().flat_map(|(dtype, _)| {
            [(true, 1), (true, 2), (false, 1), (false, 2)].map(|(packed, version)| Self {
                packed,
                dtype,
                version,
            })
        });
        all.find(|layout| layout.to_string() == text)
    }

    pub(super) fn read(folder: &Folder) -> Result<Self> {
        if folder.iter().next().is_none() {
            let cause = "not a BPCells matrix directory: it has no version file";
            return Err(Error::format(folder.path(), cause));
        }
        read_word(folder, "version", Self::parse)
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let packing = if self.packed { "packed" } else { "unpacked" };
        let name = DTYPES.iter().find(|(dtype, _)| *dtype == self.dtype).ok_or(fmt::Error)?.1;
        write!(f, "{packing}-{name}-matrix-v{}", self.version)
    }
}

pub(super) struct Header {
    pub layout: Layout,
    pub order: Order,
    pub shape: [usize; 2],
}

impl Header {
    pub fn read(folder: &Folder) -> Result<Self> {
        let layout = Layout::read(folder)?;
        let order = read_word(folder, "storage_order", |text| text.parse().ok())?;
        let shape = Array::open(folder, "shape", DType::U32)?.holding(2, "the format")?;
        Ok(Self { layout, order, shape: [shape.get(0)? as usize, shape.get(1)? as usize] })
    }

    pub fn write(&self, sink: &dyn Sink) -> Result<()> {
        array::write(sink, "shape", &self.shape.map(|len| len as u32))?;
        sink.put("storage_order", format!("{}\n", self.order).as_bytes())?;
        sink.put("version", format!("{}\n", self.layout).as_bytes())
    }
}

fn read_word<T>(folder: &Folder, name: &str, parse: impl Fn(&str) -> Option<T>) -> Result<T> {
    let file = folder.get(name)?;
    let bytes = file.read(0..file.len().min(64))?;
    let text = String::from_utf8_lossy(&bytes);
    parse(text.trim()).ok_or_else(|| file.damaged(format!("unknown {name} {:?}", text.trim())))
}
