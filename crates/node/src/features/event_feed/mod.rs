//! Publishes events to Redis, where the bridges to other networks listen.
//!
//! The Go reference server publishes as it commits, and loses what Redis does not take. Here one replica follows the
//! change feed and stores how far it has come, so no commit waits and an outage only delays events.

mod connection;
mod messages;
mod progress;
mod publisher;

pub use progress::{EventFeed, EventFeedState};
pub(crate) use publisher::Publisher as EventFeedPublisher;
