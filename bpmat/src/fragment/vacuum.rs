//! Freeing what old versions and dead writers left. Readers can't be known, so it goes by age.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::{Duration, SystemTime};

use super::file::{self, FRAGMENTS};
use super::manifest::{Commit, Id, Manifest, State};
use super::{Snapshot, log};
use crate::storage::Store;
use crate::{Job, Progress, Result};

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
    /// Frees the versions that were superseded more than `retention` ago and have no tag, and files
    /// as old that no other version needs. A reader or writer that has run longer may then fail.
    ///
    /// What goes is decided in a commit, so that a racing write or tag comes wholly before or
    /// after.
    pub fn vacuum(&self, retention: Duration, job: &Job) -> Result<Vacuumed> {
        let store = &*self.store;
        let cutoff = SystemTime::now().checked_sub(retention).unwrap_or(SystemTime::UNIX_EPOCH);
        let doomed_before = self.latest()?.state.doomed.clone();
        let listed = store.list(FRAGMENTS)?.into_iter();
        let files: BTreeMap<_, _> =
            listed.filter_map(|file| Some((Id::parse(&file.name)?, file))).collect();

        let (mut past, mut garbage) = (Past::default(), Vec::new());
        let after = self.advance("vacuum", |head, state| {
            past.extend_to(head, store, job)?;
            let before = state.horizon;
            while state.horizon < head && past.commits[state.horizon as usize + 1].time < cutoff {
                state.horizon += 1;
            }
            // An earlier vacuum may still be deleting what it doomed, however young.
            let due = files
                .iter()
                .filter(|(id, file)| file.modified < cutoff || state.doomed.contains(id));
            garbage = due.map(|(&id, _)| id).filter(|id| !past.needs(id, state)).collect();
            state.doomed.retain(|id| !doomed_before.contains(id));
            state.doomed.extend(&garbage);
            Ok(state.horizon > before || !garbage.is_empty())
        })?;

        let expired =
            past.commits.into_iter().filter(|c| !c.is_vacuumed && !after.state.keeps(c.version));
        let mut freed = Vacuumed::default();
        for commit in expired {
            job.report(Progress {
                stage: "vacuuming",
                done: commit.version,
                total: after.version(),
            })?;
            store.put(
                &log::name(commit.version),
                &Manifest { commit, state: None }.to_bytes()?,
                true,
            )?;
            freed.versions += 1;
        }
        for id in garbage {
            store.delete(&file::name(id))?;
            (freed.files, freed.bytes) = (freed.files + 1, freed.bytes + files[&id].bytes);
        }
        store.sweep(cutoff).map(|()| freed)
    }
}

/// What the manifests read so far say. It is kept, so that a retry is as quick as a rival's commit.
#[derive(Default)]
struct Past {
    commits: Vec<Commit>,
    /// The first and the last version that lists each fragment.
    lives: BTreeMap<Id, RangeInclusive<u64>>,
}

impl Past {
    fn extend_to(&mut self, head: u64, store: &dyn Store, job: &Job) -> Result<()> {
        for version in self.commits.len() as u64..=head {
            job.report(Progress { stage: "reading versions", done: version, total: head + 1 })?;
            let Manifest { commit, state } = log::require(store, version)?;
            self.commits.push(Commit { is_vacuumed: state.is_none(), ..commit });
            for fragment in state.into_iter().flat_map(|state| state.content.fragments) {
                let life = self.lives.entry(fragment.id).or_insert(version..=version);
                *life = *life.start()..=version;
            }
        }
        Ok(())
    }

    fn needs(&self, id: &Id, state: &State) -> bool {
        self.lives.get(id).is_some_and(|life| {
            *life.end() >= state.horizon || state.tags.values().any(|tagged| life.contains(tagged))
        })
    }
}
