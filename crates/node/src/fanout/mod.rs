//! Getting commits to others: deliveries to other servers, and realtime events to subscribers.

mod deliveries;
mod notifications;
mod realtime;
mod redaction;

pub(crate) use deliveries::{
    DELIVERIES, Delivery, DeliverySender, NewDelivery, is_held_back, queue_of, queues_of, resend_held_back,
};
pub(crate) use notifications::{PUSHES, Push, UNREAD, WATCHERS, notification_effects, source_of};
pub use realtime::{Realtime, Subscription};
pub(crate) use redaction::Redaction;
