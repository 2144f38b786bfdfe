use std::{
    net::{IpAddr, Ipv6Addr},
    num::NonZeroU32,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter, clock::Clock};
use ipnet::IpNet;

use crate::{
    client_address::ClientAddress,
    error::{ApiError, ApiResult},
};

/// Idle addresses are forgotten after this many charges, which bounds the table without a timer.
const CHARGES_BETWEEN_SWEEPS: usize = 65_536;

/// How many requests one address may make. Each part of a batch counts as one.
#[derive(Clone, Debug)]
pub struct RateLimit {
    /// The sustained rate.
    pub per_second: NonZeroU32,
    /// How many may come at once.
    pub burst: NonZeroU32,
    /// Addresses that are never limited.
    pub exempt: Vec<IpNet>,
}

pub(crate) struct Limiter {
    buckets: Option<(DefaultKeyedRateLimiter<IpAddr>, Vec<IpNet>)>,
    charges: AtomicUsize,
}

impl Limiter {
    pub(crate) fn new(limit: Option<RateLimit>) -> Self {
        let buckets = |limit: RateLimit| {
            (RateLimiter::keyed(Quota::per_second(limit.per_second).allow_burst(limit.burst)), limit.exempt)
        };
        Self { buckets: limit.map(buckets), charges: AtomicUsize::new(1) }
    }

    /// Charges for all of `requests` or for none.
    pub(crate) fn charge(&self, ClientAddress(client): ClientAddress, requests: usize) -> ApiResult<()> {
        let requests = NonZeroU32::new(requests.try_into().unwrap_or(u32::MAX));
        let (Some((buckets, exempt)), Some(requests)) = (&self.buckets, requests) else { return Ok(()) };
        if exempt.iter().any(|range| range.contains(&client)) {
            return Ok(());
        }
        if self.charges.fetch_add(1, Relaxed).is_multiple_of(CHARGES_BETWEEN_SWEEPS) {
            buckets.retain_recent();
            buckets.shrink_to_fit();
        }
        match buckets.check_key_n(&subscriber(client), requests) {
            Ok(Ok(())) => Ok(()),
            Ok(Err(not_until)) => Err(ApiError::RateLimited(not_until.wait_time_from(buckets.clock().now()))),
            Err(burst) => Err(ApiError::TooLarge(format!("this server allows {} requests at once", burst.0))),
        }
    }
}

/// One IPv6 subscriber has a whole /64 to choose addresses from.
fn subscriber(client: IpAddr) -> IpAddr {
    match client {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        v4 => v4,
    }
}
