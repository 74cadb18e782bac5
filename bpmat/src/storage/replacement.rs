//! New files for a folder in a bucket, which has no way to swap folders. They are all sent first, and
//! appear only in a last, short step.

use std::sync::{Arc, Mutex};

use super::{Appender, Location, Sink, Store, TMP};
use crate::runtime::{lock, side_by_side};
use crate::{Error, Result};

/// Dropping it takes back all that it has sent.
pub(crate) struct Replacement {
    store: Arc<dyn Store>,
    names: Mutex<Vec<String>>,
}

impl Replacement {
    /// It is there during the last step, and keeps a second writer out.
    const LOCK: &str = ".lock";

    pub fn begin(location: &Location) -> Result<Self> {
        Ok(Self { store: super::open_store(location)?, names: Mutex::default() })
    }

    /// What is in the folder now. The names of folders end with a slash.
    pub fn members(&self) -> Result<Vec<String>> {
        let names = self.store.list("")?.into_iter().map(|listed| listed.name);
        Ok(names.filter(|name| name != Self::LOCK && name.strip_suffix('/') != Some(TMP)).collect())
    }

    /// Puts the files in the place of all that is there, if `allow` agrees. Readers find no `marker`
    /// meanwhile.
    pub fn commit(self, marker: &str, allow: impl FnOnce(&[String]) -> Result<()>) -> Result<()> {
        let (store, own) = (&*self.store, getrandom::u64().unwrap_or_default().to_le_bytes());
        // A second attempt may have met the first.
        let is_own = || {
            Ok(store.get_whole(Self::LOCK)?.is_some_and(|l| l.read(0..8).is_ok_and(|b| *b == own)))
        };
        if !store.put(Self::LOCK, &own, false)? && !is_own()? {
            let reason = "another write is under way or was killed; if none is running, remove it";
            return Err(Error::Exists {
                path: store.root().join(Self::LOCK),
                reason: reason.into(),
            });
        }
        let swap = || {
            let (old, new) = (self.members()?, lock(&self.names).clone());
            allow(&old)?;
            old.iter().filter(|name| *name == marker).try_for_each(|name| store.delete(name))?;
            // The others are overwritten. On Azure, deleting a name also drops what was sent for it.
            side_by_side(old.iter().filter(|name| !new.contains(name)), |name| store.delete(name))?;
            side_by_side(new.iter().filter(|name| *name != marker), |name| store.sync(name))?;
            store.sync(marker)
        };
        let swapped = swap();
        swapped.and(store.delete(Self::LOCK))
    }
}

impl Sink for Replacement {
    fn create(&self, name: &str) -> Result<Box<dyn Appender + '_>> {
        lock(&self.names).push(name.into());
        self.store.create(name)
    }
}
