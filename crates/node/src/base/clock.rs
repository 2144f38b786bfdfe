//! The time, and how far a document's own time may be from it.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use precast_protocol::Time;

/// A commit may be dated this far back (CIP-3 §3.4).
pub(crate) const BACKDATE_WINDOW: Duration = Duration::from_hours(7 * 24);

/// The official client uses a token up to its last second, and clocks differ.
pub(crate) const CLOCK_LEEWAY: Duration = Duration::from_secs(60);

/// Tells the time. It is passed in so that tests can set it.
#[derive(Clone)]
pub struct Clock(Arc<dyn Fn() -> Time + Send + Sync>);

impl Clock {
    /// The machine's clock.
    pub fn system() -> Self {
        Self::new(|| SystemTime::now().into())
    }

    /// A clock that asks `now`.
    pub fn new(now: impl Fn() -> Time + Send + Sync + 'static) -> Self {
        Self(Arc::new(now))
    }

    /// The time.
    pub fn now(&self) -> Time {
        (self.0)()
    }
}
