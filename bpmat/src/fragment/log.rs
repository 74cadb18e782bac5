//! The sequence of manifests. Finding its end takes no listing.

use super::manifest::Manifest;
use crate::storage::Store;
use crate::{Error, Result};

pub(super) const VERSIONS: &str = "versions";
/// A copy of some recent manifest. It only saves time, and may be stale or absent.
const LATEST: &str = "latest";

/// How often one manifest is offered, while its number seems neither free nor taken.
const PUTS: usize = 50;

pub(super) fn name(version: u64) -> String {
    format!("{VERSIONS}/{version:020}")
}

pub(super) fn read(store: &dyn Store, version: u64) -> Result<Option<Manifest>> {
    let Some(file) = store.get_whole(&name(version))? else { return Ok(None) };
    match Manifest::read(&file)? {
        manifest if manifest.commit.version == version => Ok(Some(manifest)),
        manifest => Err(file.damaged(format!("it holds version {}", manifest.commit.version))),
    }
}

/// A manifest that must exist, since a later one does.
pub(super) fn require(store: &dyn Store, version: u64) -> Result<Manifest> {
    read(store, version)?.ok_or_else(|| Error::format(store.root().join(name(version)), "missing"))
}

/// `None` if there are no versions.
pub(super) fn latest(store: &dyn Store) -> Result<Option<Manifest>> {
    let hint = store.get_whole(LATEST)?.map(|file| Manifest::read(&file)).transpose()?;
    let Some(mut newest) = hint.map_or_else(|| read(store, 0), |hint| Ok(Some(hint)))? else {
        return Ok(None);
    };
    // Numbers have no gaps, so steps that double find the end however stale the hint is.
    let mut step = 1;
    loop {
        match read(store, newest.commit.version.saturating_add(step))? {
            Some(later) if later.commit.version > newest.commit.version => {
                (newest, step) = (later, step * 2)
            }
            _ if step == 1 => return Ok(Some(newest)),
            _ => step = 1,
        }
    }
}

/// Stores `manifest` unless its number is taken, and tells whether it is the one there.
pub(super) fn publish(store: &dyn Store, manifest: &Manifest) -> Result<bool> {
    let (version, name) = (manifest.commit.version, name(manifest.commit.version));
    let bytes = manifest.to_bytes()?;
    for _ in 0..PUTS {
        let put = store.put(&name, &bytes, false);
        if !matches!(put, Ok(true)) {
            // The reply may have been lost, or a retry may have met our own first attempt.
            match read(store, version)? {
                Some(found) if found.commit.id == manifest.commit.id => store.sync(&name)?,
                // S3 turns a put away while another is under way, which may be our own, and fail.
                None if put.is_ok() => continue,
                _ => return put,
            }
        }
        _ = store.copy(&name, LATEST);
        return Ok(true);
    }
    let cause =
        "the server says that it exists, but doesn't give it, so this commit may yet appear";
    Err(Error::format(store.root().join(name), cause))
}
