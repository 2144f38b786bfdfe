//! Follows the change feed, and publishes its events in order.

use std::time::Duration;

use redis::RedisResult;
use tokio::time::sleep;

use super::{
    connection::Connection,
    messages::{Message, ReadMessages},
    progress::{EventFeed, Progress},
};
use crate::{
    access::AccessControl,
    base::{RedisAddress, Result, Tasks},
    engine::ChangeFeed,
};

const LEASE: &str = "event feed";

/// The position is stored after each round. After a kill, that round's events may be published again.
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
        if self.connection.is_none() {
            match Connection::open(&self.address, progress.error.is_some()).await {
                Ok(connection) => self.connection = Some(connection),
                Err(error) => return self.record_failure(&progress, error.to_string()).await,
            }
        }
        let (messages, position, round) = self.read_after(progress.position).await?;
        if let Err(error) = self.publish(&messages).await {
            return self.record_failure(&progress, error.to_string()).await;
        }
        if progress.error.is_some() {
            tracing::info!("Redis takes events again");
        }
        self.feed.advance(&progress, position, None).await.map(|()| round)
    }

    /// The next messages, and the position of their last row.
    async fn read_after(&self, mut position: u64) -> Result<(Vec<Message>, u64, Round)> {
        let Some(rows) = self.changes.read(position, ROWS_PER_ROUND).await? else {
            tracing::warn!("events have waited for Redis for over seven days, and are dropped");
            return Ok((Vec::new(), self.changes.last_position().await?, Round::MoreToDo));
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
        Ok((messages, position, round))
    }

    async fn publish(&mut self, messages: &[Message]) -> RedisResult<()> {
        let mut connection = self.connection.take().expect("the round has opened it");
        connection.publish(messages).await?;
        self.connection = Some(connection);
        Ok(())
    }

    async fn record_failure(&self, progress: &Progress, error: String) -> Result<Round> {
        if progress.error.is_none() {
            tracing::warn!(redis = ?self.address, ?error, "Redis does not take events; they wait");
            self.feed.advance(progress, progress.position, Some(error)).await?;
        }
        // Another replica may be able to reach it.
        self.access.database.release(LEASE).await.map(|()| Round::Failed)
    }
}
