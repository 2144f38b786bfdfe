//! What is owed to other servers (CIP-7 §4.2, CIP-4 §6, CIP-10 §5).
//!
//! A delivery is a job, queued by its commit's own transaction. Each peer has a queue.
//!
//! A strict queue would keep a post ahead of its delete, but one delivery that a peer keeps failing would then
//! hold up all behind it for a week. So one that fails while the peer is up steps back, and the order is kept another way: just before
//! it is sent, each is checked against the store, and what has been overtaken is dropped.

mod delivery;
mod held_back;
mod outcome;
mod queues;
mod sender;

pub(crate) use delivery::{DELIVERIES, Delivery, NewDelivery};
pub(crate) use held_back::{is_held_back, resend_held_back};
pub(crate) use queues::{queue_of, queues_of};
pub(crate) use sender::DeliverySender;
