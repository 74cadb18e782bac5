//! Runs a job's tasks in parallel.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::pool::Lease;
use super::{Job, Progress};
use crate::{Error, Result};

/// Work goes in rounds this long. Between them the monitor is called and other jobs get the pool.
const ROUND: Duration = Duration::from_millis(25);

/// The memory that a job of one thread makes do with.
const SMALL_JOB: u64 = 32 << 20;

impl Job {
    /// Calls `work` on each task, with its number, and returns the error of the earliest task that
    /// failed. `work` returns its share of `total`.
    ///
    /// Tasks start in order, and one that has started runs to its end, so a task may wait for an
    /// earlier one. The calling thread works too, and a single task never leaves it.
    pub(crate) fn run<T: Send>(
        &self,
        stage: &'static str,
        total: u64,
        mut tasks: impl Iterator<Item = Result<T>> + Send,
        work: impl Fn(usize, T) -> Result<u64> + Sync,
    ) -> Result<()> {
        let first: Vec<_> = tasks.by_ref().take(self.threads()).collect();
        let helpers = first.len().saturating_sub(1);
        let queue = Mutex::new(first.into_iter().chain(tasks).enumerate());
        let failure = Mutex::new(None::<(usize, Error)>);
        let (done, over) = (AtomicU64::new(0), AtomicBool::new(false));

        let work_until = |deadline: Instant| {
            while !over.load(Relaxed) && Instant::now() < deadline {
                let Some((number, task)) = lock(&queue).next() else {
                    return over.store(true, Relaxed);
                };
                match task.and_then(|task| work(number, task)) {
                    Ok(units) => _ = done.fetch_add(units, Relaxed),
                    Err(error) => {
                        over.store(true, Relaxed);
                        let mut failure = lock(&failure);
                        if failure.as_ref().is_none_or(|(earliest, _)| number < *earliest) {
                            *failure = Some((number, error));
                        }
                    }
                }
            }
        };

        let pool = (helpers > 0).then(|| Lease::take(helpers)).flatten();
        // While no other job wants the pool, rounds run into each other, and no thread waits.
        let goes_on = || !over.load(Relaxed) && !pool.as_ref().is_some_and(Lease::is_shared);
        let help = || {
            work_until(Instant::now() + ROUND);
            while goes_on() {
                work_until(Instant::now() + ROUND);
            }
        };
        let lead = || -> Result<()> {
            loop {
                work_until(Instant::now() + ROUND);
                if !over.load(Relaxed) {
                    let progress = Progress { stage, done: done.load(Relaxed), total };
                    self.report(progress).inspect_err(|_| over.store(true, Relaxed))?;
                }
                if !goes_on() {
                    return Ok(());
                }
            }
        };
        while !over.load(Relaxed) {
            match &pool {
                None => lead(),
                Some(pool) => pool.threads().in_place_scope(|scope| {
                    (0..helpers).for_each(|_| scope.spawn(|_| help()));
                    lead()
                }),
            }?;
        }
        lock(&failure).take().map_or(Ok(()), |(_, error)| Err(error))
    }

    /// As [`Job::run`], and collects what each task gives beside its units, in order.
    pub(crate) fn map<T: Send, R: Send>(
        &self,
        stage: &'static str,
        total: u64,
        tasks: impl Iterator<Item = Result<T>> + Send,
        work: impl Fn(T) -> Result<(R, u64)> + Sync,
    ) -> Result<Vec<R>> {
        let results = Mutex::new(Vec::new());
        self.run(stage, total, tasks, |number, task| {
            let (result, units) = work(task)?;
            lock(&results).push((number, result));
            Ok(units)
        })?;
        let mut results = std::mem::take(&mut *lock(&results));
        results.sort_unstable_by_key(|&(number, _)| number);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }

    /// As [`Job::map`], for tasks that are long enough to need a job of their own. A single one has
    /// this job, and several have a thread each.
    pub(crate) fn map_jobs<T: Sync, R: Send>(
        &self,
        stage: &'static str,
        tasks: &[T],
        work: impl Fn(&T, &Self) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        if let [only] = tasks {
            return Ok(vec![work(only, self)?]);
        }
        let (outer, total) = (self.clone(), tasks.len() as u64);
        let (shared, caller) =
            (Arc::new((AtomicU64::new(0), AtomicBool::new(false))), thread::current().id());
        let watched = shared.clone();
        let inner = self.clone().with_threads(1).with_monitor(move |_| {
            let (progress, stop) =
                (Progress { stage, done: watched.0.load(Relaxed), total }, &watched.1);
            if thread::current().id() == caller && outer.report(progress).is_err() {
                stop.store(true, Relaxed);
            }
            if stop.load(Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        let job = self.within_memory(SMALL_JOB);
        let inner = inner.with_memory(job.memory() / job.threads().min(tasks.len().max(1)) as u64);
        job.map(stage, total, tasks.iter().map(Ok), |task| {
            let result = work(task, &inner)?;
            shared.0.fetch_add(1, Relaxed);
            Ok((result, 1))
        })
    }

    /// Progress for a stage that runs on the calling thread alone.
    pub(crate) fn pulse(&self, stage: &'static str, total: u64) -> Pulse<'_> {
        Pulse { job: self, progress: Progress { stage, done: 0, total }, last: Instant::now() }
    }
}

/// Keeps the monitor informed during a loop of tiny steps.
pub(crate) struct Pulse<'a> {
    job: &'a Job,
    progress: Progress,
    last: Instant,
}

impl Pulse<'_> {
    pub fn step(&mut self) -> Result<()> {
        self.progress.done += 1;
        if self.progress.done.is_multiple_of(4096) && self.last.elapsed() >= ROUND {
            self.last = Instant::now();
            self.job.report(self.progress)?;
        }
        Ok(())
    }
}

/// A panic is passed on by the scope that it happens in, so poisoning adds nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn results_keep_their_order_on_more_threads_than_cores() {
        let job = Job::new().with_threads(16);
        let squares = job.map("", 0, (0..1000u32).map(Ok), |n| Ok((n * n, 1))).unwrap();
        assert!(squares.into_iter().eq((0..1000).map(|n| n * n)));
    }

    #[test]
    fn the_earliest_failure_wins() {
        let result = Job::new().with_threads(4).run("", 0, (0..100).map(Ok), |_, n: u64| {
            std::thread::sleep(Duration::from_millis(8u64.saturating_sub(n)));
            if n < 2 { Ok(1) } else { Err(Error::Invalid(n.to_string())) }
        });
        assert_eq!(result.unwrap_err().to_string(), "2");
    }

    #[test]
    fn the_monitor_stops_endless_work() {
        let job = Job::new().with_monitor(|_| ControlFlow::Break(()));
        let result = job.run("", 0, std::iter::repeat_with(|| Ok(())), |_, ()| Ok(1));
        assert!(matches!(result, Err(Error::Interrupted)));
    }
}
