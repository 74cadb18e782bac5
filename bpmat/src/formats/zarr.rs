//! Zarr stores of versions 2 and 3, as folders or zipped.
//!
//! `zarrs` knows the chunk grids, the codecs and the shards. It is kept to the thread that calls
//! it, since the threads are a [`Job`](crate::Job)'s, and its own would hang in a forked child.

mod array;
mod element;
mod metadata;
mod node;
mod output;
mod store;
mod target;

pub(super) use node::Node;
pub(super) use output::{Output, is_name};
