//! Keeping a fork from happening in the middle of background work. The child would inherit that
//! work's locks, libhdf5's among them, with no thread to release them.

use std::cell::Cell;
use std::sync::{Once, PoisonError, RwLock, RwLockWriteGuard};

static GATE: RwLock<()> = RwLock::new(());

thread_local! {
    static CLOSED: Cell<Option<RwLockWriteGuard<'static, ()>>> = const { Cell::new(None) };
}

/// Any fork waits until `work` is done. It must not fork, nor wait for a thread that might.
pub(crate) fn without_forks<T>(work: impl FnOnce() -> T) -> T {
    extern "C" fn close() {
        _ = CLOSED.try_with(|closed| {
            closed.set(Some(GATE.write().unwrap_or_else(PoisonError::into_inner)))
        });
    }
    extern "C" fn open() {
        _ = CLOSED.try_with(Cell::take);
    }
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        // SAFETY: the handlers are static, and only take and release a lock.
        unsafe { libc::pthread_atfork(Some(close), Some(open), Some(open)) };
    });
    let _open = GATE.read().unwrap_or_else(PoisonError::into_inner);
    work()
}
