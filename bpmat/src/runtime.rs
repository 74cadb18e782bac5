//! Threads, memory and progress: what every layer runs on.

mod buffer;
mod disjoint;
mod disk;
mod executor;
mod fork;
mod job;
mod once;
mod pool;
mod turnstile;

pub(crate) use buffer::{Scratch, arbitrary, copied, prefetch, zeroed};
pub(crate) use disjoint::Disjoint;
pub(crate) use disk::blocks_read;
pub(crate) use executor::lock;
pub(crate) use fork::without_forks;
pub use job::{Job, Progress};
pub(crate) use once::cached;
pub(crate) use turnstile::{Ticket, Turnstile};
