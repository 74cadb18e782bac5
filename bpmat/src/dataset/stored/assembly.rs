//! A dataset that many processes write, and one commit publishes.
//!
//! Each packs a sample, or some rows, knowing nothing of the others. What is packed is never touched
//! again: a ranking puts its genes in their places. Only annotations go through the one that commits.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::append::refuse_rounding;
use super::catalog::{Catalog, Entry, Genes, RankingAt, Role, Rows};
use super::draft::{Draft, Pieces};
use super::files::Files;
use super::open::{self, Opener};
use super::{StoredDataset, claim};
use crate::dataset::join::{Plan, Words};
use crate::dataset::{Address, Dataset, Dim, JoinOptions, Part, Sample, axes};
use crate::fragment::{self, Fragment, Site};
use crate::runtime::side_by_side;
use crate::storage::{Store, open_store};
use crate::{Error, Job, Location, Result};

/// A new dataset, while its [`Shard`]s are being written. Dropping it leaves what was there.
///
/// ```
/// use bpmat::dataset::{Assembly, Dataset, JoinOptions, Shard};
/// use bpmat::{Job, Matrix};
///
/// # let tmp = tempfile::tempdir().unwrap();
/// # let path = tmp.path().join("atlas.bpmat");
/// let (assembly, job) = (Assembly::begin(&path, false)?, Job::new());
/// let sample = Dataset::from_matrix(Matrix::try_from(ndarray::array![[1, 0], [2, 5]])?)?;
/// // On any machine that reaches the location, any number of times:
/// let receipt = Shard::write(&sample, assembly.location(), &job)?.to_bytes()?;
///
/// let shards = [(Shard::from_bytes(&receipt)?, Some("donor1".into()))];
/// assert_eq!(assembly.concat(&shards, &JoinOptions::default(), &job)?.shape(), [2, 2]);
/// # Ok::<(), bpmat::Error>(())
/// ```
pub struct Assembly(Site);

/// What one process has stored. Nobody sees it unless it is given to its [`Assembly`].
#[derive(Clone, Serialize, Deserialize)]
pub struct Shard {
    catalog: Catalog,
    /// That of the annotations, which go once they are joined, and that of the matrices.
    fragments: Vec<Fragment>,
    origin: Option<OsString>,
    inputs: Vec<OsString>,
}

/// The place of a shard's matrices among its fragments.
const MATRICES: usize = 1;
/// The last bytes of each, which hold a usual sample's annotations, and its matrix's table.
const TAILS: [u64; 2] = [4 << 20, 256 << 10];

/// The axis of its genes, if it is a matrix of cells by genes.
fn genes_of(address: &Address, part: &Part) -> Option<Dim> {
    match (part, axes(address)) {
        (Part::Matrix(..), [Some(Dim::Obs), genes]) => genes.filter(|&dim| dim != Dim::Obs),
        _ => None,
    }
}

impl Shard {
    /// Streams `data` to an assembly's [location](Assembly::location).
    pub fn write(data: &Dataset, location: impl Into<Location>, job: &Job) -> Result<Self> {
        data.check()?;
        let mut draft = Draft::fresh(open_store(&location.into())?, Catalog::new(Vec::new())?);
        draft.restart(data);
        for of_matrices in [false, true] {
            draft.write(Role::Whole, 0..data.shape()[0], job, |pieces| {
                for (address, part) in data.root().walk() {
                    match (genes_of(&address, part).is_some(), of_matrices) {
                        // It keeps its place in the order.
                        (true, false) => pieces.put(&address, &Part::Null, 0)?,
                        (false, true) => {}
                        _ => pieces.put(&address, part, 0)?,
                    }
                }
                Ok(())
            })?;
        }
        let inputs = data.inputs().iter().map(Into::into).collect();
        let origin = data.origin.clone().map(Into::into);
        Ok(Self { catalog: draft.catalog.clone(), fragments: draft.release(), origin, inputs })
    }

    /// For the way back. It has none of the values.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        fragment::encode(self)
    }

    /// What [`Shard::to_bytes`] was called on.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let shard = fragment::decode::<Self>(bytes).ok();
        let shard = shard.filter(|shard| shard.fragments.len() == MATRICES + 1);
        shard.ok_or_else(|| Error::Invalid("these are not the bytes of a shard".into()))
    }
}

/// A shard, as the assembly reads it. Dropping it removes what no version needs.
struct Opened<'a> {
    shard: &'a Shard,
    store: Arc<dyn Store>,
    files: Arc<Files>,
    is_adopted: bool,
}

