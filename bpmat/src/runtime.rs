//! Threads, memory and progress: what every layer runs on.

mod buffer;
mod disjoint;
mod executor;
mod fork;
mod job;
mod once;
mod per_process;
mod pool;
mod turnstile;
mod waiting;

pub(crate) use buffer::{Scratch, arbitrary, copied, prefetch, zeroed};
pub(crate) use disjoint::Disjoint;
pub(crate) use executor::lock;
pub(crate) use fork::without_forks;
pub use job::{Job, Progress};
pub(crate) use once::cached;
pub(crate) use per_process::PerProcess;
pub(crate) use turnstile::{Ticket, Turnstile};
pub(crate) use waiting::{cold_reads, count_request, side_by_side};
