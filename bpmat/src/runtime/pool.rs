//! The one thread pool. Nothing here takes a lock, since a fork could inherit it held.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arc_swap::ArcSwapOption;
use rayon::{ThreadPool, ThreadPoolBuilder};

pub(super) struct Pool {
    pub threads: ThreadPool,
    process: u32,
}

static POOL: ArcSwapOption<Pool> = ArcSwapOption::const_empty();

/// The cores available. Asking reads cgroup files, which takes longer than a small slice does.
pub(super) fn cores() -> usize {
    static CORES: AtomicUsize = AtomicUsize::new(0);
    if CORES.load(Relaxed) == 0 {
        CORES.store(std::thread::available_parallelism().map_or(1, usize::from), Relaxed);
    }
    CORES.load(Relaxed)
}

/// A pool of at least `threads` threads, unless the system has none to give.
pub(super) fn with_at_least(threads: usize) -> Option<Arc<Pool>> {
    let process = std::process::id();
    match POOL.load_full() {
        // A forked child has the parent's pool but not its threads, so dropping it is unsafe too.
        Some(pool) if pool.process != process => std::mem::forget(pool),
        Some(pool) if pool.threads.current_num_threads() >= threads => return Some(pool),
        _ => {}
    }
    let builder = ThreadPoolBuilder::new().num_threads(threads.max(cores() - 1));
    let threads = builder.thread_name(|i| format!("bpmat-{i}")).build().ok()?;
    let pool = Arc::new(Pool { threads, process });
    POOL.store(Some(pool.clone()));
    Some(pool)
}
