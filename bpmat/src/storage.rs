//! Named byte ranges, in files or in memory. The only layer that does I/O on our own formats.

mod blob;
mod file_appender;
mod folder;
mod mapped;
mod positioned;
mod sink;
mod spill;
mod staging;

pub(crate) use blob::Blob;
pub(crate) use folder::Folder;
pub(crate) use sink::{Appender, MemorySink, Sink};
pub(crate) use spill::Spill;
pub(crate) use staging::Staging;
#[cfg(feature = "hdf5")]
pub(crate) use {folder::open_file, positioned::Identity};
