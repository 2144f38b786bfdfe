//! Limits the number of open connections.

use std::{net::IpAddr, sync::Arc};

use ipnet::IpNet;

use super::{
    rate::RateLimit,
    usage::{Permit, UsageTracker},
};
use crate::base::client_address::ClientAddress;

/// Twice the realtime sockets.
const MAX_CONNECTIONS: usize = 32_768;

/// A campus behind one address stays below it.
const MAX_CONNECTIONS_PER_ADDRESS: usize = 2048;

/// Left for the store, for calls to peers and for a web app's files.
const SPARE_FILES: usize = 2048;

const USUAL_FILE_LIMIT: usize = 1024;

/// The ceilings on open connections. One that is past them is closed at once.
#[derive(Clone)]
pub struct ConnectionLimiter {
    connections: UsageTracker,
    max_connections: usize,
    /// Who has no ceiling of its own. `None` means everyone.
    exempt: Option<Arc<[IpNet]>>,
}

/// For a listener that only the operator can reach.
impl Default for ConnectionLimiter {
    fn default() -> Self {
        Self { connections: UsageTracker::default(), max_connections: MAX_CONNECTIONS, exempt: None }
    }
}

impl ConnectionLimiter {
    /// Also raises the process's limit on open files, which is often 1,024.
    pub(crate) fn for_public(rate_limit: Option<&RateLimit>, trusted_proxies: &[IpNet]) -> Self {
        let files = match rlimit::increase_nofile_limit((MAX_CONNECTIONS + SPARE_FILES) as u64) {
            Ok(files) => files as usize,
            Err(error) => {
                tracing::warn!(%error, "the limit on open files was not raised; assuming {USUAL_FILE_LIMIT}");
                USUAL_FILE_LIMIT
            }
        };
        let exempt = rate_limit.map(|limit| [&limit.exempt[..], trusted_proxies].concat().into());
        Self {
            max_connections: MAX_CONNECTIONS.min(files - SPARE_FILES.min(files / 4)),
            exempt,
            ..Self::default()
        }
    }

    pub(crate) fn open_connections(&self) -> usize {
        self.connections.total()
    }

    /// `None` if the connection is one too many.
    pub(crate) fn admit(&self, peer: IpAddr) -> Option<Permit> {
        let client = ClientAddress(peer.to_canonical());
        let is_exempt =
            self.exempt.as_ref().is_none_or(|ranges| ranges.iter().any(|range| range.contains(&client.0)));
        let usage = self.connections.usage(client);
        if usage.total >= self.max_connections || (usage.own >= MAX_CONNECTIONS_PER_ADDRESS && !is_exempt) {
            tracing::debug!(client = %client.0, own = usage.own, total = usage.total, "too many connections");
            return None;
        }
        Some(self.connections.acquire(Some(client), 1))
    }
}
