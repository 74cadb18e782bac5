//! The next version of a dataset, while it is being written.

use std::ops::Range;
use std::sync::Arc;

use super::StoredDataset;
use super::catalog::{
    Catalog, Entry, Genes, Home, KIND, Piece, RankingAt, Role, Root, Rows, Summary,
};
use super::files::Files;
use super::open::{self, Opener};
use super::pages::{Pages, seal};
use crate::dataset::join::steps_of;
use crate::dataset::rules::is_repeated_index;
use crate::dataset::{Address, Dataset, Dim, Part, axes};
use crate::fragment::{self, Content, Fragment, FragmentWriter, Site, Snapshot};
use crate::matrix::compact::{self, Ranking};
use crate::storage::Store;
use crate::{Axis, Error, Job, Matrix, Progress, Result};

/// Dropping it removes what it wrote.
pub(super) struct Draft {
    pub catalog: Catalog,
    store: Arc<dyn Store>,
    fragments: Vec<Fragment>,
    /// How many of those, from the first, are not this draft's to remove.
    committed: usize,
    files: Option<Arc<Files>>,
}

/// A fragment that is being written.
pub(super) struct Pieces<'a> {
    pub catalog: &'a mut Catalog,
    /// Its place among the fragments.
    pub position: usize,
    file: FragmentWriter<'a>,
    root: Root,
    files: Option<&'a Files>,
    job: &'a Job,
}

impl Draft {
    pub fn fresh(store: Arc<dyn Store>, catalog: Catalog) -> Self {
        Self { catalog, store, fragments: Vec::new(), committed: 0, files: None }
    }

    /// Of a new dataset, which is to hold `data`.
    pub fn at(site: &Site, data: &Dataset) -> Result<Self> {
        /// How much of its source's path a dataset remembers, to tell it from later samples.
        const ORIGIN_NAMES: usize = 4;
        let mut origin = steps_of(data.origin.as_deref().unwrap_or(site.path()));
        let names = if data.origin.is_some() { ORIGIN_NAMES } else { 1 };
        origin.drain(..origin.len().saturating_sub(names));
        Ok(Self::fresh(site.store().clone(), Catalog::new(origin)?))
    }

    pub fn on(head: &StoredDataset) -> Self {
        let (store, fragments) =
            (head.snapshot.store().clone(), head.snapshot.content().fragments.clone());
        let (catalog, files) = (Catalog::clone(&head.catalog), Some(head.files.clone()));
        Self { catalog, store, committed: fragments.len(), fragments, files }
    }

    /// Adds a fragment with what `fill` puts in it.
    pub fn write(
        &mut self,
        role: Role,
        cells: Range<usize>,
        job: &Job,
        fill: impl FnOnce(&mut Pieces) -> Result<()>,
    ) -> Result<()> {
        let (file, position) = (FragmentWriter::create(&*self.store)?, self.fragments.len());
        let (catalog, files) = (&mut self.catalog, self.files.as_deref());
        let mut pieces = Pieces { catalog, position, file, root: Root::new(), files, job };
        fill(&mut pieces)?;
        job.report(Progress { stage: "syncing", done: 0, total: 1 })?;
        let Pieces { file, root, .. } = pieces;
        self.fragments.push(
            file.finish(&fragment::encode(&root)?, fragment::encode(&Summary { role, cells })?)?,
        );
        Ok(())
    }

    /// Starts again, with `data` in a single fragment.
    pub fn write_whole(&mut self, data: &Dataset, job: &Job) -> Result<()> {
        self.restart(data);
        self.write(Role::Whole, 0..data.len(Dim::Obs), job, |pieces| {
            let mut parts = data.root().walk().into_iter();
            parts.try_for_each(|(address, part)| pieces.put(&address, part, 0))
        })
    }

    /// Starts again, with the axes of `data` and none of its parts.
    pub fn restart(&mut self, data: &Dataset) {
        (self.fragments, self.committed, self.files) = (Vec::new(), 0, None);
        self.catalog.entries.clear();
        self.catalog.cells = data.len(Dim::Obs);
        self.catalog.genes =
            Dim::GENES.map(|dim| Genes { stored: data.len(dim), hidden: Vec::new() });
        self.catalog.joined = data.joined.as_deref().cloned();
    }

    /// Takes over a fragment that has rows for `cells`, and returns its position.
    pub fn adopt(&mut self, mut fragment: Fragment, cells: Range<usize>) -> Result<usize> {
        fragment.summary = fragment::encode(&Summary { role: Role::Whole, cells })?;
        self.fragments.push(fragment);
        Ok(self.fragments.len() - 1)
    }

    /// Its fragments, which it no longer removes.
    pub fn release(&mut self) -> Vec<Fragment> {
        std::mem::take(&mut self.fragments)
    }

    /// Adds some cells to the gene indexes of some matrices, or starts those.
    pub fn write_index(
        &mut self,
        matrices: &[Vec<String>],
        cells: Range<usize>,
        job: &Job,
    ) -> Result<()> {
        if matrices.is_empty() {
            return Ok(());
        }
        let files =
            Arc::new(Files::new(self.store.clone(), &self.fragments, self.files.as_deref())?);
        self.write(Role::Index, cells.clone(), job, |pieces| {
            for address in matrices {
                let opener = Opener::new(pieces.catalog, &files, address);
                let Some(Entry::Matrix { home, index, .. }) =
                    pieces.catalog.entries.get_mut(address)
                else {
                    continue;
                };
                index.get_or_insert(pieces.position);
                let mut slabs = Vec::new();
                for (matrix, ranking) in opener.pieces_as_stored(*home, cells.start)? {
                    slabs.push((
                        compact::write_transposed(&matrix, &mut pieces.file, job)?,
                        ranking,
                    ));
                }
                pieces.root.insert(address.clone(), Piece::Index(slabs));
            }
            Ok(())
        })
    }

