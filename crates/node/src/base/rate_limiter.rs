//! How often something may happen, for each name.

use std::{
    num::NonZeroU32,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use governor::{DefaultKeyedRateLimiter, Quota, clock::Clock};

/// Idle names are forgotten after this many charges, which bounds the table without a timer.
const CHARGES_BETWEEN_SWEEPS: usize = 65_536;

/// A token bucket for each key.
pub struct RateLimiter<K: Clone + Eq + std::hash::Hash> {
    buckets: DefaultKeyedRateLimiter<K>,
    charges: AtomicUsize,
}

impl<K: Clone + Eq + std::hash::Hash> RateLimiter<K> {
    /// Zero counts as one.
    pub fn new(per_second: u32, burst: u32) -> Self {
        let [per_second, burst] =
            [per_second, burst].map(|number| NonZeroU32::new(number).unwrap_or(NonZeroU32::MIN));
        Self {
            buckets: governor::RateLimiter::keyed(Quota::per_second(per_second).allow_burst(burst)),
            charges: AtomicUsize::new(1),
        }
    }

    /// Takes all of `amount`, or none and says how long to wait. `amount` has to be within the burst.
    pub fn charge(&self, key: &K, amount: usize) -> Result<(), Duration> {
        let Some(amount) = NonZeroU32::new(amount.try_into().unwrap_or(u32::MAX)) else { return Ok(()) };
        if self.charges.fetch_add(1, Relaxed).is_multiple_of(CHARGES_BETWEEN_SWEEPS) {
            self.buckets.retain_recent();
            self.buckets.shrink_to_fit();
        }
        let outcome = self.buckets.check_key_n(key, amount).map_err(|_| Duration::from_hours(24))?;
        outcome.map_err(|not_until| not_until.wait_time_from(self.buckets.clock().now()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_charge_is_taken_whole_or_not_at_all_and_keys_do_not_share() {
        let limiter = RateLimiter::new(1, 1000);
        assert!(limiter.charge(&"a", 600).is_ok());
        assert!(limiter.charge(&"a", 600).is_err());
        assert!(limiter.charge(&"a", 400).is_ok() && limiter.charge(&"b", 1000).is_ok());
    }
}
