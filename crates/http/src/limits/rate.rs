//! Limits the requests a second of each address.

use std::{net::IpAddr, num::NonZeroU32};

use ipnet::IpNet;

use crate::base::{
    client_address::ClientAddress,
    error::{ApiError, ApiResult},
};

/// How many requests one address may make. Each part of a batch counts as one.
#[derive(Clone, Debug)]
pub struct RateLimit {
    /// The sustained rate.
    pub per_second: NonZeroU32,
    /// How many may come at once: at least a full batch.
    pub burst: NonZeroU32,
    /// Addresses that are never limited.
    pub exempt: Vec<IpNet>,
}

pub(crate) struct RateLimiter {
    /// `None` if rate limits are off.
    budget: Option<precast_node::RateLimiter<IpAddr>>,
    exempt: Vec<IpNet>,
}

impl RateLimiter {
    pub(crate) fn new(limit: Option<RateLimit>) -> Self {
        let budget = limit
            .as_ref()
            .map(|limit| precast_node::RateLimiter::new(limit.per_second.get(), limit.burst.get()));
        Self { budget, exempt: limit.map(|limit| limit.exempt).unwrap_or_default() }
    }

    /// Charges for all of `requests` or for none.
    pub(crate) fn charge(&self, client: ClientAddress, requests: usize) -> ApiResult<()> {
        let Some(budget) = &self.budget else { return Ok(()) };
        if self.exempt.iter().any(|range| range.contains(&client.0)) {
            return Ok(());
        }
        let charged = budget.charge(&client.subscriber(), requests);
        charged.map_err(|wait| ApiError::RateLimited("too many requests".into(), wait))
    }
}
