//! Work that waits for a disk or a server, and not for the processor.

use std::cell::Cell;
use std::sync::Mutex;
use std::thread;

use super::lock;
use crate::Result;

/// The most threads that wait side by side.
const WAITERS: usize = 32;

thread_local! {
    static REQUESTS: Cell<u64> = const { Cell::new(0) };
    static IS_WAITER: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn count_request() {
    REQUESTS.set(REQUESTS.get() + 1);
}

/// A count that grows when this thread reads from a disk or a server, or has either read ahead.
pub(crate) fn cold_reads() -> u64 {
    let who = cfg_select! {
        target_os = "linux" => libc::RUSAGE_THREAD,
        _ => libc::RUSAGE_SELF,
    };
    // SAFETY: the structure is all integers, and the call only fills it in.
    let blocks = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(who, &mut usage);
        usage.ru_inblock
    };
    blocks as u64 + REQUESTS.get()
}

/// What `work` gives for each item, in order. Once one of them has made a request of a server, the
/// rest make theirs side by side.
///
/// That takes threads of its own. One of the pool's could pick up a task that waits for this one.
pub(crate) fn side_by_side<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let (mut items, mut results, before) = (items.into_iter(), Vec::new(), REQUESTS.get());
    while REQUESTS.get() == before || IS_WAITER.get() {
        let Some(item) = items.next() else { return Ok(results) };
        results.push(work(item)?);
    }
    let rest = Vec::from_iter(items);
    let mut later = Vec::from_iter(rest.iter().map(|_| None));
    let (helpers, queue) =
        (rest.len().min(WAITERS), Mutex::new(Some(rest.into_iter().zip(&mut later))));
    let take_turns = || {
        let next = || lock(&queue).as_mut()?.next();
        IS_WAITER.set(true);
        while let Some((item, result)) = next() {
            if result.insert(work(item)).is_err() {
                *lock(&queue) = None;
            }
        }
        IS_WAITER.set(false);
    };
    thread::scope(|scope| {
        // With no thread to be had, the caller does it all.
        (1..helpers).for_each(|_| _ = thread::Builder::new().spawn_scoped(scope, take_turns));
        take_turns();
    });
    drop(queue);
    results.into_iter().map(Ok).chain(later.into_iter().flatten()).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;
    use crate::Error;

    #[test]
    fn requests_overlap_and_keep_their_order() {
        let all_but_the_first = Barrier::new(7);
        let found = side_by_side(0..8, |n| {
            count_request();
            (n > 0).then(|| all_but_the_first.wait());
            Ok(n * n)
        });
        assert_eq!(found.unwrap(), [0, 1, 4, 9, 16, 25, 36, 49]);

        let failing = side_by_side(0..500, |n| {
            count_request();
            if n < 70 { Ok(n) } else { Err(Error::Invalid(n.to_string())) }
        });
        assert_eq!(failing.unwrap_err().to_string(), "70");
    }
}
