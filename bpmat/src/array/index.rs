//! Finding a fragment's tiles. Rectangles prune at three levels: the fragment, in the manifest;
//! pages of tiles, in its root block; and tiles, in their page.

use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwapOption;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::query::Region;
use super::schema::Schema;
use super::tile::{self, Encoded, Tile};
use crate::column::kind::{Rect, enclose};
use crate::fragment::{self, Extent, Fragment, FragmentReader, FragmentWriter, Sealed, Snapshot};
use crate::runtime::{Turnstile, cached, side_by_side};
use crate::storage::Store;
use crate::{Job, Result};

const PAGE: usize = 64;
/// The most pages of a fragment that stay in memory.
const KEPT_PAGES: usize = 256;

#[derive(Serialize, Deserialize)]
pub(super) struct Summary {
    pub rect: Rect,
    pub cells: u64,
}

/// Writes tiles and their index, holding one page of it at a time.
pub(super) struct IndexWriter<'a> {
    file: FragmentWriter<'a>,
    page: Vec<Tile>,
    pages: Vec<(Rect, Extent)>,
    cells: u64,
}

impl<'a> IndexWriter<'a> {
    pub fn new(store: &'a dyn Store) -> Result<Self> {
        Ok(Self {
            file: FragmentWriter::create(store)?,
            page: Vec::new(),
            pages: Vec::new(),
            cells: 0,
        })
    }

    /// Has threads `encode` the tasks, and adds their tiles in order.
    pub fn extend<T: Send>(
        &mut self,
        job: &Job,
        cells: u64,
        tasks: impl Iterator<Item = T> + Send,
        encode: impl Fn(T) -> Result<Vec<Encoded>> + Sync,
    ) -> Result<()> {
        let turnstile = Turnstile::new(self);
        job.run("writing", cells, tasks.map(Ok), |number, task| {
            let ticket = turnstile.ticket(number);
            let tiles = encode(task)?;
            ticket.pass(|writer| tiles.into_iter().map(|tile| writer.push(tile)).sum())
        })
    }

    fn push(&mut self, tile: Encoded) -> Result<u64> {
        if self.page.len() == PAGE {
            self.end_page()?;
        }
        let tile = tile.write(&mut self.file)?;
        let cells = tile.cells;
        self.cells += cells;
        self.page.push(tile);
        Ok(cells)
    }

    fn end_page(&mut self) -> Result<()> {
        if let Some(rect) = enclose(self.page.iter().map(|tile| &tile.rect)) {
            self.pages.push((rect, self.file.append(&Sealed::new(fragment::encode(&self.page)?))?));
        }
        self.page.clear();
        Ok(())
    }

    /// The fragment, unless it has no cells.
    pub fn finish(mut self) -> Result<Option<Fragment>> {
        self.end_page()?;
        let Some(rect) = enclose(self.pages.iter().map(|(rect, _)| rect)) else { return Ok(None) };
        let summary = fragment::encode(&Summary { rect, cells: self.cells })?;
        self.file.finish(&fragment::encode(&self.pages)?, summary).map(Some)
    }
}

/// A fragment of an array. Its file and pages are opened when first needed.
pub(super) struct Indexed {
    pub fragment: Fragment,
    pub summary: Summary,
    opened: OnceLock<Opened>,
}

struct Opened {
    file: Arc<FragmentReader>,
    pages: Vec<(Rect, Extent)>,
    /// Around each `PAGE` pages.
    chapters: Vec<Rect>,
    /// Each page has one place here, which it takes from any other.
    kept: Vec<ArcSwapOption<Page>>,
}

struct Page {
    number: usize,
    tiles: Vec<Arc<Tile>>,
}

impl Opened {
    fn new(file: FragmentReader, root: Extent) -> Result<Self> {
        let pages: Vec<(Rect, Extent)> = read(&file, root)?;
        let around = |pages: &[(Rect, _)]| enclose(pages.iter().map(|(rect, _)| rect));
        let chapters = pages.chunks(PAGE).filter_map(around).collect();
        let kept = pages.iter().take(KEPT_PAGES).map(|_| ArcSwapOption::empty()).collect();
        Ok(Self { file: file.into(), pages, chapters, kept })
    }

