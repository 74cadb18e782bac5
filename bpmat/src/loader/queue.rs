//! Threads that make batches ahead of their consumer, and a bounded queue that keeps them in order.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use super::Batch;
use crate::runtime::{cold_reads, lock, without_forks};
use crate::{Error, Result};

type Step<T> = Box<dyn Fn(usize) -> Result<T> + Send + Sync>;

pub(super) struct Work<X> {
    pub count: usize,
    pub make: Step<Batch<X>>,
    /// Tells the system what making a batch will read.
    pub announce: Step<()>,
}

/// The batches of a pass. It ends after an error, and dropping it stops its threads.
pub struct Batches<X> {
    shared: Arc<Shared<X>>,
    threads: Vec<JoinHandle<()>>,
    /// A forked child has none of those.
    process: u32,
}

struct Shared<X> {
    work: Work<X>,
    /// The most batches that are under way or waiting.
    depth: usize,
    state: Mutex<State<X>>,
    /// The consumer waits for the first, and the threads for the second.
    made: Condvar,
    taken: Condvar,
}

struct State<X> {
    announced: usize,
    started: usize,
    given: usize,
    /// Lowered to stop early.
    end: usize,
    ready: BTreeMap<usize, std::thread::Result<Result<Batch<X>>>>,
}

impl<X: Send + 'static> Batches<X> {
    /// There is room for so many batches, but two are always allowed.
    pub(super) fn start(work: Work<X>, threads: usize, room: usize) -> Result<Self> {
        let depth = room.clamp(2, threads + threads.div_ceil(2));
        let state =
            State { announced: 0, started: 0, given: 0, end: work.count, ready: BTreeMap::new() };
        let (threads, state) = (threads.min(depth).min(work.count), Mutex::new(state));
        let shared =
            Arc::new(Shared { work, depth, state, made: Condvar::new(), taken: Condvar::new() });
        // A fork that comes at once must find the guard in place.
        without_forks(|| ());
        let mut batches = Self { shared, threads: Vec::new(), process: std::process::id() };
        for _ in 0..threads {
            let shared = batches.shared.clone();
            let thread =
                std::thread::Builder::new().name("bpmat-loader".into()).spawn(move || shared.run());
            batches.threads.push(
                thread.map_err(|error| {
                    Error::Invalid(format!("no thread could be started: {error}"))
                })?,
            );
        }
        Ok(batches)
    }
}

impl<X> Shared<X> {
    fn run(&self) {
        // Announcing costs a call for each cell, so it is done only while reads are cold.
        let mut is_cold = true;
        loop {
            let is_full = |state: &mut State<X>| {
                state.started < state.end && state.started >= state.given + self.depth
            };
            let mut state = self
                .taken
                .wait_while(lock(&self.state), is_full)
                .unwrap_or_else(PoisonError::into_inner);
            let number = state.started;
            if number >= state.end {
                return;
            }
            state.started += 1;
            // One more each time, up to the depth, so that the first batch waits for no other.
            let first = state.announced.max(number);
            let coming = first
                ..state
                    .end
                    .min(number + 1 + self.depth)
                    .min(first + if number == 0 { 1 } else { 2 });
            state.announced = state.announced.max(if is_cold { coming.end } else { 0 });
            drop(state);

            let before = cold_reads();
            let make = || {
                // Making the batch will meet the same error, and report it in its turn.
                coming.filter(|_| is_cold).for_each(|number| _ = (self.work.announce)(number));
                (self.work.make)(number)
            };
            let batch = without_forks(|| catch_unwind(AssertUnwindSafe(make)));
            is_cold = cold_reads() > before;
            lock(&self.state).ready.insert(number, batch);
            self.made.notify_one();
        }
    }

    fn stop(&self) {
        lock(&self.state).end = 0;
        self.taken.notify_all();
    }
}

impl<X> Batches<X> {
    /// Waits a while, and tells whether [`Iterator::next`] would now return at once.
    pub fn wait(&self, patience: Duration) -> bool {
        let is_pending = |state: &mut State<X>| {
            state.given < state.end && !state.ready.contains_key(&state.given)
        };
        self.process != std::process::id() || {
            let waited =
                self.shared.made.wait_timeout_while(lock(&self.shared.state), patience, is_pending);
            !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
        }
    }
}

impl<X> Iterator for Batches<X> {
    type Item = Result<Batch<X>>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.process != std::process::id() {
            return Some(Err(Error::Invalid(
                "a pass can't go on in a forked process; start another".into(),
            )));
        }
        while !self.wait(Duration::from_secs(3600)) {}
        let mut state = lock(&self.shared.state);
        let number = Some(state.given).filter(|&number| number < state.end)?;
        let batch = state.ready.remove(&number)?;
        state.given += 1;
        drop(state);
        match batch {
            Ok(Ok(_)) => self.shared.taken.notify_all(),
            _ => self.shared.stop(),
        }
        Some(batch.unwrap_or_else(|panic| resume_unwind(panic)))
    }
}

impl<X> Drop for Batches<X> {
    fn drop(&mut self) {
        if self.process != std::process::id() {
            // The lock may have been held at the fork.
            return std::mem::forget(std::mem::take(&mut self.threads));
        }
        self.shared.stop();
        self.threads.drain(..).for_each(|thread| _ = thread.join());
    }
}
