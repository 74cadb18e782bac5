//! Named byte ranges, in files, in memory or in buckets. The only layer that does I/O on our own formats.

mod blob;
#[cfg(test)]
pub(crate) mod faulty_store;
mod file_appender;
mod folder;
mod local_store;
mod location;
mod mapped;
mod memory_store;
mod positioned;
#[cfg(feature = "remote")]
mod remote;
mod replacement;
mod sink;
mod spill;
mod staging;
mod store;

pub(crate) use blob::{Blob, BlobReader};
pub(crate) use file_appender::write_new;
pub(crate) use folder::{Folder, open_file};
pub(crate) use local_store::LocalStore;
pub use location::Location;
pub(crate) use memory_store::MemoryStore;
pub(crate) use positioned::Identity;
pub(crate) use replacement::Replacement;
pub(crate) use sink::{Appender, MemorySink, Sink};
pub(crate) use spill::Spill;
pub(crate) use staging::Staging;
pub(crate) use store::{MISSING, Store, TMP, absent, open_store};
