//! Getting commits to others: deliveries to other servers, and realtime events to subscribers.

mod deliveries;
mod realtime;

pub(crate) use deliveries::{
    DELIVERIES, Delivery, DeliverySender, NewDelivery, is_held_back, queue_of, queues_of, resend_held_back,
};
pub use realtime::{Realtime, Subscription};
