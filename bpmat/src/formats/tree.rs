//! What HDF5 and Zarr have in common: groups of chunked arrays, with attributes. The layouts of
//! single-cell formats are written over [`Node`] and [`Output`], once for both.

mod output;
mod stream;
mod tile_cache;
mod tiles;

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(super) use output::{Attribute, Output};
pub(super) use stream::{ChunkSink, Cursor, Stream, Streams};
pub(super) use tiles::{Part as TilePart, Rect, Tiles, as_2d};

use crate::dataset::{Part, Series};
use crate::matrix::foreign::Elements;
use crate::{Column, Error, Kind, Result};

/// Links can make a small file into an endless tree.
pub(super) const MAX_PARTS: usize = 1 << 18;

/// What an array holds.
#[derive(PartialEq)]
pub(super) enum Content {
    /// No value at all, not even a single one.
    Nothing,
    /// Records, with these fields.
    Records(Vec<String>),
    /// Strings that are padded to one length.
    PaddedText,
    Values,
}

/// An open group or array.
pub(super) trait Node: Clone {
    /// The absolute path of the file or folder.
    fn path(&self) -> &Path;

    /// Its path within that, without a leading slash.
    fn name(&self) -> &str;

    /// What is at a relative path, if anything. Damage on the way is an error, not an absence.
    fn find(&self, path: &str) -> Result<Option<Self>>;

    fn is_group(&self) -> bool;

    /// The members of a group. An array has none.
    fn members(&self) -> Result<Vec<Self>>;

    fn shape(&self) -> Result<Vec<usize>>;

    fn content(&self) -> Result<Content>;

    /// The numbers or strings of an array, or of one `field` of its records.
    fn series(&self, field: Option<&str>) -> Result<Series>;

    /// An array of numbers that has `rank` dimensions, which is 1 or 2.
    fn numbers(&self, rank: usize) -> Result<Arc<dyn Elements>>;

    fn has_attribute(&self, name: &str) -> Result<bool>;

    /// An attribute that is any number of strings.
    fn texts_attribute(&self, name: &str) -> Result<Option<Vec<String>>>;

    /// An attribute that is any number of integers or flags.
    fn integers_attribute(&self, name: &str) -> Result<Option<Vec<i64>>>;

    /// The last step of its path.
    fn own_name(&self) -> &str {
        self.name().rsplit('/').next().unwrap_or_default()
    }

    fn blame(&self) -> Blame {
        Blame { path: self.path().into(), name: self.name().into() }
    }

    fn damaged(&self, cause: impl Display) -> Error {
        self.blame().damaged(cause)
    }

    fn get(&self, path: &str) -> Result<Self> {
        self.find(path)?.ok_or_else(|| self.damaged(format!("has no member {path:?}")))
    }

    fn has(&self, path: &str) -> Result<bool> {
        Ok(self.find(path)?.is_some())
    }

    /// The members of a group that may be absent.
    fn members_of(&self, path: &str) -> Result<Vec<Self>> {
        self.find(path)?.map_or(Ok(Vec::new()), |group| group.members())
    }

    /// What was made of it or, if it can't be read, a part that says why and can be left out.
    fn or_unsupported(&self, made: Result<Part>) -> Result<Part> {
        let Err(Error::Format { cause, .. }) = made else { return made };
        let own = format!("/{}: ", self.name());
        Ok(Part::Unsupported(cause.strip_prefix(&own).unwrap_or(&cause).into()))
    }

    /// An attribute that is one string.
    fn text_attribute(&self, name: &str) -> Result<Option<String>> {
        match self.texts_attribute(name)? {
            Some(texts) if texts.len() != 1 => {
                Err(self.damaged(format!("the attribute {name} is not one string")))
            }
            texts => Ok(texts.and_then(|mut texts| texts.pop())),
        }
    }

    /// An attribute that is a pair of lengths.
    fn shape_attribute(&self, name: &str) -> Result<Option<[usize; 2]>> {
        match self.integers_attribute(name)?.as_deref() {
            None => Ok(None),
            Some(&[rows, cols]) if rows >= 0 && cols >= 0 => {
                Ok(Some([rows as usize, cols as usize]))
            }
            Some(other) => Err(self.damaged(format!("the attribute {name} is {other:?}"))),
        }
    }

    /// Whether an attribute is there, and true.
    fn flag_attribute(&self, name: &str) -> Result<bool> {
        Ok(self.integers_attribute(name)?.is_some_and(|flags| flags.iter().any(|&flag| flag != 0)))
    }
}

/// Makes a node's errors, after it is closed too.
#[derive(Clone)]
pub(super) struct Blame {
    path: PathBuf,
    name: String,
}

impl Blame {
    pub fn damaged(&self, cause: impl Display) -> Error {
        Error::format(&self.path, format!("/{}: {cause}", self.name))
    }

    /// As [`Blame::check_size`], for an array that is read whole rows at a time.
    pub fn check_rows(&self, shape: &[usize]) -> Result<()> {
        self.check_size(shape)?;
        match shape {
            [rows, rest @ ..] if *rows >= 1 << 32 || rest.iter().product::<usize>() > 1 << 28 => {
                Err(self.damaged(format!("the shape {shape:?} is past the limit of an annotation")))
            }
            _ => Ok(()),
        }
    }

    /// Refuses a shape whose size could overflow.
    pub fn check_size(&self, shape: &[usize]) -> Result<()> {
        match shape.iter().try_fold(1usize, |all, &len| all.checked_mul(len.max(1))) {
            Some(all) if all <= 1 << 48 => Ok(()),
            _ => Err(self.damaged(format!("the shape {shape:?} is too large"))),
        }
    }
}

/// A list of numbers, or with a `rank` of 2 a table, as a lazy array.
pub(super) fn series_of(numbers: Arc<dyn Elements>, rank: usize) -> Series {
    let (kind, [_, width]) = (Kind::from(numbers.dtype()), numbers.shape());
    let (shape, tile) = (numbers.shape()[2 - rank..].to_vec(), numbers.tile()[2 - rank]);
    Series::paged(shape.clone(), kind.clone().into(), page(&shape, tile), move |rows| {
        let [rows, cols] = if rank == 1 { [0..1, rows] } else { [rows, 0..width] };
        let mut column = Column::unset(&kind, false, rows.len() * cols.len())?;
        numbers.read(rows, cols, column.parts_mut().0).map(|()| column)
    })
}

/// The rows that are worth reading together, where a chunk has `chunk_rows`.
pub(super) fn page(shape: &[usize], chunk_rows: usize) -> usize {
    /// Asking for fewer values than this takes no less time.
    const LEAST: usize = 1 << 12;
    let width = shape.iter().skip(1).product::<usize>();
    (LEAST / width.max(1)).max(1).next_multiple_of(chunk_rows.clamp(1, 1 << 20))
}

/// The path of a member of the group at `parent`.
pub(super) fn child(parent: &str, name: &str) -> String {
    if parent.is_empty() { name.into() } else { format!("{parent}/{name}") }
}
