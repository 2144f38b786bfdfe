//! Web push (RFC 8030), and the unread counter. `fanout/notifications.rs` queues the pushes and raises the counter.

mod device;
mod message;
mod sender;
mod subscriptions;
mod vapid;

pub use device::Device;
pub(crate) use sender::PushSender;
pub use subscriptions::PushSubscriptions;
pub(crate) use vapid::Vapid;
pub use vapid::VapidKey;
