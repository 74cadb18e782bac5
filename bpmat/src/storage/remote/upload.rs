//! Sending an object in parts while it is being made. Nobody sees it until it is completed.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use object_store::{MultipartUpload, ObjectStoreExt, PutMode};
use tokio::sync::Mutex;

use super::network::{self, Pending};
use super::{Failure, Target};
use crate::Result;

const PART: usize = 8 << 20;
/// The most bytes on their way.
const IN_FLIGHT: usize = 64 << 20;
/// On a line so slow that a part takes longer than this, many at once would all time out.
const SLOW: Duration = Duration::from_secs(5);

type Parts = Arc<Mutex<Box<dyn MultipartUpload>>>;

/// Dropping it takes back what it has sent.
pub(super) struct Upload {
    target: Target,
    next: Vec<u8>,
    /// An object of less than a part goes in one request.
    parts: Option<Parts>,
    sending: VecDeque<Pending<Duration>>,
    /// How many parts may be on their way.
    window: usize,
    sent: usize,
    bytes: u64,
}

impl Upload {
    pub fn new(target: Target) -> Self {
        let (next, sending) = Default::default();
        Self { target, next, parts: None, sending, window: 2, sent: 0, bytes: 0 }
    }

    /// S3 allows 10,000 parts, so past 34 GB they grow, to reach its limit of 5 TB.
    fn part_bytes(&self) -> usize {
        PART << (self.sent.saturating_sub(3500) / 600).min(9)
    }

    pub fn append(&mut self, mut bytes: &[u8]) -> Result<()> {
        self.bytes += bytes.len() as u64;
        while let Some((head, rest)) = bytes.split_at_checked(self.part_bytes() - self.next.len()) {
            self.next.extend_from_slice(head);
            self.send()?;
            self.next.reserve_exact(self.part_bytes());
            bytes = rest;
        }
        self.next.extend_from_slice(bytes);
        Ok(())
    }

    fn send(&mut self) -> Result<()> {
        let parts = match &self.parts {
            Some(parts) => parts.clone(),
            None => {
                let begun =
                    self.target.ask(|store, key| async move { store.put_multipart(&key).await })?;
                self.parts.insert(Arc::new(self.target.done(begun)?.into())).clone()
            }
        };
        self.wait_for(self.window - 1)?;
        let Ok(mut parts) = parts.try_lock() else { unreachable!("only the end awaits the lock") };
        let (part, service) =
            (parts.put_part(std::mem::take(&mut self.next).into()), self.target.service.clone());
        self.sending.push_back(network::get()?.start(async move {
            let start = Instant::now();
            part.await.map(|()| start.elapsed()).map_err(|error| Failure::new(&error, &service))
        }));
        self.sent += 1;
        Ok(())
    }

    /// Until only so many parts are on their way.
    fn wait_for(&mut self, left: usize) -> Result<()> {
        while self.sending.len() > left
            && let Some(part) = self.sending.pop_front()
        {
            let is_slow = self.target.done(part.wait())? > SLOW;
            let window = if is_slow { self.window / 2 } else { self.window * 2 };
            self.window = window.min(IN_FLIGHT / self.part_bytes()).max(1);
        }
        Ok(())
    }

    /// Leaves little for [`Upload::complete`] to do.
    pub fn flush(&mut self) -> Result<()> {
        if self.parts.is_some() && !self.next.is_empty() {
            self.send()?;
        }
        self.wait_for(0)
    }

    pub fn complete(mut self) -> Result<()> {
        let (client, key, len) = (self.target.client()?, self.target.key.clone(), self.bytes);
        let (parts, rest) = (self.parts.clone(), Bytes::from(std::mem::take(&mut self.next)));
        let completed = network::get()?.start(async move {
            let Some(parts) = parts else {
                return client.put(&key, rest, PutMode::Overwrite).await.map(drop);
            };
            let old = client.store.head(&key).await.ok().map(|about| about.e_tag);
            let Err(error) = parts.lock().await.complete().await else { return Ok(()) };
            // If the reply was lost, the second request found no upload to complete.
            match client.store.head(&key).await {
                Ok(about) if about.size == len && old.as_ref() != Some(&about.e_tag) => Ok(()),
                _ => Err(Failure::new(&error, &client.service)),
            }
        });
        self.target.done(completed.wait()).map(|()| self.parts = None)
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let (Some(parts), Some(network)) = (self.parts.take(), network::current()) {
            self.sending.drain(..).for_each(|part| _ = part.wait());
            _ = network.start(async move { Ok(parts.lock().await.abort().await.is_ok()) }).wait();
        }
    }
}