    /// `publish` gets the content, and the fragments that are new in it.
    pub fn commit(
        mut self,
        job: &Job,
        publish: impl FnOnce(Content, &[Fragment]) -> Result<Snapshot>,
    ) -> Result<Snapshot> {
        let (schema, fragments) = (fragment::encode(&self.catalog)?, self.fragments.clone());
        // A version that can't be opened would block every later one.
        open::tree(
            &self.catalog,
            &Files::new(self.store.clone(), &fragments, self.files.as_deref())?.into(),
        )?;
        // The last chance to stop.
        job.report(Progress { stage: "syncing", done: 1, total: 1 })?;
        let content = Content { kind: KIND.into(), schema, fragments, ..Content::default() };
        let published = publish(content, &self.fragments[self.committed..]);
        // After any other error the commit may have landed. If not, a vacuum takes the files.
        if !matches!(published, Err(Error::Conflict { .. } | Error::Exists { .. })) {
            self.committed = self.fragments.len();
        }
        published
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        self.fragments[self.committed..].iter().for_each(|fragment| fragment.discard(&*self.store));
    }
}

impl Entry {
    /// The entry of a part whose first piece is at `home`.
    pub(super) fn of(part: &Part, home: Home) -> Self {
        match part {
            Part::Null | Part::Unsupported(_) => Self::Null,
            Part::Group(group) => Self::Group(group.style.clone()),
            Part::Array(series) => {
                Self::Array { ty: series.ty().clone(), shape: series.shape().into(), home }
            }
            Part::Matrix(matrix, form) => {
                let (dtype, shape) = (matrix.dtype(), matrix.shape());
                Self::Matrix { dtype, shape, home, form: *form, ranking: None, index: None }
            }
        }
    }
}

impl Pieces<'_> {
    /// Adds a part to the catalog, or replaces it, but not its members. If it lies along the cells,
    /// it is about those from `first_cell` on.
    pub fn put(&mut self, address: &Address, part: &Part, first_cell: usize) -> Result<()> {
        if !is_repeated_index(address) {
            let entry = Entry::of(part, Home { fragment: self.position, first_cell });
            self.catalog.entries.insert(address.into(), entry);
        }
        self.add_piece(address, part)
    }

    /// Writes the values of a part that is in the catalog.
    pub fn add_piece(&mut self, address: &Address, part: &Part) -> Result<()> {
        let piece = match part {
            _ if is_repeated_index(address) => return Ok(()),
            Part::Array(series) => Piece::Array(Pages::write(series, &mut self.file, self.job)?),
            Part::Matrix(matrix, _) => self.matrix(address, matrix)?,
            _ => return Ok(()),
        };
        self.root.insert(address.into(), piece);
        Ok(())
    }

    pub fn add_ranking(&mut self, list: Vec<u32>) -> Result<RankingAt> {
        let len = list.len();
        Ok(RankingAt {
            fragment: self.position,
            block: self.file.append(&seal(&list.into()))?,
            len,
        })
    }

    /// Adds a matrix whose rows are in other fragments.
    pub fn put_stack(&mut self, address: &Address, part: &Part, stack: Vec<(usize, Option<Rows>)>) {
        let mut entry = Entry::of(part, Home { fragment: self.position, first_cell: 0 });
        if let Entry::Matrix { ranking, .. } = &mut entry {
            *ranking = stack.iter().rev().find_map(|(_, rows)| rows.as_ref()?.ranking);
        }
        self.catalog.entries.insert(address.into(), entry);
        self.root.insert(address.into(), Piece::Stack(stack));
    }

    fn matrix(&mut self, address: &Address, matrix: &Matrix) -> Result<Piece> {
        let (mut matrix, mut shared) = (matrix.with_order(crate::Order::RowMajor), None);
        if let [Some(Dim::Obs), Some(dim)] = axes(address)
            && let Some(genes) = self.catalog.genes(dim)
        {
            matrix = matrix.spread(Axis::Col, &genes.visible());
            if let (Some(Entry::Matrix { ranking: Some(at), .. }), Some(files)) =
                (self.catalog.entries.get(address), self.files)
            {
                shared = Some((*at, files.ranking(*at, genes.stored)?));
            }
        }
        let ranking =
            Ranking::choose(&matrix, shared.clone().map(|(_, ranking)| ranking), self.job)?;
        let at = match (&ranking, shared) {
            (None, _) => None,
            (Some(chosen), Some((at, shared))) if Arc::ptr_eq(chosen, &shared) => Some(at),
            (Some(new), _) => Some(self.add_ranking(new.list().into())?),
        };
        if let Some(Entry::Matrix { ranking, .. }) = self.catalog.entries.get_mut(address) {
            *ranking = at.or(*ranking);
        }
        Ok(Piece::Matrix(
            compact::write(&matrix, ranking.as_deref(), &mut self.file, self.job)?,
            at,
        ))
    }
}
