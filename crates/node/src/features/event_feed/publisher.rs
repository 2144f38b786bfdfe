//! Follows the change feed, and publishes its events in order.

use std::time::Duration;

use tokio::time::sleep;

use super::{
    connection::{Connection, Events},
    messages::ReadMessages,
    progress::{EventFeed, Progress},
};
use crate::{
    access::AccessControl,
    base::{RedisAddress, Result, Tasks},
    engine::ChangeFeed,
};

const LEASE: &str = "event feed";

/// The position is stored after each round.
const ROWS_PER_ROUND: usize = 64;
/// A round ends with the row that reaches this.
const EVENTS_PER_ROUND: usize = 256;

/// Storing the position takes an fsync, which commits would otherwise have to take turns with.
const PAUSE_WHEN_CAUGHT_UP: Duration = Duration::from_millis(50);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Publisher {
    access: AccessControl,
    changes: ChangeFeed,
    feed: EventFeed,
    address: RedisAddress,
    connection: Option<Connection>,
}

/// How a round has ended.
enum Round {
    CaughtUp,
    MoreToDo,
    Failed,
}

impl Publisher {
    pub(crate) fn start(access: AccessControl, changes: ChangeFeed, address: RedisAddress, tasks: &Tasks) {
        tasks.spawn("event feed", move || {
            let feed = EventFeed::new(access.database.clone());
            Self {
                access: access.clone(),
                changes: changes.clone(),
                feed,
                address: address.clone(),
                connection: None,
            }
            .run()
        });
    }

    async fn run(mut self) {
        let mut watcher = self.changes.watch();
        loop {
            match self.round().await.inspect_err(|error| error.log("events not published")) {
                Ok(Round::MoreToDo) => tokio::task::yield_now().await,
                Ok(Round::CaughtUp) => _ = tokio::join!(sleep(PAUSE_WHEN_CAUGHT_UP), watcher.wait()),
                Ok(Round::Failed) | Err(_) => sleep(RETRY_INTERVAL).await,
            }
        }
    }

    async fn round(&mut self) -> Result<Round> {
        if !self.access.database.lease(LEASE).await? {
            self.connection = None;
            return Ok(Round::Failed);
        }
        let Some(progress) = self.feed.progress().await? else {
            // A replica without the setting has started.
            return self.feed.apply_settings().await.map(|()| Round::MoreToDo);
        };
        let (mut connection, published) = match self.connect(&progress).await {
            Ok(connected) => connected,
            Err(error) => return self.record_failure(&progress, error.to_string()).await,
        };
        let (events, round) = self.read_after(progress.position.max(published.unwrap_or(0))).await?;
        let mut subscribers = progress.subscribers;
        if !events.messages.is_empty() {
            subscribers = match connection.publish(&progress.redis_key, &events).await {
                Ok(None) => return Ok(Round::MoreToDo),
                Ok(subscribers) => subscribers,
                Err(error) => return self.record_failure(&progress, error.to_string()).await,
            };
        }
        self.connection = Some(connection);
        if progress.error.is_some() {
            tracing::info!("Redis takes events again");
        }
        if subscribers == Some(0) && progress.subscribers != Some(0) {
            tracing::warn!("no bridge has subscribed to Redis, so events are lost");
        }
        let next = Progress { position: events.to, error: None, subscribers, ..progress.clone() };
        self.feed.advance(&progress, next).await.map(|()| round)
    }

    /// A connection that works, and how far Redis says that it has published.
    async fn connect(&mut self, progress: &Progress) -> redis::RedisResult<(Connection, Option<u64>)> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => Connection::open(&self.address, progress.subscribers.unwrap_or(0).max(1)).await?,
        };
        let position = connection.position(&progress.redis_key).await?;
        Ok((connection, position))
    }

    async fn read_after(&self, from: u64) -> Result<(Events, Round)> {
        let mut position = from;
        let Some(rows) = self.changes.read(position, ROWS_PER_ROUND).await? else {
            tracing::warn!("events have waited for Redis for over seven days, and are dropped");
            let to = self.changes.last_position().await?;
            return Ok((Events { from, to, messages: Vec::new() }, Round::MoreToDo));
        };
        let (mut events, mut round) =
            (Vec::new(), if rows.len() < ROWS_PER_ROUND { Round::CaughtUp } else { Round::MoreToDo });
        for row in &rows {
            events.extend(row.events_by_channel());
            position += 1;
            if events.len() >= EVENTS_PER_ROUND {
                round = Round::MoreToDo;
                break;
            }
        }
        let messages =
            if events.is_empty() { Vec::new() } else { self.access.read(ReadMessages(&events)).await? };
        Ok((Events { from, to: position, messages }, round))
    }

    async fn record_failure(&self, progress: &Progress, error: String) -> Result<Round> {
        if progress.error.is_none() {
            tracing::warn!(redis = ?self.address, ?error, "Redis does not take events; they wait");
            self.feed.advance(progress, Progress { error: Some(error), ..progress.clone() }).await?;
        }
        // Another replica may be able to reach it.
        self.access.database.release(LEASE).await.map(|()| Round::Failed)
    }
}