impl Opened<'_> {
    fn data(&self) -> Result<Dataset> {
        let Shard { catalog, origin, inputs, .. } = self.shard;
        let data = open::dataset(catalog, &self.files, self.store.root())?;
        let named = data.reading(Vec::from_iter(inputs.iter().map(PathBuf::from)));
        // Side by side, this brings what the join reads of many shards in one wait.
        for (i, (fragment, tail)) in self.shard.fragments.iter().zip(TAILS).enumerate() {
            let end = fragment.bytes;
            self.files.reader(i)?.will_read([end.saturating_sub(tail)..end].into_iter());
        }
        self.files.piece(0, &[])?;
        Ok(Dataset { origin: origin.clone().map(Into::into), joined: data.joined, ..named })
    }

    /// Its rows of a matrix, if it has that. Its fragment has come to be at `position`.
    fn rows(&self, address: &Address, position: usize) -> Result<Option<(Rows, Vec<u32>)>> {
        let catalog = &self.shard.catalog;
        if !matches!(catalog.entries.get(address), Some(Entry::Matrix { .. })) {
            return Ok(None);
        }
        let stretches =
            Opener::new(catalog, &self.files, address).rows(catalog.cells, Some(MATRICES))?;
        let Some((_, Some(Rows { layout, ranking, .. }))) = stretches.into_iter().next() else {
            return Ok(None);
        };
        let order = match ranking {
            Some(at) => self.files.ranking(at, layout.shape[1])?.positions().into(),
            None => (0..layout.shape[1] as u32).collect(),
        };
        let ranking = ranking.map(|at| RankingAt { fragment: position, ..at });
        Ok(Some((Rows { fragment: position, layout, ranking }, order)))
    }
}

impl Drop for Opened<'_> {
    fn drop(&mut self) {
        let unused = if self.is_adopted { MATRICES } else { MATRICES + 1 };
        self.shard.fragments[..unused].iter().for_each(|fragment| fragment.discard(&*self.store));
    }
}

/// Some rows of a matrix: a shard, its own name for them, and where its genes go if they move.
type Stretch = (usize, Vec<String>, Option<Vec<u32>>);

impl Assembly {
    /// Claims a place, as [`StoredDataset::create`] would. Every process must be able to reach it.
    pub fn begin(location: impl Into<Location>, overwrite: bool) -> Result<Self> {
        claim(&location.into(), overwrite, &[]).map(Self)
    }

    /// Where shards are written.
    pub fn location(&self) -> Location {
        self.0.store().location()
    }

    /// Publishes what [`concat`](crate::dataset::concat) makes of the cells of some samples, each
    /// with any key.
    pub fn concat(
        self,
        samples: &[(Shard, Option<String>)],
        options: &JoinOptions,
        job: &Job,
    ) -> Result<StoredDataset> {
        self.with_shards(samples.iter().map(|(shard, _)| shard), job, |site, shards, job| {
            let sample = |(shard, (_, key)): (&Opened, &(_, Option<String>))| {
                Ok(Sample { key: key.clone(), ..shard.data()?.into() })
            };
            let samples = side_by_side(shards.iter().zip(samples), sample)?;
            let plan = Plan::new(None, &samples, options, Words::CELLS, job)?;
            let data = plan.dataset(job)?;
            for input in &plan.inputs {
                refuse_rounding(&input.data.counts(), data.root(), job)?;
            }
            publish(site, &data, shards, job, |address, dim| {
                let inputs = plan.inputs.iter().zip(&samples).enumerate();
                let stretches = inputs.map(|(i, (input, sample))| {
                    (i, address.into(), Some(input.targets(dim, sample.data.len(dim))))
                });
                Some(stretches.collect())
            })
        })
    }

    /// Publishes `data`, without reading the matrices that are named in `stacks`. The rows of each of
    /// those are in the `X` of its shards, in turn.
    pub fn commit(
        self,
        data: &Dataset,
        stacks: &[(Vec<String>, Vec<Shard>)],
        job: &Job,
    ) -> Result<StoredDataset> {
        data.check()?;
        let (x, mut places, mut first) = (["X".to_owned()], HashMap::new(), 0);
        for (address, shards) in stacks {
            let part = data.get(address)?;
            let genes = genes_of(address, part).map(|dim| data.len(dim));
            let fits = |shard: &Shard| match (shard.catalog.entries.get(&x[..]), part.matrix()) {
                (Some(Entry::Matrix { dtype, shape, .. }), Some(whole)) => {
                    (*dtype, Some(shape[1])) == (whole.dtype(), genes)
                }
                _ => false,
            };
            let cells = shards.iter().map(|shard| shard.catalog.cells).sum::<usize>();
            if shards.is_empty() || cells != data.shape()[0] || !shards.iter().all(fits) {
                let name = address.join("/");
                return Err(Error::Invalid(format!(
                    "the blocks of {name} don't have its shape or type"
                )));
            }
            places.insert(&address[..], first..first + shards.len());
            first += shards.len();
        }
        self.with_shards(stacks.iter().flat_map(|(_, shards)| shards), job, |site, shards, job| {
            publish(site, data, shards, job, |address, _| {
                Some(places.get(address)?.clone().map(|shard| (shard, x.to_vec(), None)).collect())
            })
        })
    }

