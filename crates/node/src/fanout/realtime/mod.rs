//! Realtime (CIP-11). A commit's events go into the change feed. One task on each replica follows that, hides from
//! each event what a guest may not read, and hands the same text to every subscriber.

mod publisher;
mod relay;
mod subscribers;
mod subscriptions;

pub use subscriptions::{Realtime, Subscription};
