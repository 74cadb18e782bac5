//! What all remote stores of one process share: threads, connections and the cache. A forked child
//! has none of its parent's threads, so it leaves all this alone and starts its own.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;

use super::cache::Cache;
use super::{Client, Failure, Service};
use crate::runtime::{PerProcess, count_request, lock};
use crate::{Error, Job, Result};

/// At 25 ms each, this many make about the 5,500 requests a second that S3 allows under one prefix.
const IN_FLIGHT: usize = 128;
/// Enough to decrypt some gigabytes a second.
const MAX_THREADS: usize = 8;

pub(super) struct Network {
    runtime: Runtime,
    turns: Arc<Semaphore>,
    clients: Mutex<HashMap<Arc<Service>, Arc<Client>>>,
    pub cache: Mutex<Cache>,
}

static NETWORK: PerProcess<Network> = PerProcess::new();

pub(super) fn get() -> Result<Arc<Network>> {
    if let Some(network) = current() {
        return Ok(network);
    }
    let runtime = Builder::new_multi_thread()
        .worker_threads(Job::new().threads().min(MAX_THREADS))
        .thread_name("bpmat-network")
        .enable_all()
        .build()
        .map_err(|cause| Error::Invalid(format!("the network can't be used: {cause}")))?;
    let (turns, (clients, cache)) = (Semaphore::new(IN_FLIGHT).into(), Default::default());
    Ok(NETWORK.get_or_set(Network { runtime, turns, clients, cache }))
}

/// `None` unless this process has used the network.
pub(super) fn current() -> Option<Arc<Network>> {
    NETWORK.get()
}

/// A request that is under way.
pub(super) struct Pending<T>(Receiver<Result<T, Failure>>);

impl<T> Pending<T> {
    pub fn wait(self) -> Result<T, Failure> {
        self.0.recv().unwrap_or_else(|_| Err(Failure::other("the request was dropped")))
    }
}

impl Network {
    pub fn client(&self, service: &Arc<Service>) -> Result<Arc<Client>, Failure> {
        let mut clients = lock(&self.clients);
        if !clients.contains_key(service) {
            clients.insert(service.clone(), Client::new(service)?.into());
        }
        Ok(clients[service].clone())
    }

    /// Runs a request when its turn comes. `then` is called whatever happens.
    pub fn spawn<T: Send>(
        &self,
        request: impl Future<Output = Result<T, Failure>> + Send + 'static,
        then: impl FnOnce(Result<T, Failure>) + Send + 'static,
    ) {
        count_request();
        let turns = self.turns.clone();
        self.runtime.spawn(async move {
            let _turn = turns.acquire().await;
            let answer = AssertUnwindSafe(request).catch_unwind().await;
            then(answer.unwrap_or_else(|_| Err(Failure::other("the request could not be made"))));
        });
    }

    /// The caller may be in an async runtime of its own, so it waits on a plain channel.
    pub fn start<T: Send + 'static>(
        &self,
        request: impl Future<Output = Result<T, Failure>> + Send + 'static,
    ) -> Pending<T> {
        let (sender, receiver) = sync_channel(1);
        self.spawn(request, move |answer| _ = sender.send(answer));
        Pending(receiver)
    }
}
