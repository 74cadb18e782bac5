//! The one thread pool. Nothing here takes a lock, since a fork could inherit it held.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arc_swap::ArcSwapOption;
use rayon::{ThreadPool, ThreadPoolBuilder};

struct Pool {
    threads: ThreadPool,
    process: u32,
    jobs: AtomicUsize,
}

/// One job's use of the pool.
pub(super) struct Lease(Arc<Pool>);

impl Lease {
    /// Of at least `threads` threads, unless the system has none to give.
    pub fn take(threads: usize) -> Option<Self> {
        with_at_least(threads).inspect(|pool| _ = pool.jobs.fetch_add(1, Relaxed)).map(Self)
    }

    pub fn threads(&self) -> &ThreadPool {
        &self.0.threads
    }

    pub fn is_shared(&self) -> bool {
        self.0.jobs.load(Relaxed) > 1
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.jobs.fetch_sub(1, Relaxed);
    }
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

fn with_at_least(threads: usize) -> Option<Arc<Pool>> {
    let process = std::process::id();
    match POOL.load_full() {
        // A forked child has the parent's pool but not its threads, so dropping it is unsafe too.
        Some(pool) if pool.process != process => std::mem::forget(pool),
        Some(pool) if pool.threads.current_num_threads() >= threads => return Some(pool),
        _ => {}
    }
    let builder = ThreadPoolBuilder::new().num_threads(threads.max(cores() - 1));
    let threads = builder.thread_name(|i| format!("bpmat-{i}")).build().ok()?;
    let pool = Arc::new(Pool { threads, process, jobs: 0.into() });
    POOL.store(Some(pool.clone()));
    Some(pool)
}
