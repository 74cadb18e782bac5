//! A set of named blobs, as they all were at one moment.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::{Blob, Location, absent, mapped, open_store, positioned};
use crate::error::At;
use crate::runtime::side_by_side;
use crate::{Error, Job, Result};

/// Files up to this size are simply read. Mappings are slower to make, and limited in number.
const SMALL_FILE: u64 = 16 << 10;

#[derive(Clone)]
pub(crate) struct Folder {
    path: PathBuf,
    blobs: BTreeMap<String, Blob>,
}

impl Folder {
    pub fn new(path: &Path, blobs: impl IntoIterator<Item = (String, Blob)>) -> Self {
        Self { path: path.into(), blobs: blobs.into_iter().collect() }
    }

    /// Opens those of `names` that the directory has. They stay readable if it is replaced.
    pub fn open(path: &Path, names: &[&str]) -> Result<Self> {
        loop {
            let dir = File::from(
                rustix::fs::open(path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
                    .at(path)?,
            );
            let blobs = open_all(&dir, path, names)?;
            // A directory that was swapped out meanwhile may have lost files. Take its successor.
            if dir.metadata().at(path)?.ino() == path.metadata().at(path)?.ino() {
                return Ok(Self::new(path, blobs));
            }
        }
    }

    /// As [`Folder::open`], at a URL. It is not there without the first of `names`.
    pub fn open_remote(location: &Location, names: &[&str], noun: &str) -> Result<Self> {
        /// Enough for the header of each file, and for all of the small ones.
        const HEAD: u64 = 64 << 10;
        let store = open_store(location)?;
        let look = || side_by_side(names, |name| store.get(name));
        let tags = |blobs: &[Option<Blob>]| {
            Vec::from_iter(blobs.iter().map(|blob| Some(blob.as_ref()?.tag().map(String::from))))
        };
        // Files are replaced one by one, so two looks must agree.
        let mut blobs = look()?;
        if blobs[0].is_none() {
            return Err(absent(location.path(), noun));
        }
        blobs
            .iter()
            .flatten()
            .for_each(|blob| blob.will_read([0..HEAD.min(blob.len())].into_iter()));
        if tags(&look()?) != tags(&blobs) {
            return Err(Error::format(location.path(), "it is being replaced; open it again"));
        }
        let found = names.iter().zip(&mut blobs);
        Ok(Self::new(
            location.path(),
            found.filter_map(|(&name, b)| Some((name.into(), b.take()?))),
        ))
    }

    /// The same blobs, copied into memory.
    pub fn load(&self, job: &Job) -> Result<Self> {
        let copies = self.iter().map(|(name, blob)| Ok((name.into(), blob.load(job)?)));
        Ok(Self::new(&self.path, copies.collect::<Result<Vec<_>>>()?))
    }

    pub fn in_memory(path: &Path, files: impl IntoIterator<Item = (String, Vec<u8>)>) -> Self {
        let blobs = files.into_iter().map(|(name, bytes)| {
            let blob = Blob::in_memory(&path.join(&name), bytes);
            (name, blob)
        });
        Self::new(path, blobs)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn bytes(&self) -> u64 {
        self.blobs.values().map(Blob::len).sum()
    }

    pub fn get(&self, name: &str) -> Result<&Blob> {
        self.blobs.get(name).ok_or_else(|| Error::format(self.path.join(name), "missing"))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Blob)> {
        self.blobs.iter().map(|(name, blob)| (name.as_str(), blob))
    }
}

fn open_all(dir: &File, dir_path: &Path, names: &[&str]) -> Result<Vec<(String, Blob)>> {
    let mappable = is_local(dir);
    let mut blobs = Vec::new();
    for &name in names {
        let blob = open_blob(dir, Path::new(name), &dir_path.join(name), mappable)?;
        blobs.extend(blob.map(|blob| (name.into(), blob)));
    }
    Ok(blobs)
}

/// The file `name` of `dir`, if there is one. Errors call it `path`.
pub(super) fn open_blob(
    dir: impl AsFd,
    name: &Path,
    path: &Path,
    mappable: bool,
) -> Result<Option<Blob>> {
    let (mut file, len) = match open_regular(dir, name) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened.at(path)?,
    };
    Ok(Some(match len {
        ..=SMALL_FILE => {
            let mut bytes = vec![0; len as usize];
            file.read_exact(&mut bytes).at(path)?;
            Blob::in_memory(path, bytes)
        }
        _ if mappable => mapped::map(&file, path)?,
        _ => positioned::open(file, path)?,
    }))
}

/// Opens a file of another program's, which might be rewritten at any time.
pub(crate) fn open_file(path: &Path) -> Result<Blob> {
    positioned::open(open_regular(rustix::fs::CWD, path).at(path)?.0, path)
}

/// A file and its size. Refuses pipes and devices, which could block for ever.
fn open_regular(dir: impl AsFd, path: &Path) -> io::Result<(File, u64)> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    let file = File::from(rustix::fs::openat(dir, path, flags, Mode::empty())?);
    match file.metadata()? {
        about if about.is_file() => Ok((file, about.len())),
        about if about.is_dir() => Err(Errno::ISDIR.into()),
        _ => Err(io::Error::other("not a regular file")),
    }
}

#[cfg(target_os = "linux")]
pub(super) fn is_local(file: &File) -> bool {
    // The magic numbers of statfs(2). Any other file system may be shared between hosts.
    const LOCAL: [u32; 9] = [
        0x0000_ef53, // ext2, ext3, ext4
        0x5846_5342, // XFS
        0x9123_683e, // Btrfs
        0x2fc1_2fc1, // ZFS
        0xf2f5_2010, // F2FS
        0xca45_1a4e, // bcachefs
        0x0102_1994, // tmpfs
        0x794c_7630, // overlayfs
        0x7371_7368, // SquashFS
    ];
    rustix::fs::fstatfs(file).is_ok_and(|fs| LOCAL.contains(&(fs.f_type as u32)))
}

#[cfg(not(target_os = "linux"))]
pub(super) fn is_local(file: &File) -> bool {
    rustix::fs::fstatfs(file).is_ok_and(|fs| fs.f_flags as u64 & libc::MNT_LOCAL as u64 != 0)
}
