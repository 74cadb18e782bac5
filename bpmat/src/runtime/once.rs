//! Values that are loaded when first needed.

use std::sync::OnceLock;

use crate::Result;

/// What `cell` holds, after `load` has filled it if it was empty. A failure leaves it empty.
pub(crate) fn cached<T>(cell: &OnceLock<T>, load: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(loaded) => Ok(loaded),
        None => load().map(|loaded| cell.get_or_init(|| loaded)),
    }
}