    fn with_shards<'a>(
        self,
        shards: impl Iterator<Item = &'a Shard>,
        job: &Job,
        finish: impl FnOnce(Site, &mut [Opened], &Job) -> Result<StoredDataset>,
    ) -> Result<StoredDataset> {
        let (site, mut opened) = (self.0, Vec::new());
        for shard in shards {
            let files = Files::new(site.store().clone(), &shard.fragments, None)?.into();
            opened.push(Opened { shard, store: site.store().clone(), files, is_adopted: false });
        }
        let job = &site.job(job);
        let finished = site
            .check(opened.iter().flat_map(|opened| &opened.shard.fragments))
            .and_then(|()| finish(site, &mut opened, job));
        if let Ok(stored) = &finished {
            // A new store on a disk has moved.
            opened.iter_mut().for_each(|opened| opened.store = stored.snapshot.store().clone());
        }
        side_by_side(opened, |_dropped| Ok(()))?;
        finished
    }
}

impl Dataset {
    /// Its tree, with only its matrices of cells by genes.
    fn counts(&self) -> crate::dataset::Group {
        self.root()
            .map(&[], &|address, part| genes_of(address, part).map_or(Part::Null, |_| part.clone()))
    }
}

/// `stack_of` tells where the rows of a matrix of cells by genes are, unless those are to be read.
fn publish(
    site: Site,
    data: &Dataset,
    shards: &mut [Opened],
    job: &Job,
    stack_of: impl Fn(&Address, Dim) -> Option<Vec<Stretch>>,
) -> Result<StoredDataset> {
    if data.inputs().iter().any(|input| input == site.path()) {
        return Err(Error::Exists { path: site.path().into(), reason: Error::IS_INPUT.into() });
    }
    let (mut draft, cells) = (Draft::at(&site, data)?, data.shape()[0]);
    draft.restart(data);
    let mut first = 0;
    for opened in &mut *shards {
        // Each matrix's shards start again from the first cell.
        let start = if first + opened.shard.catalog.cells > cells { 0 } else { first };
        first = start + opened.shard.catalog.cells;
        draft.adopt(opened.shard.fragments[MATRICES].clone(), start..first)?;
        opened.is_adopted = true;
    }
    draft.write(Role::Whole, 0..cells, job, |pieces| {
        for (address, part) in data.root().walk() {
            match genes_of(&address, part).and_then(|dim| Some((dim, stack_of(&address, dim)?))) {
                Some((dim, stretches)) => {
                    let stack = pieces.stack(dim, stretches, shards)?;
                    pieces.put_stack(&address, part, stack);
                }
                None => pieces.put(&address, part, 0)?,
            }
        }
        Ok(())
    })?;
    draft.commit(job, |content, _| site.publish(content))?.try_into()
}

impl Pieces<'_> {
    fn stack(
        &mut self,
        dim: Dim,
        stretches: Vec<Stretch>,
        shards: &[Opened],
    ) -> Result<Vec<(usize, Option<Rows>)>> {
        let find = |(shard, address, targets): Stretch| {
            let Some((rows, order)) = shards[shard].rows(&address, shard)? else {
                return Ok((shard, None));
            };
            let targets =
                targets.filter(|targets| !targets.iter().copied().eq(0..order.len() as u32));
            let moved =
                targets.map(|to| Vec::from_iter(order.iter().map(|&gene| to[gene as usize])));
            Ok((shard, Some((rows, moved))))
        };
        let mut stack = Vec::new();
        for (shard, found) in side_by_side(stretches, find)? {
            let rows = found.map(|(mut rows, moved)| {
                if let Some(order) = moved {
                    let reach = order.iter().max().map_or(0, |&last| last as usize + 1);
                    (rows.layout.shape[1], rows.ranking) = (reach, Some(self.add_ranking(order)?));
                }
                self.catalog.genes[dim as usize - 1].reach(rows.layout.shape[1]);
                Ok(rows)
            });
            stack.push((shards[shard].shard.catalog.cells, rows.transpose()?));
        }
        Ok(stack)
    }
}

impl Genes {
    /// Adds hidden genes, until there are at least `len`.
    fn reach(&mut self, len: usize) {
        self.hidden.extend(self.stored as u32..len as u32);
        self.stored = self.stored.max(len);
    }
}
