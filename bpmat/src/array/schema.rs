//! What an array is made of. The order of the fields here is part of the format.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::codec::tile::Codec;
use crate::column::kind::{Key, Kind, Scalar, float_at};
use crate::{DType, Error, Order, Result};

/// An axis of an array.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dim {
    /// Its name.
    pub name: String,
    /// The type of its coordinates.
    pub kind: Kind,
    /// The least and the greatest coordinate allowed. Strings are unbounded.
    pub domain: Option<(Scalar, Scalar)>,
    /// The length of a space tile. If it is `None`, creating the array chooses.
    pub tile: Option<Scalar>,
    /// How a sparse array's coordinates are compressed.
    pub codec: Codec,
}

/// A value that each cell has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attr {
    /// Its name.
    pub name: String,
    /// The type of its values.
    pub kind: Kind,
    /// Whether a value can be missing.
    pub nullable: bool,
    /// What a dense array's unwritten cells hold. By default it is missing if it can be, and else
    /// NaN, the least signed or greatest unsigned integer, false or empty.
    pub fill: Option<Scalar>,
    /// How its values are compressed.
    pub codec: Codec,
}

/// The dimensions, attributes and layout of an array.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    /// From the outermost to the innermost.
    pub dims: Vec<Dim>,
    /// What each cell holds.
    pub attrs: Vec<Attr>,
    /// Whether only the cells that were written exist.
    pub sparse: bool,
    /// Whether several cells of a sparse array can have the same coordinates.
    pub allows_duplicates: bool,
    /// The cells in each tile of a sparse array.
    pub capacity: usize,
    /// The order of the space tiles.
    pub tile_order: Order,
    /// The order of the cells in each.
    pub cell_order: Order,
}

/// What dimensions and attributes have in common.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub name: &'a str,
    pub kind: &'a Kind,
    pub nullable: bool,
    pub codec: Codec,
}

impl Dim {
    /// A dimension of numbers or datetimes from `low` to `high`, inclusive.
    pub fn new(
        name: &str,
        kind: impl Into<Kind>,
        low: impl Into<Scalar>,
        high: impl Into<Scalar>,
    ) -> Self {
        Self { kind: kind.into(), domain: Some((low.into(), high.into())), ..Self::text(name) }
    }

    /// A dimension of strings.
    pub fn text(name: &str) -> Self {
        Self { name: name.into(), kind: Kind::Text, domain: None, tile: None, codec: Codec::Auto }
    }

    /// This dimension with space tiles of the given length.
    pub fn with_tile(self, extent: impl Into<Scalar>) -> Self {
        Self { tile: Some(extent.into()), ..self }
    }

    pub(super) fn is_float(&self) -> bool {
        self.kind.dtype().is_some_and(DType::is_float)
    }

    /// The ordinals of the ends of the domain.
    pub(super) fn bounds(&self) -> Option<(u64, u64)> {
        let (low, high) = self.domain.as_ref()?;
        Some((Key::new(low, &self.kind)?.number(), Key::new(high, &self.kind)?.number()))
    }

    /// The number of coordinates of an integer dimension, or the width of a float one.
    fn span(&self) -> f64 {
        match self.bounds() {
            Some((low, high)) if self.is_float() => float_at(high) - float_at(low),
            Some((low, high)) => (high - low) as f64 + 1.0,
            None => 0.0,
        }
    }

    /// The tile length of an integer dimension.
    pub(super) fn extent(&self) -> Option<u64> {
        Key::new(self.tile.as_ref()?, &DType::U64.into()).map(|key| key.number())
    }

    /// The tile length of a float dimension.
    pub(super) fn float_extent(&self) -> Option<f64> {
        Key::new(self.tile.as_ref()?, &DType::F64.into()).map(|key| float_at(key.number()))
    }

    fn check(&self, sparse: bool) -> Result<(), &'static str> {
        let Some(dtype) = self.kind.dtype() else {
            return match (sparse, &self.domain, &self.tile) {
                (false, ..) => Err("only a sparse array can have a dimension of strings"),
                (_, None, None) => Ok(()),
                _ => Err("strings have no domain and no tile"),
            };
        };
        let has_tile = match self.is_float() {
            true => self.float_extent().is_some_and(|extent| extent > 0.0),
            false => self.extent().is_some_and(|extent| extent > 0),
        };
        if matches!(dtype, DType::Bool | DType::F16) || (self.is_float() && !sparse) {
            Err("it must hold integers or datetimes or, in a sparse array, floats or strings")
        } else if self.bounds().is_none_or(|(low, high)| low > high) || self.span().is_nan() {
            Err("it needs a domain from a low to a high value of its type")
        } else if self.tile.is_some() && !has_tile {
            Err("its tile must be a positive length")
        } else {
            Ok(())
        }
    }
}

impl Attr {
    /// An attribute that is never missing.
    pub fn new(name: &str, kind: impl Into<Kind>) -> Self {
        Self {
            name: name.into(),
            kind: kind.into(),
            nullable: false,
            fill: None,
            codec: Codec::Auto,
        }
    }

    pub(super) fn fill_key(&self) -> Option<Key> {
        let default = match self.kind.dtype() {
            None => Scalar::Text(String::new()),
            Some(DType::Bool) => Scalar::Int(0),
            Some(dtype) if dtype.is_float() => Scalar::Float(f64::NAN),
            Some(dtype) if dtype.is_signed() => Scalar::Int(-1 << (8 * dtype.size() - 1)),
            Some(dtype) => Scalar::Int((1 << (8 * dtype.size())) - 1),
        };
        Key::new(self.fill.as_ref().unwrap_or(&default), &self.kind)
    }
}

