//! Follows the change feed, and sends its events to this replica's subscribers.

use std::{sync::Arc, time::Duration};

use super::subscribers::Subscribers;
use crate::{
    access::AccessControl,
    base::{Error, Result},
    engine::{Announcement, ChangeFeed},
    fanout::redaction::Redaction,
    remote::Lookups,
};

/// Sockets get a turn to send after this many events.
const EVENTS_PER_TURN: usize = 64;
const ROWS_PER_READ: usize = 64;

/// A document whose policies are not there by then is left out, so that a slow host holds up no events.
const MAX_LOOKUP_WAIT: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub(super) struct Publisher {
    access: AccessControl,
    feed: ChangeFeed,
    subscribers: Subscribers,
    /// How far the feed has been sent. It stands still while nobody listens.
    pub(super) position: Arc<tokio::sync::Mutex<u64>>,
}

impl Publisher {
    pub(super) fn new(access: AccessControl, feed: ChangeFeed, subscribers: Subscribers) -> Self {
        Self { access, feed, subscribers, position: Arc::default() }
    }

    pub(super) async fn run(self) {
        let mut watcher = self.feed.watch();
        loop {
            match Error::catch_panic(self.send_new_events()).await {
                // An outage of the store only delays events.
                Ok(()) | Err(Error::StoreAway(_)) => {}
                Err(error) => {
                    error.log("events not sent");
                    // That is how subscribers learn that they have missed some.
                    self.subscribers.disconnect_all();
                }
            }
            watcher.wait().await;
        }
    }

    async fn send_new_events(&self) -> Result<()> {
        while self.subscribers.are_present() {
            let mut position = self.position.lock().await;
            let rows = self.feed.read(*position, ROWS_PER_READ).await?;
            let rows = rows.ok_or_else(|| Error::internal("some are no longer in the change feed"))?;
            for row in &rows {
                let heard = Vec::from_iter(
                    row.events_by_channel().filter(|(source, _)| self.subscribers.has_any(source)),
                );
                for events in heard.chunks(EVENTS_PER_TURN) {
                    self.send(events).await?;
                }
                *position += 1;
            }
            if rows.len() < ROWS_PER_READ {
                break;
            }
        }
        Ok(())
    }

    async fn send(&self, events: &[(&str, &Announcement)]) -> Result<()> {
        let redacted = loop {
            let lookups = Lookups::within(&self.access.database.remote, MAX_LOOKUP_WAIT);
            match self.access.read_with(lookups, Redaction(events)).await {
                // Starting the row again would send its earlier events twice.
                Err(Error::StoreAway(_)) => tokio::time::sleep(MAX_LOOKUP_WAIT).await,
                redacted => break redacted?,
            }
        };
        for event in redacted {
            let text = serde_json::to_string(&event).map_err(Error::internal)?.into();
            self.subscribers.send(&event.source, &text, false);
        }
        tokio::task::yield_now().await;
        Ok(())
    }
}
