//! The files of a store, in a folder or a zip file.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use zarrs::storage::byte_range::{ByteRange, ByteRangeIterator, InvalidByteRangeError};
use zarrs::storage::{MaybeBytesIterator, ReadableStorageTraits, StorageError, StoreKey};
use zip::{CompressionMethod, ZipArchive};

use crate::error::At;
use crate::storage::{self, Blob, BlobReader, Identity};
use crate::{Error, Result};

/// The files that make a folder a group, in version 3 and in version 2.
const GROUP_FILES: [&str; 2] = ["zarr.json", ".zgroup"];

pub(super) struct Store {
    pub path: PathBuf,
    zip: Option<Zip>,
    /// The file that makes a folder a store. Any other store in its place has another.
    root: Option<(PathBuf, Identity)>,
}

struct Zip {
    file: Blob,
    archive: ZipArchive<BlobReader>,
    /// The place of each file in the archive. zarr changes a file by adding it again.
    places: BTreeMap<String, usize>,
}

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        let path = path.canonicalize().at(path)?;
        let root = GROUP_FILES
            .iter()
            .map(|file| path.join(file))
            .find_map(|file| file.metadata().ok().map(|about| (file, Identity::of(&about))));
        Ok(Self { zip: (!path.is_dir()).then(|| Zip::open(&path)).transpose()?, root, path })
    }

    pub fn file(&self, key: &str) -> Result<Option<Blob>> {
        let Some(zip) = &self.zip else {
            let absent = [ErrorKind::NotFound, ErrorKind::NotADirectory];
            let file = match storage::open_file(&self.path.join(key)) {
                // zarr leaves out a chunk of zeros.
                Err(Error::Io { cause, .. }) if absent.contains(&cause.kind()) => None,
                file => Some(file?),
            };
            if let Some((root, identity)) = &self.root {
                identity.check(&root.metadata().at(root)?, &self.path)?;
            }
            return Ok(file);
        };
        let file = zip.places.get(key).map(|&place| zip.file(place, &self.path.join(key)));
        file.transpose().map_err(|error| Error::format(&self.path, format!("{key}: {error}")))
    }

    /// The names of the folders in the one at `prefix`, which is empty or ends in a slash.
    pub fn folders(&self, prefix: &str) -> Result<BTreeSet<String>> {
        if let Some(zip) = &self.zip {
            let keys = zip
                .places
                .range(prefix.to_owned()..)
                .map_while(|(key, _)| key.strip_prefix(prefix));
            return Ok(keys.filter_map(|key| Some(key.split_once('/')?.0.into())).collect());
        }
        let (folder, mut names) = (self.path.join(prefix), BTreeSet::new());
        for entry in folder.read_dir().at(&folder)? {
            let entry = entry.at(&folder)?;
            names.extend(entry.path().is_dir().then(|| entry.file_name().to_string_lossy().into()));
        }
        Ok(names)
    }
}

impl Zip {
    fn open(path: &Path) -> Result<Self> {
        let file = storage::open_file(path)?;
        let unreadable = |error| Error::format(path, format!("not a readable zip file: {error}"));
        let archive = ZipArchive::new(file.reader()).map_err(unreadable)?;
        let names = archive.file_names().collect::<Result<Vec<_>, _>>().map_err(unreadable)?;
        // People zip a store's folder as often as its content.
        let roots = names.iter().filter_map(|name| {
            let root = GROUP_FILES.iter().find_map(|file| name.strip_suffix(file))?;
            (root.is_empty() || root.ends_with('/')).then_some(root)
        });
        let Some(root) = roots.min_by_key(|root| root.len()) else {
            return Err(Error::format(
                path,
                "a zip file with no Zarr store in it; unpack it first",
            ));
        };
        let places = names.iter().enumerate();
        let places = places.filter_map(|(i, name)| Some((name.strip_prefix(root)?.into(), i)));
        Ok(Self { places: places.collect(), file, archive })
    }

    fn file(&self, place: usize, shown: &Path) -> Result<Blob, Box<dyn std::error::Error>> {
        /// A larger file is read in place if it can be, which passes over its checksum.
        const CHECKED: u64 = 32 << 20;
        let mut archive = self.archive.clone();
        let mut file = archive.by_index(place)?;
        let (len, is_stored) = (file.size(), file.compression() == CompressionMethod::Stored);
        if let Some(start) = file.data_start().filter(|_| is_stored && len > CHECKED) {
            return Ok(self.file.slice(start..start.saturating_add(len))?);
        }
        if len > u32::MAX.into() {
            return Err("it is compressed, and past the limit of 4 GiB; unpack the store".into());
        }
        let mut bytes = Vec::with_capacity(len.min(CHECKED) as usize);
        file.by_ref().take(len + 1).read_to_end(&mut bytes)?;
        Ok(Blob::in_memory(shown, bytes))
    }
}

/// The chunks of one array, for `zarrs`.
pub(super) struct Chunks {
    pub store: std::sync::Arc<Store>,
    pub folder: String,
    /// The latest that was asked for, since a shard is read in many parts.
    pub latest: arc_swap::ArcSwapOption<(StoreKey, Blob)>,
}

impl Chunks {
    fn chunk(&self, key: &StoreKey) -> Result<Option<Blob>, StorageError> {
        if let Some((_, blob)) = self.latest.load().as_deref().filter(|(own, _)| own == key) {
            return Ok(Some(blob.clone()));
        }
        let found = self.store.file(&format!("{}/{}", self.folder, key.as_str()));
        let found = found.map_err(|error| error.to_string())?;
        self.latest.store(found.clone().map(|blob| (key.clone(), blob).into()));
        Ok(found)
    }
}

impl ReadableStorageTraits for Chunks {
    fn get_partial_many<'a>(
        &'a self,
        key: &StoreKey,
        ranges: ByteRangeIterator<'a>,
    ) -> Result<MaybeBytesIterator<'a>, StorageError> {
        let Some(blob) = self.chunk(key)? else { return Ok(None) };
        Ok(Some(Box::new(ranges.map(move |range| {
            let within = match range {
                ByteRange::FromStart(start, None) => Some(start..blob.len()),
                ByteRange::FromStart(start, Some(len)) => Some(start..start.saturating_add(len)),
                ByteRange::Suffix(len) => {
                    blob.len().checked_sub(len).map(|start| start..blob.len())
                }
            };
            let within = within.ok_or(InvalidByteRangeError::new(range, blob.len()))?;
            Ok(blob.read(within).map_err(|error| error.to_string())?.into_owned().into())
        }))))
    }

    fn size_key(&self, key: &StoreKey) -> Result<Option<u64>, StorageError> {
        Ok(self.chunk(key)?.map(|blob| blob.len()))
    }

    fn supports_get_partial(&self) -> bool {
        true
    }
}