    fn page(&self, number: usize, schema: &Schema) -> Result<Arc<Page>> {
        let place = &self.kept[number % KEPT_PAGES];
        if let Some(page) = place.load_full().filter(|page| page.number == number) {
            return Ok(page);
        }
        let tiles: Vec<Tile> = read(&self.file, self.pages[number].1)?;
        if !tiles.iter().all(|tile| fits(tile, schema)) {
            return Err(tile::malformed(&self.file));
        }
        let page = Arc::new(Page { number, tiles: tiles.into_iter().map(Arc::new).collect() });
        place.store(Some(page.clone()));
        Ok(page)
    }
}

/// A tile that a query needs.
#[derive(Clone)]
pub(super) struct Hit {
    pub file: Arc<FragmentReader>,
    pub tile: Arc<Tile>,
    /// The place of its fragment in the manifest. The later wins.
    pub age: u32,
}

/// Has a server start on some fields of the first few of `hits`.
pub(super) fn announce(hits: &[Hit], fields: &[usize]) {
    let mut room = 64u64 << 20;
    for hits in hits.chunk_by(|a, b| a.age == b.age).filter(|hits| hits[0].file.is_remote()) {
        let blocks = hits.iter().flat_map(|hit| fields.iter().map(|&i| hit.tile.blocks[i].extent));
        let fitting = blocks
            .take_while(|block| room.checked_sub(block.bytes).map(|left| room = left).is_some());
        hits[0].file.will_read(fitting.map(Extent::range));
    }
}

/// How many cells like those of `hits` take up `bytes`.
pub(super) fn cells_in(bytes: u64, hits: &[Hit]) -> usize {
    let sum = |of: fn(&Tile) -> u64| hits.iter().map(|hit| of(&hit.tile) as f64).sum::<f64>();
    (bytes as f64 * sum(|tile| tile.cells) / sum(|tile| tile.decoded_bytes)) as usize
}

fn read<T: DeserializeOwned>(file: &FragmentReader, extent: Extent) -> Result<T> {
    fragment::decode(&file.read(&[extent])?[0]).map_err(|cause| file.damaged(cause))
}

impl Indexed {
    pub fn new(fragment: &Fragment, snapshot: &Snapshot) -> Result<Self> {
        let summary =
            fragment::decode(&fragment.summary).map_err(|cause| snapshot.damaged(cause))?;
        Ok(Self { fragment: fragment.clone(), summary, opened: OnceLock::new() })
    }

    /// The tiles that meet `region`, in their stored order.
    pub fn find(
        &self,
        snapshot: &Snapshot,
        age: usize,
        schema: &Schema,
        region: &Region,
    ) -> Result<Vec<Hit>> {
        if !region.meets(&self.summary.rect) {
            return Ok(Vec::new());
        }
        let open = || Opened::new(snapshot.read(&self.fragment)?, self.fragment.root);
        let opened @ Opened { file, pages, chapters, .. } = cached(&self.opened, open)?;
        let near = (0..).zip(chapters).filter(|(_, rect)| region.meets(rect));
        let near =
            near.flat_map(|(chapter, _)| chapter * PAGE..pages.len().min((chapter + 1) * PAGE));
        let (met, mut hits) = (near.filter(|&number| region.meets(&pages[number].0)), Vec::new());
        for page in side_by_side(met, |number| opened.page(number, schema))? {
            let tiles = page.tiles.iter().filter(|tile| region.meets(&tile.rect));
            hits.extend(tiles.map(|tile| Hit {
                file: file.clone(),
                tile: tile.clone(),
                age: age as u32,
            }));
        }
        Ok(hits)
    }
}

/// Checksums catch damage. This catches a sound page that is not of this array.
fn fits(tile: &Tile, schema: &Schema) -> bool {
    let stored_dims = schema.stored_dims();
    let counts = (tile.rect.len(), tile.first.len(), tile.blocks.len());
    counts == (schema.dims.len(), stored_dims, stored_dims + schema.attrs.len())
        && (1..=Schema::MAX_TILE as u64).contains(&tile.cells)
        && (schema.sparse || super::dense::is_tile(&tile.rect, tile.cells, schema))
}
