//! The resources that an operation may use, and who watches it.

use std::fmt;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::pool;
use crate::{Error, Result};

type Monitor = dyn Fn(Progress) -> ControlFlow<()> + Send + Sync;

/// How far a stage of some work has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// What is being done, such as `"writing"`.
    pub stage: &'static str,
    /// Units finished. They only have meaning as a share of `total`.
    pub done: u64,
    /// Units in the whole stage.
    pub total: u64,
}

/// Threads, memory, scratch space and a monitor for an operation. Results depend on none of them.
///
/// ```
/// use std::ops::ControlFlow;
///
/// let job = bpmat::Job::new().with_threads(8).with_memory(512 << 20).with_monitor(|progress| {
///     eprintln!("{}: {} of {}", progress.stage, progress.done, progress.total);
///     ControlFlow::Continue(())
/// });
/// assert_eq!(job.threads(), 8);
/// ```
#[derive(Clone, Default)]
pub struct Job {
    threads: usize,
    memory: Option<u64>,
    tmp_dir: Option<PathBuf>,
    monitor: Option<Arc<Monitor>>,
}

impl Job {
    /// The most threads that a job runs on. Asking for more gives this many.
    pub const MAX_THREADS: usize = 1024;
    /// The memory budget of a job that names none.
    pub const DEFAULT_MEMORY: u64 = 1 << 30;

    /// A job on all available cores.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the number of threads; 0 means one per core. More than that can hide a disk's seeks.
    pub fn with_threads(mut self, threads: usize) -> Self {
        self.threads = threads;
        self
    }

    /// Sets the bytes of working memory, past which data spills to disk. Results don't count.
    pub fn with_memory(mut self, bytes: u64) -> Self {
        self.memory = Some(bytes);
        self
    }

    /// Sets where data spills. The default is beside the output or, if that is not on a disk, the
    /// system's temporary directory.
    pub fn with_tmp_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.tmp_dir = Some(dir.into());
        self
    }

    /// Calls `monitor` on the calling thread some 40 times a second while work is under way.
    /// If it breaks, the work stops with [`Error::Interrupted`].
    pub fn with_monitor(
        mut self,
        monitor: impl Fn(Progress) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        self.monitor = Some(Arc::new(monitor));
        self
    }

    /// The number of threads that the job runs on.
    pub fn threads(&self) -> usize {
        match self.threads {
            0 => pool::cores(),
            threads => threads.min(Self::MAX_THREADS),
        }
    }

    pub(crate) fn memory(&self) -> u64 {
        self.memory.unwrap_or(Self::DEFAULT_MEMORY)
    }

    pub(crate) fn tmp_dir(&self) -> PathBuf {
        self.tmp_dir.clone().unwrap_or_else(std::env::temp_dir)
    }

    /// This job, spilling into `dir` unless it has a place already, or that is not a local folder.
    pub fn spilling_in(&self, dir: &Path) -> Self {
        let tmp_dir = self.tmp_dir.clone().or_else(|| dir.is_dir().then(|| dir.into()));
        Self { tmp_dir, ..self.clone() }
    }

    /// This job on as many threads as its memory has room for, at `per_thread` bytes each.
    pub(crate) fn within_memory(&self, per_thread: u64) -> Self {
        let room = self.memory() / per_thread.max(1);
        self.clone().with_threads(room.clamp(1, self.threads() as u64) as usize)
    }

    /// This job for a single pass, which by default makes do with less memory than a sort.
    pub(crate) fn streaming(&self) -> Self {
        self.clone().with_memory(self.memory.unwrap_or(256 << 20))
    }

    pub(crate) fn report(&self, progress: Progress) -> Result<()> {
        match self.monitor.as_ref().map(|monitor| monitor(progress)) {
            Some(ControlFlow::Break(())) => Err(Error::Interrupted),
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Job")
            .field("threads", &self.threads())
            .field("memory", &self.memory())
            .field("tmp_dir", &self.tmp_dir)
            .finish_non_exhaustive()
    }
}
