//! A source that is opened when it is first read, so that a read of a long chain opens only the
//! parts that it touches.

use std::sync::{Arc, OnceLock};

use crate::matrix::SharedSource;
use crate::matrix::batch::Slots;
use crate::matrix::source::{Info, Run, Source};
use crate::matrix::subset::Subset;
use crate::runtime::cached;
use crate::{DType, Result};

/// What `open` gives must be [exact](Info::exact), and have these `dims` and this `dtype`.
pub fn deferred(
    dims: [usize; 2],
    dtype: DType,
    is_remote: bool,
    open: impl Fn() -> Result<SharedSource> + Send + Sync + 'static,
) -> SharedSource {
    let info = Info { exact: true, is_remote, ..Info::new(dims, dtype) };
    Arc::new(Deferred { info, open, opened: OnceLock::new() })
}

struct Deferred<F> {
    info: Info,
    open: F,
    opened: OnceLock<SharedSource>,
}

impl<F: Fn() -> Result<SharedSource> + Send + Sync> Source for Deferred<F> {
    fn info(&self) -> Info {
        self.info
    }

    fn capacity(&self, runs: &[Run]) -> Result<u64> {
        cached(&self.opened, &self.open)?.capacity(runs)
    }

    fn will_read(&self, runs: &[Run], subset: Option<&Subset>) -> Result<()> {
        cached(&self.opened, &self.open)?.will_read(runs, subset)
    }

    fn read(&self, runs: &[Run], out: Slots) -> Result<usize> {
        cached(&self.opened, &self.open)?.read(runs, out)
    }

    fn read_subset(&self, runs: &[Run], subset: &Subset, out: Slots) -> Result<usize> {
        cached(&self.opened, &self.open)?.read_subset(runs, subset, out)
    }
}
