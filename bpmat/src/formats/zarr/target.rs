//! Where the files of a new store go.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::runtime::lock;
use crate::storage;

pub(super) enum Target {
    Folder(PathBuf),
    Zip(Box<Mutex<Option<ZipWriter<BufWriter<File>>>>>),
}

impl Target {
    pub fn create(path: &Path, is_zip: bool) -> io::Result<Self> {
        if !is_zip {
            return Ok(Self::Folder(path.into()));
        }
        let zip = ZipWriter::new(BufWriter::new(File::create_new(path)?));
        Ok(Self::Zip(Mutex::new(Some(zip)).into()))
    }

    pub fn put(&self, key: &str, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Folder(folder) => {
                let path = folder.join(key);
                fs::create_dir_all(path.parent().unwrap_or(folder))?;
                storage::write_new(&path, bytes)
            }
            Self::Zip(zip) => lock(zip).iter_mut().try_for_each(|zip| {
                // Chunks are compressed already.
                let stored =
                    SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
                zip.start_file(key, stored)?;
                zip.write_all(bytes)
            }),
        }
    }

    pub fn finish(&self) -> io::Result<()> {
        let Self::Zip(zip) = self else { return Ok(()) };
        lock(zip).take().map_or(Ok(()), |zip| zip.finish()?.flush())
    }
}
