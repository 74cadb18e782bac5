//! Putting a store in place with all that it first holds, or not at all.

use std::sync::Arc;

use super::{Snapshot, Version, create_local, is_store, open_local};
use crate::error::At;
use crate::storage::{MemoryStore, Staging, Store};
use crate::{Error, Result};

impl Snapshot {
    /// Has `create` commit to a new store, which then takes its place. If there is one of this
    /// `kind` already, `create` gets that instead, unless there is a `refusal`.
    pub(crate) fn place(
        staging: Staging,
        kind: &str,
        refusal: Option<&str>,
        create: impl FnOnce(Arc<dyn Store>) -> Result<Self>,
    ) -> Result<Self> {
        let target = staging.target().to_owned();
        let refuse =
            |reason: &str| Err(Error::Exists { path: target.clone(), reason: reason.into() });
        let article = if kind.starts_with(['a', 'e']) { "an" } else { "a" };
        let foreign = format!("it is not {article} {kind}, so it is never overwritten");
        if is_store(&target) {
            let old = Self::newest(&target)?;
            return match refusal {
                _ if old.kind() != kind => refuse(&foreign),
                Some(reason) => refuse(reason),
                None => create(old.store),
            };
        }
        let is_empty = target.is_dir() && target.read_dir().at(&target)?.next().is_none();
        if target.symlink_metadata().is_ok() && !is_empty {
            return refuse(&foreign);
        }
        create(create_local(&staging.new_dir())?)?;
        staging.commit(false)?;
        Self::open(open_local(&target)?, &Version::Number(0))
    }

    /// A store in memory that starts as this version, and shares its bytes.
    pub(crate) fn fork(&self) -> Result<Self> {
        let names = self.content().fragments.iter().map(|fragment| fragment.name());
        let objects = names.map(|name| Ok(self.store.get(&name)?.map(|object| (name, object))));
        let store = objects.filter_map(Result::transpose).collect::<Result<MemoryStore>>()?;
        Self::create(Arc::new(store), self.content().clone(), false)
    }
}
