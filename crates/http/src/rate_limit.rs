use std::{net::IpAddr, num::NonZeroU32};

use ipnet::IpNet;
use precast_node::Budget;

use crate::{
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

pub(crate) struct Limiter(Option<(Budget<IpAddr>, Vec<IpNet>)>);

impl Limiter {
    pub(crate) fn new(limit: Option<RateLimit>) -> Self {
        Self(limit.map(|limit| (Budget::new(limit.per_second.get(), limit.burst.get()), limit.exempt)))
    }

    /// Charges for all of `requests` or for none.
    pub(crate) fn charge(&self, client: ClientAddress, requests: usize) -> ApiResult<()> {
        match &self.0 {
            Some((budget, exempt)) if !exempt.iter().any(|range| range.contains(&client.0)) => budget
                .charge(&client.subscriber(), requests)
                .map_err(|wait| ApiError::RateLimited("too many requests".into(), wait)),
            _ => Ok(()),
        }
    }
}
