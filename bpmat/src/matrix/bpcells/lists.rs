//! A matrix whose arrays are not files: BPCells also keeps them in an HDF5 group.

use std::path::Path;
use std::sync::Arc;

use super::{Directory, FILES, array};
use crate::matrix::foreign::Elements;
use crate::storage::{Blob, Folder};
use crate::{Matrix, Result};

/// The matrix, without names. `word` gives the text of `version` and `storage_order`, and `list`
/// each array of numbers that there is. Errors call them `path` and their name.
pub(crate) fn from_lists(
    path: &Path,
    word: impl Fn(&str) -> Result<String>,
    list: impl Fn(&str) -> Result<Option<Arc<dyn Elements>>>,
) -> Result<Matrix> {
    let mut blobs = Vec::new();
    for name in FILES {
        let path = &path.join(name);
        let blob = match name {
            "version" | "storage_order" => Some(Blob::in_memory(path, word(name)?.into())),
            "row_names" | "col_names" => Some(Blob::in_memory(path, Vec::new())),
            _ => list(name)?.map(|list| as_file(path, list)),
        };
        blobs.extend(blob.map(|blob| (name.into(), blob)));
    }
    Ok(Directory::new(Folder::new(path, blobs))?.matrix().clone())
}

/// What the list would be in a directory: its tag, and then its values.
fn as_file(path: &Path, list: Arc<dyn Elements>) -> Blob {
    let (tag, size) = (array::tag(list.dtype()).as_bytes(), list.dtype().size());
    Blob::from_fn(path, (tag.len() + list.shape()[1] * size) as u64, move |offset, out| {
        // A read is of the tag, or of whole values.
        match (offset as usize).checked_sub(tag.len()) {
            Some(from) => return list.read(0..1, from / size..(from + out.len()) / size, out),
            None => out.iter_mut().zip(&tag[offset as usize..]).for_each(|(to, from)| *to = *from),
        }
        Ok(())
    })
}
