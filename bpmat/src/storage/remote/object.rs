//! Reading a remote object. A request takes as long as a megabyte does, so they are few and many
//! are in flight.

use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use futures_util::TryStreamExt;
use object_store::{GetOptions, ObjectStore};

use super::cache::{CACHE_BYTES, Cache, Piece};
use super::disk_cache::Blocks;
use super::{Failure, Target, network};
use crate::Result;
use crate::runtime::lock;
use crate::storage::blob::Backend;

/// Ranges this close are fetched as one.
const NEAR: u64 = 48 << 10;
/// A read of so few ranges is of a header or a table, or of the start of something longer. It gets
/// all of the aligned stretches of `WIDE` bytes that it touches.
const FEW: usize = 4;
const WIDE: u64 = 256 << 10;
/// The most that one request asks for.
const PIECE: u64 = 2 << 20;
/// Once reads of `STRIDE` or more have gone this far without a gap, up to `AHEAD` is read ahead.
const STREAK: u64 = 1 << 20;
const STRIDE: u64 = 16 << 10;
const AHEAD: u64 = 32 << 20;

pub(super) struct Object {
    /// Its name in the cache.
    id: u64,
    target: Target,
    len: u64,
    /// For an object that might be replaced.
    tag: Option<String>,
    /// Where what arrives is kept too.
    pub blocks: Option<Arc<Blocks>>,
}

/// In order, with those that are at most `gap` apart joined.
fn merged(ranges: impl Iterator<Item = Range<u64>>, gap: u64) -> Vec<Range<u64>> {
    let mut ranges = Vec::from_iter(ranges.filter(|range| !range.is_empty()));
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let is_near = next.start <= last.end + gap;
        last.end = if is_near { last.end.max(next.end) } else { last.end };
        is_near
    });
    ranges
}

/// Cut at each multiple of `unit`.
pub(super) fn cut(range: Range<u64>, unit: u64) -> impl Iterator<Item = Range<u64>> {
    let units = range.start / unit..range.end.div_ceil(unit);
    units.map(move |n| range.start.max(n * unit)..range.end.min((n + 1) * unit))
}

impl Object {
    pub fn new(target: Target, len: u64, tag: Option<String>) -> Self {
        static OBJECTS: AtomicU64 = AtomicU64::new(0);
        Self { id: OBJECTS.fetch_add(1, Relaxed), target, len, tag, blocks: None }
    }

