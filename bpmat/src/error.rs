//! The one error type of the library.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use crate::DType;

/// The result of any fallible bpmat operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, and where.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields mean")]
pub enum Error {
    /// The operating system refused a call.
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },

    /// A file is damaged, or is not what it should be.
    #[error("{}: {cause}", path.display())]
    Format { path: PathBuf, cause: String },

    /// A write would replace something that it must not.
    #[error("{} already exists: {reason}", path.display())]
    Exists { path: PathBuf, reason: String },

    /// A position lies outside its axis.
    #[error("{axis} {position} is out of range: the {axis} axis has size {len}")]
    OutOfRange { axis: &'static str, position: i64, len: usize },

    /// A mask is not as long as its axis.
    #[error("the {axis} mask has length {mask}, but the {axis} axis has size {len}")]
    MaskLength { axis: &'static str, mask: usize, len: usize },

    /// A coordinate lies outside an array's domain.
    #[error("{0}")]
    OutsideDomain(String),

    /// Another writer has made this change impossible.
    #[error("{}: nothing was committed: {cause}", path.display())]
    Conflict { path: PathBuf, cause: String },

    /// Nothing, or more than one thing, has the name asked for.
    #[error("{0}")]
    Name(String),

    /// A value would change in the type asked for.
    #[error("{place}: {dtype} cannot hold the value {value} exactly")]
    Inexact { place: String, value: String, dtype: DType },

    /// The arguments make no sense together.
    #[error("{0}")]
    Invalid(String),

    /// A function does not take values of some type.
    #[error("{0}")]
    Type(String),

    /// A number is past the range of the type that it has to take.
    #[error("{0}")]
    Overflow(String),

    /// The result does not fit in memory.
    #[error("cannot allocate {bytes} bytes")]
    OutOfMemory { bytes: u128 },

    /// The job's monitor asked it to stop.
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    /// The usual reasons of [`Error::Exists`].
    pub(crate) const IS_INPUT: &str = "it is one of the inputs, so it is never overwritten";
    pub(crate) const NEEDS_OVERWRITE: &str = "to replace it, pass overwrite=True or --overwrite";

    /// An error of the same kind with another message, if it is only a message.
    pub(crate) fn reworded(&self, word: impl FnOnce(&str) -> String) -> Option<Self> {
        Some(match self {
            Self::Invalid(cause) => Self::Invalid(word(cause)),
            Self::Name(cause) => Self::Name(word(cause)),
            Self::Type(cause) => Self::Type(word(cause)),
            Self::Overflow(cause) => Self::Overflow(word(cause)),
            _ => return None,
        })
    }

    pub(crate) fn format(path: impl Into<PathBuf>, cause: impl Display) -> Self {
        Self::Format { path: path.into(), cause: cause.to_string() }
    }
}

/// Adds the path to an I/O error.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io { path: path.into(), cause: cause.into() })
    }
}
