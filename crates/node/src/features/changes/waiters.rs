//! Wakes the requests that wait for a namespace to change. One task reads the change feed for all of them.

use std::{sync::Arc, time::Duration};

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, watch};

use crate::{
    base::{Error, Result, Tasks},
    engine::{ChangeFeed, namespace_id},
};

const MAX_WAITERS: usize = 10_000;
/// Namespaces share these. A needless wake-up costs one empty read.
const CHANNELS: usize = 1024;
const ROWS_PER_READ: usize = 64;
const RETRY_DELAY: Duration = Duration::from_secs(1);

pub(super) struct Waiters(Arc<Shared>);

struct Shared {
    channels: Vec<watch::Sender<()>>,
    places: Arc<Semaphore>,
    arrival: Notify,
}

/// Tells when a namespace may have changed.
pub struct Waiter {
    channel: watch::Receiver<()>,
    _place: OwnedSemaphorePermit,
}

impl Waiter {
    /// Returns at once if that has happened since the last call.
    pub async fn changed(&mut self) {
        self.channel.changed().await.expect("the server outlives its requests");
    }
}

impl Waiters {
    pub(super) fn start(feed: ChangeFeed, tasks: &Tasks) -> Self {
        let channels = Vec::from_iter((0..CHANNELS).map(|_| watch::Sender::new(())));
        let shared =
            Arc::new(Shared { channels, places: Semaphore::new(MAX_WAITERS).into(), arrival: Notify::new() });
        let for_task = shared.clone();
        tasks.spawn("waiting readers", move || for_task.clone().run(feed.clone()));
        Self(shared)
    }

    pub(super) fn add(&self, owner: &str) -> Result<Waiter> {
        let too_many = |_| {
            Error::Limited(format!("{MAX_WAITERS} requests are waiting for changes already"), RETRY_DELAY)
        };
        let place = self.0.places.clone().try_acquire_owned().map_err(too_many)?;
        let channel = self.0.channel(namespace_id(owner)).subscribe();
        self.0.arrival.notify_one();
        Ok(Waiter { channel, _place: place })
    }
}

impl Shared {
    async fn run(self: Arc<Self>, feed: ChangeFeed) {
        loop {
            if !self.has_waiters() {
                self.arrival.notified().await;
            } else if let Err(error) = self.follow(&feed).await {
                error.log("change feed not read");
                tokio::time::sleep(RETRY_DELAY).await;
            }
        }
    }

    /// Returns when nobody waits, or the feed has a gap.
    async fn follow(&self, feed: &ChangeFeed) -> Result<()> {
        let mut watcher = feed.watch();
        let mut position = feed.last_position().await?;
        // Something may have been written between a waiter's own read and this one.
        self.channels.iter().for_each(|channel| channel.send_replace(()));
        while self.has_waiters() {
            let Some(rows) = feed.read(position, ROWS_PER_READ).await? else { break };
            position += rows.len() as u64;
            rows.iter().flat_map(|row| &row.namespaces).for_each(|&id| self.channel(id).send_replace(()));
            if rows.len() < ROWS_PER_READ {
                watcher.wait().await;
            }
        }
        Ok(())
    }

    fn has_waiters(&self) -> bool {
        self.places.available_permits() < MAX_WAITERS
    }

    fn channel(&self, namespace_id: u32) -> &watch::Sender<()> {
        &self.channels[namespace_id as usize % CHANNELS]
    }
}
