//! An open directory.

use std::borrow::Cow;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use twox_hash::XxHash3_64;

use super::header::Header;
use super::{FILES, Layout, Reader, names};
use crate::error::At;
use crate::matrix::lazy::Lazy;
use crate::runtime::side_by_side;
use crate::storage::Folder;
use crate::{Axis, Error, Job, Location, Matrix, Result};

/// A BPCells matrix directory, on disk or loaded into memory. Cloning is cheap.
///
/// It goes on reading the same matrix if the directory is replaced or removed.
#[derive(Clone)]
pub struct Directory {
    folder: Arc<Folder>,
    location: Location,
    layout: Layout,
    nnz: u64,
    matrix: Matrix,
}

impl Directory {
    /// Opens a directory of any version. This takes the same time whatever its size.
    pub fn open(location: impl Into<Location>) -> Result<Self> {
        let location = location.into();
        let path = location.path();
        if location.is_remote() {
            let folder = Folder::open_remote(&location, &FILES, "BPCells directory")?;
            return Ok(Self { location, ..Self::new(folder)? });
        } else if path.is_file() {
            return Err(Error::format(path, "a file, not a BPCells matrix directory"));
        }
        Self::new(Folder::open(&path.canonicalize().at(path)?, &FILES)?)
    }

    /// A copy in memory, still packed, which no longer touches the disk.
    pub fn load(&self, job: &Job) -> Result<Self> {
        Self::new(self.folder.load(job)?)
    }

    /// A directory in memory, from the names and contents that [`Directory::files`] gave.
    /// Errors call it `path`.
    pub fn from_files(
        path: &Path,
        files: impl IntoIterator<Item = (String, Vec<u8>)>,
    ) -> Result<Self> {
        Self::new(Folder::in_memory(path, files))
    }

    pub(super) fn new(folder: Folder) -> Result<Self> {
        let Header { layout, order, shape } = Header::read(&folder)?;
        let reader = Reader::open(&folder, layout, order.major_first(shape))?;
        let nnz = reader.entries();
        let mut matrix = Matrix::new(Lazy::ready(Arc::new(reader)), shape, order, layout.dtype);
        for axis in [Axis::Row, Axis::Col] {
            matrix.names[axis as usize] = names::open(&folder, axis, shape[axis as usize])?;
        }
        Ok(Self {
            matrix: matrix.reading([folder.path().into()]),
            location: folder.path().into(),
            folder: folder.into(),
            layout,
            nnz,
        })
    }

    /// The matrix that it holds.
    pub fn matrix(&self) -> &Matrix {
        &self.matrix
    }

    /// The absolute path, or the URL, that it was opened at.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// What opens it again.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// The format's name for this layout, such as `packed-uint-matrix-v2`.
    pub fn version(&self) -> String {
        self.layout.to_string()
    }

    /// The number of stored entries.
    pub fn nnz(&self) -> u64 {
        self.nnz
    }

    /// The size of all its files.
    pub fn bytes(&self) -> u64 {
        self.folder.bytes()
    }

    /// The name and content of each file.
    pub fn files(&self) -> impl Iterator<Item = Result<(&str, Cow<'_, [u8]>)>> {
        self.folder.iter().map(|(name, blob)| Ok((name, blob.read(0..blob.len())?)))
    }

    /// A hash of the size and both ends of each file. The format gives a matrix no identity, so
    /// this is how to tell, cheaply, that a path has come to hold another one.
    pub fn fingerprint(&self) -> Result<u64> {
        let files = side_by_side(self.folder.iter(), |(_, blob)| {
            let (len, end) = (blob.len(), blob.len().min(8 << 10));
            Ok((len, blob.read_ranges([0..end, len - end..len].into_iter())?))
        })?;
        Ok(files.iter().fold(0, |hash, (len, ends)| {
            ends.iter().fold(hash ^ len, |hash, bytes| XxHash3_64::oneshot_with_seed(hash, bytes))
        }))
    }
}

impl fmt::Debug for Directory {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Directory").field(&self.path()).field(&self.matrix).finish()
    }
}
