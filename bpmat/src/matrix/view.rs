//! Sources that are made of other sources, and hold no entries themselves.

mod cast;
mod chain;
mod deferred;
mod fill;
mod indexed;
mod map;
mod overlay;
mod select_major;
mod select_minor;
mod splice;
mod spread;

pub(super) use cast::cast;
pub(super) use chain::chain;
pub(super) use deferred::deferred;
pub(super) use fill::fill;
pub(super) use indexed::indexed;
pub(super) use map::map;
pub(super) use overlay::overlay;
pub(super) use splice::splice;
pub(super) use spread::{blank, spread_major, spread_minor};

use super::SharedSource;
use super::selection::Picks;
use crate::Result;

/// The cross product of some vectors and some positions in them.
pub(super) fn select(inner: SharedSource, major: Picks, minor: Picks) -> Result<SharedSource> {
    select_minor::select(select_major::select(inner, major), minor)
}
