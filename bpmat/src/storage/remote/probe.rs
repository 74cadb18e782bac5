//! Finding out whether a server's conditional puts can be trusted. Some ignore the condition, and
//! others check it apart from the write.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::future::join;
use futures_util::stream::FuturesUnordered;
use object_store::PutMode;
use tokio::time::timeout;

use super::{Client, Failure, Key, delete};

const RIVALS: usize = 6;

/// Takes two names that are free, and leaves them so.
pub(super) async fn is_sound(client: Arc<Client>, [one, other]: [Key; 2]) -> Result<bool, Failure> {
    match join(in_turn(&client, one), in_a_race(&client, other)).await {
        (Err(failure), _) | (_, Err(failure)) if failure.is_unsupported() => Ok(false),
        (in_turn, in_a_race) => Ok(in_turn? && in_a_race?),
    }
}

async fn create(client: Arc<Client>, key: Key) -> Result<bool, Failure> {
    client.put(&key, Bytes::new(), PutMode::Create).await
}

async fn in_turn(client: &Arc<Client>, key: Key) -> Result<bool, Failure> {
    create(client.clone(), key.clone()).await?;
    let has_won_again = create(client.clone(), key.clone()).await;
    _ = client.persist(|store| delete(store, key.clone())).await;
    has_won_again.map(|again| !again)
}

/// A sound server may keep the losers waiting for seconds. A second winner comes with the first.
async fn in_a_race(client: &Arc<Client>, key: Key) -> Result<bool, Failure> {
    let mut puts =
        FuturesUnordered::from_iter([(); RIVALS].map(|()| create(client.clone(), key.clone())));
    let (start, mut winners) = (Instant::now(), 0);
    let mut patience = Duration::MAX;
    while let Ok(Some(has_won)) = timeout(patience, puts.next()).await {
        winners += usize::from(has_won?);
        patience = patience.min(2 * start.elapsed() + Duration::from_millis(20));
    }
    let client = client.clone();
    tokio::spawn(async move {
        puts.count().await;
        client.persist(|store| delete(store, key.clone())).await
    });
    Ok(winners <= 1)
}
