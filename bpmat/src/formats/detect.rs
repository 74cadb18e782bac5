//! Telling a format from its content.

use std::io::Read;
use std::path::Path;

use super::text::Text;
use super::{Format, mtx};
use crate::fragment::{Snapshot, Version, is_store};
use crate::{Error, Location, Result, storage};

const HDF5: &[u8] = b"\x89HDF\r\n\x1a\n";

impl Format {
    /// The format of what is at `location`. In an HDF5 file, `group` says where to look.
    pub fn detect(location: impl Into<Location>, group: Option<&str>) -> Result<Self> {
        let location = location.into();
        let path = location.path();
        if location.is_remote() {
            return of_url(&location);
        } else if path.is_dir() {
            return of_folder(path);
        }
        let file = storage::open_file(path)?;
        let has = |signature: &[u8], at: u64| {
            file.read(at..at + signature.len() as u64).is_ok_and(|found| *found == *signature)
        };
        // HDF5 leaves room for a block of the user's own.
        if [0].into_iter().chain((9..40).map(|power| 1 << power)).any(|at| has(HDF5, at)) {
            return of_hdf5(path, group);
        }
        if has(b"PK\x03\x04", 0) { Ok(Self::Zarr) } else { of_text(path) }
    }
}

fn of_url(url: &Location) -> Result<Format> {
    let store = storage::open_store(url)?;
    if Snapshot::find(url, &Version::Latest)?.is_some() {
        Ok(Format::Bpmat)
    } else if store.get("storage_order")?.is_some() {
        Ok(Format::Bpcells)
    } else if Format::named_by(url.path())
        .is_ok_and(|named| named.is_none_or(Format::can_be_remote))
    {
        Err(storage::absent(url.path(), "dataset, array or BPCells directory"))
    } else {
        Err(Format::not_remote(url.path()))
    }
}

fn of_folder(path: &Path) -> Result<Format> {
    let has = |names: &[&str]| names.iter().any(|name| path.join(name).is_file());
    if is_store(path) {
        return Ok(Format::Bpmat);
    } else if has(&["zarr.json", ".zgroup"]) {
        return Ok(Format::Zarr);
    } else if has(&["idxptr", "storage_order"]) {
        return Ok(Format::Bpcells);
    }
    let nearest = (0..3).map(|depth| (depth, mtx::matrices_below(path, depth)));
    let advice = match nearest.into_iter().find(|(_, found)| !found.is_empty()) {
        Some((0, _)) => return Ok(Format::Mtx),
        Some((_, found)) => {
            let within = found.iter().filter_map(|file| file.parent()?.strip_prefix(path).ok());
            let mut within: Vec<_> = within.map(Path::to_string_lossy).collect();
            within.dedup();
            format!(". There are matrices further down, in {}", within.join(", "))
        }
        None => String::new(),
    };
    let cause =
        "not a dataset, a Zarr store, a BPCells matrix directory or a folder with a .mtx file";
    Err(Error::format(path, format!("{cause}{advice}")))
}

fn of_text(path: &Path) -> Result<Format> {
    const OTHERS: [(&[u8], &str); 9] = [
        (HDF5, "a gzipped HDF5 file; gunzip it first"),
        (b"\x1f\x8b", "it is gzipped twice; gunzip it once"),
        (b"X\n\0", "an R object, which bpmat doesn't read"),
        (b"RDX", "R data, which bpmat doesn't read"),
        (b"BZh9", "it is compressed with bzip2; decompress it first"),
        (b"\xfd7zXZ", "it is compressed with xz; decompress it first"),
        (b"\x28\xb5\x2f\xfd", "it is compressed with Zstandard; decompress it first"),
        (b"\xff\xfe", "it is UTF-16; save it as UTF-8"),
        (b"\xfe\xff", "it is UTF-16; save it as UTF-8"),
    ];
    let mut start = Vec::new();
    let read = Text::open(path)?.take(1024).read_to_end(&mut start);
    read.map_err(|error| Error::format(path, error))?;
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_named = |suffix| name.trim_end_matches(".gz").ends_with(suffix);
    let cause = match OTHERS.iter().find(|(signature, _)| start.starts_with(signature)) {
        Some((_, cause)) => cause,
        None if start.get(257..262) == Some(b"ustar") => "a tar archive; unpack it first",
        None if mtx::is_banner(&String::from_utf8_lossy(&start)) => return Ok(Format::Mtx),
        None if [".h5", ".h5ad", ".loom"].into_iter().any(is_named) => {
            "not a readable HDF5 file: it doesn't start as one"
        }
        None if start.is_empty() => "it is empty",
        None if start.contains(&0) => "it is in no format that bpmat reads",
        None => return Ok(if is_named(".mtx") { Format::Mtx } else { Format::Table }),
    };
    Err(Error::format(path, cause))
}

#[cfg(feature = "hdf5")]
fn of_hdf5(path: &Path, group: Option<&str>) -> Result<Format> {
    use super::tree::Node;
    use super::{bpcells_h5, hdf5, tenx};

    let is_anndata = |node: &hdf5::Node| Ok::<_, Error>(node.has("obs")? || node.has("mod")?);
    let file = hdf5::Node::open(path)?;
    if is_anndata(&file)?
        && group.is_none_or(|group| !matches!(file.has(&format!("{group}/idxptr")), Ok(true)))
    {
        return Ok(Format::H5ad);
    }
    let home = file.get(group.unwrap_or_default())?;
    if home.find("matrix")?.is_some_and(|matrix| !matrix.is_group()) {
        Ok(Format::Loom)
    } else if !tenx::matrices(&home)?.is_empty() {
        Ok(Format::TenxH5)
    } else if !bpcells_h5::matrices(&home, 2)?.is_empty() {
        Ok(Format::BpcellsH5)
    } else if group.is_some() || home.has("X")? {
        Ok(Format::H5ad)
    } else {
        let members = home.members()?;
        let names = members.iter().take(20).map(Node::name).collect::<Vec<_>>().join(", ");
        let cause = format!("an HDF5 file, but not h5ad, 10x, loom or BPCells; it holds [{names}]");
        Err(Error::format(path, cause))
    }
}

#[cfg(not(feature = "hdf5"))]
fn of_hdf5(path: &Path, _: Option<&str>) -> Result<Format> {
    Err(Format::H5ad.not_built(path))
}