impl Schema {
    /// The most dimensions that an array can have.
    pub const MAX_DIMS: usize = 64;
    /// The most cells that a tile can have.
    pub const MAX_TILE: usize = 1 << 28;
    /// The capacity of a sparse array that names none.
    pub const DEFAULT_CAPACITY: usize = 2048;

    /// A dense array in row-major order.
    pub fn dense(dims: Vec<Dim>, attrs: Vec<Attr>) -> Self {
        let (capacity, order) = (Self::DEFAULT_CAPACITY, Order::RowMajor);
        Self {
            dims,
            attrs,
            sparse: false,
            allows_duplicates: false,
            capacity,
            tile_order: order,
            cell_order: order,
        }
    }

    /// A sparse array in row-major order, without duplicates.
    pub fn sparse(dims: Vec<Dim>, attrs: Vec<Attr>) -> Self {
        Self { sparse: true, ..Self::dense(dims, attrs) }
    }

    /// Checks the schema, and chooses the tiles that it leaves open.
    pub fn complete(mut self) -> Result<Self> {
        let invalid = |cause: String| Err(Error::Invalid(cause));
        if !(1..=Self::MAX_DIMS).contains(&self.dims.len()) {
            return invalid(format!("an array must have 1 to {} dimensions", Self::MAX_DIMS));
        }
        if !self.sparse && (self.attrs.is_empty() || self.allows_duplicates) {
            return invalid("a dense array needs an attribute, and can't have duplicates".into());
        }
        let mut seen = HashSet::new();
        if let Some(Field { name, .. }) = self.fields().find(|field| !seen.insert(field.name)) {
            return invalid(format!("the name {name:?} is used twice"));
        }
        for dim in &self.dims {
            if let Err(cause) = dim.check(self.sparse) {
                return invalid(format!("dimension {:?}: {cause}", dim.name));
            }
        }
        if let Some(Attr { name, kind, .. }) =
            self.attrs.iter().find(|attr| attr.fill_key().is_none())
        {
            return invalid(format!("attribute {name:?}: {kind} cannot hold its fill value"));
        }
        if self.sparse {
            self.choose_sparse_tiles()
        } else {
            self.choose_dense_tiles()
        }
        let extents =
            self.dims.iter().map(|dim| (dim.extent().unwrap_or(1) as f64).min(dim.span()));
        let cells = if self.sparse { self.capacity as f64 } else { extents.product() };
        if !(1.0..=Self::MAX_TILE as f64).contains(&cells) {
            return invalid(format!("a tile must have 1 to {} cells, not {cells}", Self::MAX_TILE));
        }
        Ok(self)
    }

    /// About 16,384 cells, as near to a cube as the domain allows.
    fn choose_dense_tiles(&mut self) {
        let given = self.dims.iter().filter_map(|dim| Some((dim.extent()? as f64).min(dim.span())));
        let mut cells = 16384.0 / given.product::<f64>();
        let mut open: Vec<_> = self.dims.iter_mut().filter(|dim| dim.tile.is_none()).collect();
        open.sort_by(|a, b| b.span().total_cmp(&a.span()));
        while let Some(dim) = open.pop() {
            let extent = cells.powf(1.0 / (open.len() + 1) as f64).round().clamp(1.0, dim.span());
            dim.tile = Some(Scalar::Int(extent as i128));
            cells /= extent;
        }
    }

    /// About 4,096 space tiles, so that a box is not a stripe through the whole array.
    fn choose_sparse_tiles(&mut self) {
        let bounded = self.dims.iter().filter(|dim| dim.domain.is_some()).count();
        let cuts = 4096f64.powf(1.0 / bounded as f64).round();
        for dim in self.dims.iter_mut().filter(|dim| bounded > 1 && dim.tile.is_none()) {
            let extent = dim.span() / cuts;
            dim.tile = match dim.is_float() {
                true => extent.is_normal().then_some(Scalar::Float(extent)),
                false => (extent >= 16.0).then_some(Scalar::Int(extent.ceil() as i128)),
            };
        }
    }

    /// The dimensions whose coordinates a tile stores, which a dense one has no need to.
    pub(super) fn stored_dims(&self) -> usize {
        if self.sparse { self.dims.len() } else { 0 }
    }

    /// Each dimension, and then each attribute.
    pub(super) fn fields(&self) -> impl Iterator<Item = Field<'_>> {
        (0..self.dims.len() + self.attrs.len()).map(|position| self.field(position))
    }

    pub(super) fn field(&self, position: usize) -> Field<'_> {
        match position.checked_sub(self.dims.len()).map(|attr| &self.attrs[attr]) {
            Some(Attr { name, kind, nullable, codec, .. }) => {
                Field { name, kind, nullable: *nullable, codec: *codec }
            }
            None => {
                let Dim { name, kind, codec, .. } = &self.dims[position];
                Field { name, kind, nullable: false, codec: *codec }
            }
        }
    }
}

/// The dimensions from the one that varies slowest in `order` to the one that varies fastest.
pub(super) fn nesting(order: Order, dims: usize) -> impl DoubleEndedIterator<Item = usize> {
    (0..dims).map(move |i| if order == Order::RowMajor { i } else { dims - 1 - i })
}
