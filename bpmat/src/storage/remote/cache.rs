//! The ranges of remote objects that are here or on their way. The oldest make room for the newest.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::Failure;

/// For the whole process.
pub(super) const CACHE_BYTES: u64 = 256 << 20;
/// What a piece takes beside its bytes.
const OVERHEAD: u64 = 256;

/// What one request fetches. Those of an object don't overlap.
pub(super) struct Piece {
    pub range: Range<u64>,
    /// Where the reads began that have led here without a gap, unless it was announced.
    pub origin: Option<u64>,
    pub bytes: OnceLock<Result<Vec<u8>, Failure>>,
}

/// An object, and an offset in it.
type Place = (u64, u64);

#[derive(Default)]
pub(super) struct Cache {
    /// Each with its key in `order`.
    pieces: BTreeMap<Place, (u64, Arc<Piece>)>,
    order: BTreeMap<u64, Place>,
    bytes: u64,
}

impl Cache {
    /// The pieces that have some of `range`, in order.
    pub fn overlapping(
        &self,
        object: u64,
        range: &Range<u64>,
    ) -> impl Iterator<Item = &Arc<Piece>> {
        let before = self.pieces.range((object, 0)..(object, range.start)).next_back();
        let before = before.filter(|(_, (_, piece))| piece.range.end > range.start);
        let within = self.pieces.range((object, range.start)..(object, range.end));
        before.into_iter().chain(within).map(|(_, (_, piece))| piece)
    }

    /// The parts of some ranges that no piece has.
    pub fn gaps(&self, object: u64, ranges: &[Range<u64>]) -> Vec<Range<u64>> {
        let mut gaps = Vec::new();
        for range in ranges {
            let mut start = range.start;
            for piece in self.overlapping(object, range) {
                gaps.push(start..piece.range.start);
                start = piece.range.end;
            }
            gaps.push(start..range.end);
        }
        gaps.retain(|gap| !gap.is_empty());
        gaps
    }

    pub fn insert(&mut self, object: u64, piece: Arc<Piece>) {
        let age = self.order.last_key_value().map_or(0, |(newest, _)| newest + 1);
        self.bytes += piece.range.end - piece.range.start + OVERHEAD;
        self.order.insert(age, (object, piece.range.start));
        self.pieces.insert((object, piece.range.start), (age, piece));
    }

    /// Forgets the pieces that start in `range`.
    pub fn remove(&mut self, object: u64, range: Range<u64>) {
        let places = (object, range.start)..(object, range.end);
        for (_, (age, piece)) in self.pieces.extract_if(places, |_, _| true) {
            self.bytes -= piece.range.end - piece.range.start + OVERHEAD;
            self.order.remove(&age);
        }
    }

    pub fn trim(&mut self) {
        while self.bytes > CACHE_BYTES
            && let Some((_, &(object, start))) = self.order.first_key_value()
        {
            self.remove(object, start..start + 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_pieces_go_when_it_is_full() {
        let (mut cache, third) = (Cache::default(), CACHE_BYTES / 3);
        for (object, start) in [(1, 2 * third), (2, 0), (1, 0)] {
            let range = start..start + third;
            cache.insert(object, Piece { range, origin: None, bytes: OnceLock::new() }.into());
        }
        assert_eq!(cache.gaps(1, &[5..4 * third]), [third..2 * third, 3 * third..4 * third]);
        cache.trim();
        assert_eq!(cache.gaps(1, &[5..4 * third]), [third..4 * third]);
        assert_eq!(cache.gaps(2, &[0..third]), []);
    }
}
