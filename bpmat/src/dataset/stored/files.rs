//! The fragments of one version, each opened when it is first needed.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::{Arc, Mutex, OnceLock};

use super::FragmentInfo;
use super::catalog::{Catalog, Piece, RankingAt, Role, Root, Summary};
use crate::column::block::decode_column;
use crate::dataset::Address;
use crate::fragment::{self, Fragment, FragmentReader};
use crate::matrix::compact::Ranking;
use crate::runtime::{cached, lock, side_by_side};
use crate::storage::Store;
use crate::{DType, Error, Job, Result};

pub(in crate::dataset) struct Files {
    store: Arc<dyn Store>,
    files: Vec<Arc<File>>,
    is_remote: bool,
    /// By their place, and the length of the axis that they are made up to.
    rankings: Mutex<HashMap<(RankingAt, usize), Arc<Ranking>>>,
}

struct File {
    fragment: Fragment,
    summary: Summary,
    reader: OnceLock<FragmentReader>,
    root: OnceLock<Root>,
}

impl Files {
    /// Shares what an `earlier` version has opened.
    pub(super) fn new(
        store: Arc<dyn Store>,
        fragments: &[Fragment],
        earlier: Option<&Self>,
    ) -> Result<Self> {
        let file = |(i, fragment): (usize, &Fragment)| {
            if let Some(file) = earlier
                .and_then(|earlier| earlier.files.get(i))
                .filter(|file| file.fragment == *fragment)
            {
                return Ok(file.clone());
            }
            let summary = fragment::decode(&fragment.summary)
                .map_err(|cause| Error::format(store.root(), cause))?;
            let (reader, root) = Default::default();
            Ok(Arc::new(File { fragment: fragment.clone(), summary, reader, root }))
        };
        let files = fragments.iter().enumerate().map(file).collect::<Result<_>>()?;
        Ok(Self {
            is_remote: store.location().is_remote(),
            store,
            files,
            rankings: Mutex::default(),
        })
    }

    /// Copies in memory.
    pub(super) fn load(&self, job: &Job) -> Result<Self> {
        let load = |file: &Arc<File>| {
            let reader = file.fragment.open(&*self.store)?.load(job)?.into();
            Ok(Arc::new(File {
                fragment: file.fragment.clone(),
                summary: file.summary.clone(),
                reader,
                root: OnceLock::new(),
            }))
        };
        let files = self.files.iter().map(load).collect::<Result<_>>()?;
        Ok(Self { store: self.store.clone(), files, is_remote: false, rankings: Mutex::default() })
    }

    /// An error for a catalog that is at odds with the fragments.
    pub(super) fn damaged(&self, address: &Address, cause: impl Display) -> Error {
        Error::format(self.store.root(), format!("{}: {cause}", address.join("/")))
    }

    /// Each fragment from `first` on, with its position.
    pub(super) fn summaries(&self, first: usize) -> impl Iterator<Item = (usize, &Summary)> {
        self.files.iter().map(|file| &file.summary).enumerate().skip(first)
    }

    pub(super) fn describe(&self) -> Vec<FragmentInfo> {
        let describe = |file: &Arc<File>| {
            let Summary { role, cells } = file.summary.clone();
            FragmentInfo { cells, bytes: file.fragment.bytes, is_index: role == Role::Index }
        };
        self.files.iter().map(describe).collect()
    }

    pub fn open_all(&self) -> Result<()> {
        (0..self.files.len()).try_for_each(|fragment| self.reader(fragment).map(drop))
    }

    pub(super) fn is_remote(&self) -> bool {
        self.is_remote
    }

    pub(super) fn reader(&self, fragment: usize) -> Result<&FragmentReader> {
        let missing =
            || Error::format(self.store.root(), format!("it lists no fragment {fragment}"));
        let file = self.files.get(fragment).ok_or_else(missing)?;
        cached(&file.reader, || file.fragment.open(&*self.store))
    }

    fn root(&self, fragment: usize) -> Result<&Root> {
        let (reader, file) = (self.reader(fragment)?, &self.files[fragment]);
        cached(&file.root, || {
            fragment::decode(&reader.read(&[file.fragment.root])?[0]).map_err(|e| reader.damaged(e))
        })
    }

    /// A fragment's piece of a part, if it has one.
    pub(super) fn piece(&self, fragment: usize, address: &Address) -> Result<Option<&Piece>> {
        Ok(self.root(fragment)?.get(address))
    }

    /// Whether some fragment has a piece of a part that has been removed.
    pub(super) fn has_unused_pieces(&self, catalog: &Catalog) -> Result<bool> {
        let roots = side_by_side(0..self.files.len(), |fragment| self.root(fragment))?;
        Ok(roots.into_iter().flat_map(Root::keys).any(|own| !catalog.entries.contains_key(own)))
    }

    /// A ranking, made up to an axis of `len`.
    pub(super) fn ranking(&self, at: RankingAt, len: usize) -> Result<Arc<Ranking>> {
        if let Some(ranking) = lock(&self.rankings).get(&(at, len)) {
            return Ok(ranking.clone());
        }
        let file = self.reader(at.fragment)?;
        let list =
            decode_column(file, &file.read(&[at.block])?[0], &DType::U32.into(), false, at.len)?;
        let ranking = Ranking::new(list.typed().into(), len)
            .ok_or_else(|| file.damaged("a ranking is malformed"))?;
        Ok(lock(&self.rankings).entry((at, len)).or_insert(ranking.into()).clone())
    }
}

impl std::fmt::Debug for Files {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.store.root().fmt(f)
    }
}
