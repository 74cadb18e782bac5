//! The one thread pool.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::PerProcess;

struct Pool {
    threads: ThreadPool,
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

static POOL: PerProcess<Pool> = PerProcess::new();

/// The cores available. Asking reads cgroup files, which takes longer than a small slice does.
pub(super) fn cores() -> usize {
    static CORES: AtomicUsize = AtomicUsize::new(0);
    if CORES.load(Relaxed) == 0 {
        CORES.store(std::thread::available_parallelism().map_or(1, usize::from), Relaxed);
    }
    CORES.load(Relaxed)
}

fn with_at_least(threads: usize) -> Option<Arc<Pool>> {
    if let Some(pool) = POOL.get().filter(|pool| pool.threads.current_num_threads() >= threads) {
        return Some(pool);
    }
    let builder = ThreadPoolBuilder::new().num_threads(threads.max(cores() - 1));
    let threads = builder.thread_name(|i| format!("bpmat-{i}")).build().ok()?;
    Some(POOL.set(Pool { threads, jobs: 0.into() }))
}
