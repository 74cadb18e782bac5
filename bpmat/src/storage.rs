//! Named byte ranges, in files or in memory. The only layer that does I/O on our own formats.

mod blob;
#[cfg(test)]
pub(crate) mod faulty_store;
mod file_appender;
mod folder;
mod local_store;
mod mapped;
mod positioned;
mod sink;
mod spill;
mod staging;
mod store;

pub(crate) use blob::Blob;
pub(crate) use folder::Folder;
pub(crate) use local_store::LocalStore;
pub(crate) use sink::{Appender, MemorySink, Sink};
pub(crate) use spill::Spill;
pub(crate) use staging::Staging;
pub(crate) use store::Store;
#[cfg(feature = "hdf5")]
pub(crate) use {folder::open_file, positioned::Identity};