    pub fn url(&self) -> &Path {
        &self.target.url
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// All of the aligned stretches that `range` touches.
    pub fn widened(&self, range: &Range<u64>, unit: u64) -> Range<u64> {
        range.start / unit * unit..range.end.next_multiple_of(unit).min(self.len)
    }

    fn origin_of(&self, offset: u64, cache: &Cache) -> Option<u64> {
        cache.overlapping(self.id, &(offset.checked_sub(1)?..offset)).next()?.origin
    }

    /// What is likely to be read after `ranges`.
    fn guess(&self, ranges: &[Range<u64>], cache: &Cache) -> Vec<Range<u64>> {
        let missing = cache.gaps(self.id, ranges);
        let around = missing.iter().filter(|_| missing.len() <= FEW);
        let ahead = ranges.iter().filter(|r| r.end - r.start >= STRIDE).take(FEW).filter_map(|r| {
            let streak = r.start - self.origin_of(r.start, cache)?;
            let end = (r.end + AHEAD.min(4 * streak)) / PIECE * PIECE;
            (streak >= STREAK).then_some(r.end..end.min(self.len))
        });
        around.map(|gap| self.widened(gap, WIDE)).chain(ahead).collect()
    }

    /// Asks for what is missing of `ranges`, and returns the pieces that have them, in order.
    fn fetch(&self, ranges: &[Range<u64>], is_hint: bool) -> Result<Vec<Arc<Piece>>> {
        let (network, ranges) = (network::get()?, merged(ranges.iter().cloned(), 0));
        let (mut cache, mut started) = (lock(&network.cache), Vec::new());
        let mut wanted = if is_hint { Vec::new() } else { self.guess(&ranges, &cache) };
        wanted.extend(cache.gaps(self.id, &ranges));
        let unit = if self.blocks.is_some() { Blocks::BYTES } else { PIECE };
        let gaps = cache.gaps(self.id, &merged(wanted.into_iter(), NEAR));
        let client = (!gaps.is_empty()).then(|| self.target.client()).transpose()?;
        for range in gaps.into_iter().flat_map(|gap| cut(gap, unit)) {
            let origin = self.origin_of(range.start, &cache).unwrap_or(range.start);
            let origin = (!is_hint).then_some(origin);
            let piece = started.push_mut(Arc::new(Piece { range, origin, bytes: OnceLock::new() }));
            cache.insert(self.id, piece.clone());
        }
        let pieces = ranges.iter().flat_map(|range| cache.overlapping(self.id, range));
        let mut pieces = Vec::from_iter(pieces.cloned());
        pieces.dedup_by_key(|piece| piece.range.start);
        cache.trim();
        drop(cache);

        for (piece, client) in started.into_iter().zip(client.iter().cycle().cloned()) {
            let (key, range, blocks) =
                (self.target.key.clone(), piece.range.clone(), self.blocks.clone());
            let (len, tag) = (self.len, self.tag.clone());
            let request = async move {
                let (about, bytes) = client.persist(|store| get(store, &key, &range)).await?;
                if about.size != len {
                    return Err(Failure::changed(format!("has {} bytes, not {len}", about.size)));
                } else if tag.is_some() && about.e_tag != tag {
                    return Err(Failure::changed("replaced since it was opened"));
                } else if bytes.len() as u64 != range.end - range.start {
                    return Err(Failure::other("the server's reply was cut short"));
                }
                let Some(blocks) = blocks else { return Ok(bytes) };
                let keep = move || blocks.keep(range.start, bytes);
                tokio::task::spawn_blocking(keep).await.map_err(|e| Failure::other(e.to_string()))
            };
            network.spawn(request, move |answer| _ = piece.bytes.set(answer));
        }
        Ok(pieces)
    }

    fn arrived<'a>(&self, piece: &'a Piece) -> Result<&'a [u8]> {
        piece.bytes.wait().as_deref().map_err(|failure| {
            // The next read tries again, also for whatever else was lost at the same time.
            self.forget();
            failure.clone().at(self.url())
        })
    }

    fn forget(&self) {
        network::current().inspect(|network| lock(&network.cache).remove(self.id, 0..self.len));
    }
}

async fn get(
    store: Arc<dyn ObjectStore>,
    key: &super::Key,
    range: &Range<u64>,
) -> object_store::Result<(object_store::ObjectMeta, Vec<u8>)> {
    let reply = store.get_opts(key, GetOptions::new().with_range(Some(range.clone()))).await?;
    let (about, mut body) = (reply.meta.clone(), reply.into_stream());
    // A copy, since each chunk keeps a much larger buffer alive.
    let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
    while let Some(chunk) = body.try_next().await? {
        bytes.extend_from_slice(&chunk);
    }
    Ok((about, bytes))
}

impl Backend for Object {
    fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Cow<'_, [u8]>>> {
        let pieces = self.fetch(ranges, false)?;
        let gather = |range: &Range<u64>| {
            let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
            let first = pieces.partition_point(|piece| piece.range.end <= range.start);
            for piece in pieces[first..].iter().take_while(|piece| piece.range.start < range.end) {
                let Range { start, end } = piece.range;
                let within = range.start.max(start) - start..range.end.min(end) - start;
                bytes.extend_from_slice(
                    &self.arrived(piece)?[within.start as usize..within.end as usize],
                );
            }
            Ok(bytes.into())
        };
        ranges.iter().map(gather).collect()
    }

    /// Only so much is asked for as will still be in the cache when it is read.
    fn will_read(&self, ranges: &[Range<u64>]) {
        let mut room = CACHE_BYTES / 2;
        let fitting = ranges.iter().map(|range| {
            let len = room.min(range.end - range.start);
            room -= len;
            range.start..range.start + len
        });
        _ = self.fetch(&Vec::from_iter(fitting), true);
    }

    fn is_lazy(&self) -> bool {
        false
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn tag(&self) -> Option<&str> {
        self.tag.as_deref()
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        self.forget();
    }
}
