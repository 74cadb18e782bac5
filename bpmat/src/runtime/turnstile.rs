//! Lets parallel tasks at some state one by one, in the order of their numbers.

use std::sync::{Condvar, Mutex, PoisonError};

use super::lock;
use crate::{Error, Result};

pub(crate) struct Turnstile<S> {
    state: Mutex<S>,
    line: Mutex<Line>,
    moved: Condvar,
}

struct Line {
    next: usize,
    /// The first task that left without passing. Those behind it would wait for ever.
    abandoned: usize,
}

/// A task's place in line. Take it before anything can fail.
pub(crate) struct Ticket<'a, S> {
    turnstile: &'a Turnstile<S>,
    number: usize,
    passed: bool,
}

impl<S> Turnstile<S> {
    pub fn new(state: S) -> Self {
        let line = Mutex::new(Line { next: 0, abandoned: usize::MAX });
        Self { state: Mutex::new(state), line, moved: Condvar::new() }
    }

    pub fn ticket(&self, number: usize) -> Ticket<'_, S> {
        Ticket { turnstile: self, number, passed: false }
    }

    pub fn into_inner(self) -> S {
        self.state.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<S> Ticket<'_, S> {
    /// Waits for all earlier tasks to pass, then calls `turn`.
    pub fn pass<R>(mut self, turn: impl FnOnce(&mut S) -> Result<R>) -> Result<R> {
        let Turnstile { state, line, moved } = self.turnstile;
        let waiting = |line: &mut Line| line.next != self.number && line.abandoned > self.number;
        let line = moved.wait_while(lock(line), waiting).unwrap_or_else(PoisonError::into_inner);
        if line.next != self.number {
            // The executor reports the earlier task's error instead.
            return Err(Error::Interrupted);
        }
        drop(line);
        let result = turn(&mut lock(state));
        self.passed = result.is_ok();
        result
    }
}

impl<S> Drop for Ticket<'_, S> {
    fn drop(&mut self) {
        let mut line = lock(&self.turnstile.line);
        match self.passed {
            true => line.next += 1,
            false => line.abandoned = line.abandoned.min(self.number),
        }
        drop(line);
        self.turnstile.moved.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Job;

    #[test]
    fn tasks_pass_in_order_up_to_a_failure() {
        let turnstile = Turnstile::new(Vec::new());
        let result = Job::new().with_threads(8).run("", 0, (0..500).map(Ok), |number, _| {
            let ticket = turnstile.ticket(number);
            if number == 300 {
                return Err(Error::Invalid("failed".into()));
            }
            ticket.pass(|passed| {
                passed.push(number);
                Ok(1)
            })
        });
        assert_eq!(result.unwrap_err().to_string(), "failed");
        assert!(turnstile.into_inner().into_iter().eq(0..300));
    }
}
