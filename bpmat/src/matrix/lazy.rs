//! A source that is built when first needed, since only then is there a job to build it with.

use std::sync::{Arc, OnceLock};

use super::SharedSource;
use crate::runtime::cached;
use crate::{Job, Result};

#[derive(Clone)]
pub(super) struct Lazy(Arc<Recipe<Build>>);

type Build = dyn Fn(&Job) -> Result<SharedSource> + Send + Sync;

struct Recipe<F: ?Sized> {
    built: OnceLock<SharedSource>,
    build: F,
}

impl Lazy {
    pub fn new(build: impl Fn(&Job) -> Result<SharedSource> + Send + Sync + 'static) -> Self {
        Self(Arc::new(Recipe { built: OnceLock::new(), build }))
    }

    pub fn ready(source: SharedSource) -> Self {
        Self::new(move |_| Ok(source.clone()))
    }

    pub fn map(
        &self,
        wrap: impl Fn(SharedSource, &Job) -> Result<SharedSource> + Send + Sync + 'static,
    ) -> Self {
        let inner = self.clone();
        Self::new(move |job| wrap(inner.get(job)?, job))
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn get(&self, job: &Job) -> Result<SharedSource> {
        cached(&self.0.built, || (self.0.build)(job)).cloned()
    }
}
