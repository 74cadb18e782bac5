//! A value that has threads, and so is of no use in a forked child. Nothing here takes a lock, since a
//! fork could inherit it held.

use std::sync::Arc;

use arc_swap::ArcSwapOption;

pub(crate) struct PerProcess<T>(ArcSwapOption<(u32, Arc<T>)>);

impl<T> PerProcess<T> {
    pub const fn new() -> Self {
        Self(ArcSwapOption::const_empty())
    }

    pub fn get(&self) -> Option<Arc<T>> {
        let held = self.0.load();
        let (process, value) = held.as_deref()?;
        if *process != std::process::id() {
            // Dropping it would wait for threads that only the parent has.
            std::mem::forget(value.clone());
            return None;
        }
        Some(value.clone())
    }

    pub fn set(&self, value: T) -> Arc<T> {
        let value = Arc::new(value);
        self.0.store(Some(Arc::new((std::process::id(), value.clone()))));
        value
    }

    /// As `set`, unless another thread has come first.
    pub fn get_or_set(&self, value: T) -> Arc<T> {
        let (old, value) = (self.0.load(), Arc::new(value));
        if self.get().is_none() {
            self.0.compare_and_swap(&old, Some(Arc::new((std::process::id(), value.clone()))));
        }
        self.get().unwrap_or(value)
    }
}
