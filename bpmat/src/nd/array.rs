//! A dense array, seen as NumPy would.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::Expr;
use super::operand::{Operand, Source};
use crate::array::{Array, Attr, Metadata, Meter};
use crate::expr::{Bounds, show_shape};
use crate::fragment::{Snapshot, Version};
use crate::stride::Stride;
use crate::{DType, Error, Job, Kind, Location, Result, Scalar};

/// The item of metadata that holds a shape which no domain can have: one with no axes or no cells.
pub(super) const SHAPE: &str = "nd.shape";

/// One version of a compressed array of numbers, or of records of them, whose fields are stored
/// apart. Only its own assignments move it on. Cloning is cheap.
#[derive(Clone)]
pub struct NdArray {
    pub(super) array: Arc<Array>,
    pub(super) shape: Arc<[usize]>,
    pub(super) is_on_disk: bool,
}

impl NdArray {
    /// Opens the newest version of any dense array of numbers. Positions count from the start of
    /// its domain.
    pub fn open(location: impl Into<Location>) -> Result<Self> {
        Self::open_at(location, &Version::Latest)
    }

    /// As [`NdArray::open`], for any version that has not been vacuumed.
    pub fn open_at(location: impl Into<Location>, version: &Version) -> Result<Self> {
        Snapshot::at(location, version)?.try_into()
    }

    pub(super) fn new(array: Array, is_on_disk: bool) -> Result<Self> {
        let unfit = |cause: String| Error::format(array.path(), cause);
        let is_plain = |attr: &&Attr| matches!(attr.kind, Kind::Number(_)) && !attr.nullable;
        if array.schema().sparse {
            return Err(unfit("it is a sparse array, and expressions take dense ones".into()));
        }
        if let Some(Attr { name, .. }) = array.schema().attrs.iter().find(|attr| !is_plain(attr)) {
            return Err(unfit(format!(
                "{name:?} is nullable or not numbers, so no expression takes it"
            )));
        }
        let (lens, _) = array.lens_and_tile();
        let len =
            |len: &Scalar| if let Scalar::Int(len) = len { (*len).try_into().ok() } else { None };
        let shape = match array.metadata()?.get(SHAPE) {
            Some(Metadata::Tuple(shape)) => shape.iter().map(len).collect::<Option<Vec<usize>>>(),
            _ => Some(lens.clone()),
        };
        let shape = shape.filter(|shape| stored_lens(shape) == lens);
        let shape =
            shape.ok_or_else(|| unfit(format!("its {SHAPE} does not fit its domain")))?.into();
        let this = Self { array: array.into(), shape, is_on_disk };
        this.expr().fields().map(|_| this)
    }

    /// The expression that gives it as it is now.
    pub fn expr(&self) -> Expr {
        let field = |(number, attr): (usize, &Attr)| {
            let source = Source::Array(self.clone(), number);
            (attr.name.clone(), Operand { source, shape: self.shape.clone() })
        };
        Expr::of_operands(self.array.schema().attrs.iter().enumerate().map(field))
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The name and type of each field. Plain numbers are one field whose name is empty.
    pub fn fields(&self) -> Vec<(String, DType)> {
        let attrs = self.array.schema().attrs.iter();
        attrs.filter_map(|attr| Some((attr.name.clone(), attr.kind.dtype()?))).collect()
    }

    /// The shape of its tiles.
    pub fn tile(&self) -> Vec<usize> {
        self.array.lens_and_tile().1[..self.shape.len()].into()
    }

    /// Where it is stored, unless it is in memory.
    pub fn path(&self) -> Option<&Path> {
        self.is_on_disk.then(|| self.array.path())
    }

    /// The bytes that this version takes.
    pub fn stored_bytes(&self) -> u64 {
        let fragments = self.array.fragments().map(|(_, bytes)| bytes);
        fragments.sum::<u64>() + self.array.snapshot().content().schema.len() as u64
    }

    /// The array that it is, with its schema and history.
    pub fn as_array(&self) -> &Array {
        &self.array
    }

    /// Rewrites it as one fragment, which is quicker to read after many assignments.
    pub fn consolidate(&mut self, job: &Job) -> Result<()> {
        let mut array = self.writable()?;
        array.consolidate(job)?;
        self.array = if self.is_on_disk { array } else { array.fork()? }.into();
        Ok(())
    }

    /// What a change is to be committed to. In memory, clones are left as they were.
    pub(super) fn writable(&self) -> Result<Array> {
        if self.is_on_disk { self.array.newest() } else { self.array.fork() }
    }

    pub(super) fn will_read_window(&self, field: usize, window: &[Stride]) -> Result<()> {
        self.array.will_read_window(field, with_an_axis(window))
    }

    pub(super) fn read_window(
        &self,
        field: usize,
        window: &[Stride],
        out: &mut [u8],
        meter: &Meter,
    ) -> Result<()> {
        self.array.read_window(field, with_an_axis(window), out, meter)
    }

    pub(super) fn bounds(&self, field: usize, window: &[Stride]) -> Result<Bounds> {
        self.array.bounds(field, with_an_axis(window))
    }
}

/// A domain has at least one axis, and one cell along each.
pub(super) fn stored_lens(shape: &[usize]) -> Vec<usize> {
    if shape.is_empty() { vec![1] } else { shape.iter().map(|&len| len.max(1)).collect() }
}

fn with_an_axis(window: &[Stride]) -> &[Stride] {
    if window.is_empty() { &[Stride { start: 0, step: 1, len: 1 }] } else { window }
}

impl TryFrom<Snapshot> for NdArray {
    type Error = Error;

    fn try_from(snapshot: Snapshot) -> Result<Self> {
        Self::new(snapshot.try_into()?, true)
    }
}

impl fmt::Debug for NdArray {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "NdArray of shape {} at {}", show_shape(&self.shape), self.array.path().display())
    }
}
