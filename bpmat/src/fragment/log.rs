//! The sequence of manifests. Finding its end takes no listing.

use super::manifest::Manifest;
use crate::storage::Store;
use crate::{Error, Result};

pub(super) const VERSIONS: &str = "versions";
/// A copy of some recent manifest. It only saves time, and may be stale or absent.
const LATEST: &str = "latest";

pub(super) fn name(version: u64) -> String {
    format!("{VERSIONS}/{version:020}")
}

pub(super) fn read(store: &dyn Store, version: u64) -> Result<Option<Manifest>> {
    let Some(file) = store.get(&name(version))? else { return Ok(None) };
    match Manifest::read(&file)? {
        manifest if manifest.commit.version == version => Ok(Some(manifest)),
        manifest => Err(file.damaged(format!("it holds version {}", manifest.commit.version))),
    }
}

/// A manifest that must exist, since a later one does.
pub(super) fn require(store: &dyn Store, version: u64) -> Result<Manifest> {
    read(store, version)?.ok_or_else(|| Error::format(store.root().join(name(version)), "missing"))
}

pub(super) fn latest(store: &dyn Store) -> Result<Manifest> {
    let hint = store.get(LATEST)?.map(|file| Manifest::read(&file)).transpose()?;
    let Some(mut newest) = hint.map_or_else(|| read(store, 0), |hint| Ok(Some(hint)))? else {
        return Err(Error::format(store.root(), "not a bpmat store: it has no versions"));
    };
    // Numbers have no gaps, so steps that double find the end however stale the hint is.
    let mut step = 1;
    loop {
        match read(store, newest.commit.version.saturating_add(step))? {
            Some(later) if later.commit.version > newest.commit.version => {
                (newest, step) = (later, step * 2)
            }
            _ if step == 1 => return Ok(newest),
            _ => step = 1,
        }
    }
}

/// Stores `manifest` unless its number is taken, and tells whether it is the one there.
pub(super) fn publish(store: &dyn Store, manifest: &Manifest) -> Result<bool> {
    let (version, name) = (manifest.commit.version, name(manifest.commit.version));
    let put = store.put(&name, &manifest.to_bytes()?, false);
    if !matches!(put, Ok(true)) {
        // The reply may have been lost, or a retry may have met our own first attempt.
        if read(store, version)?.is_none_or(|found| found.commit.id != manifest.commit.id) {
            return put;
        }
        store.sync(&name)?;
    }
    _ = store.copy(&name, LATEST);
    Ok(true)
}
