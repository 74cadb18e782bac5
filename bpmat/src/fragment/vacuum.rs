//! Freeing what old versions and dead writers left. Readers can't be known, so it goes by age.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use super::file::{self, FRAGMENTS};
use super::manifest::{Id, Manifest};
use super::{Snapshot, log};
use crate::Result;

/// How long a vacuum spares versions and files, unless it is told otherwise.
pub const DEFAULT_RETENTION: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// What a vacuum removed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Vacuumed {
    /// Versions that can no longer be opened.
    pub versions: u64,
    /// Fragment files.
    pub files: u64,
    /// The size of those files.
    pub bytes: u64,
}

impl Snapshot {
    /// Spares the newest version, tagged ones, those superseded within `retention`, and files as young.
    ///
    /// What goes is decided in a commit, so that a racing write or tag comes wholly before or after.
    pub(crate) fn vacuum(&self, retention: Duration) -> Result<Vacuumed> {
        let store = &*self.store;
        let cutoff = SystemTime::now().checked_sub(retention).unwrap_or(SystemTime::UNIX_EPOCH);
        let (mut expired, mut garbage) = (Vec::new(), Vec::new());
        self.advance("vacuum", |head, state| {
            let before = state.horizon;
            while state.horizon < head
                && log::require(store, state.horizon + 1)?.commit.time < cutoff
            {
                state.horizon += 1;
            }
            let mut live = BTreeSet::new();
            expired.clear();
            for version in 0..=head {
                match log::require(store, version)? {
                    Manifest { state: None, .. } => {}
                    Manifest { commit, .. } if !state.keeps(version) => expired.push(commit),
                    Manifest { state: Some(kept), .. } => {
                        live.extend(kept.content.fragments.iter().map(|f| f.id))
                    }
                }
            }
            garbage.clear();
            for file in store.list(FRAGMENTS)? {
                // An earlier vacuum may still be deleting what it doomed, however young.
                let is_due = |id: &Id| file.modified < cutoff || state.doomed.contains(id);
                garbage.extend(
                    Id::parse(&file.name)
                        .filter(|id| is_due(id) && !live.contains(id))
                        .map(|id| (id, file.bytes)),
                );
            }
            state.doomed = garbage.iter().map(|&(id, _)| id).collect();
            Ok(state.horizon > before || !garbage.is_empty())
        })?;

        let (versions, files) = (expired.len() as u64, garbage.len() as u64);
        for commit in expired {
            store.put(
                &log::name(commit.version),
                &Manifest { commit, state: None }.to_bytes()?,
                true,
            )?;
        }
        garbage.iter().try_for_each(|&(id, _)| store.delete(&file::name(id)))?;
        store.sweep(cutoff)?;
        Ok(Vacuumed { versions, files, bytes: garbage.iter().map(|(_, bytes)| bytes).sum() })
    }
}
