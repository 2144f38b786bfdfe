use std::{net::IpAddr, sync::Arc};

use ipnet::IpNet;

use crate::{
    Options,
    client_address::ClientAddress,
    ledger::{Ledger, Share},
};

/// Twice the realtime sockets.
const MAX_CONNECTIONS: usize = 32_768;

/// A campus behind one address stays below it.
const MAX_CONNECTIONS_OF_ONE: usize = 2048;

/// Left for the store, for calls to peers and for a web app's files.
const SPARE_FILES: usize = 2048;

/// The ceilings on open connections. One that is past them is closed at once.
#[derive(Clone)]
pub struct Door {
    connections: Ledger,
    max_connections: usize,
    /// Who has no ceiling of its own. `None` means everyone.
    exempt: Option<Arc<[IpNet]>>,
}

/// For a listener that only the operator can reach.
impl Default for Door {
    fn default() -> Self {
        Self { connections: Ledger::default(), max_connections: MAX_CONNECTIONS, exempt: None }
    }
}

impl Door {
    /// Also raises the process's limit on open files, which is often 1,024.
    pub(crate) fn for_public(options: &Options) -> Self {
        let files =
            rlimit::increase_nofile_limit((MAX_CONNECTIONS + SPARE_FILES) as u64).unwrap_or(1024) as usize;
        let exempt = options
            .rate_limit
            .as_ref()
            .map(|limit| [&limit.exempt[..], &options.trusted_proxies].concat().into());
        Self {
            max_connections: MAX_CONNECTIONS.min(files - SPARE_FILES.min(files / 4)),
            exempt,
            ..Self::default()
        }
    }

    pub(crate) fn open_connections(&self) -> usize {
        self.connections.total()
    }

    pub(super) fn enter(&self, peer: IpAddr) -> Option<Share> {
        let client = ClientAddress(peer.to_canonical());
        let is_exempt =
            self.exempt.as_ref().is_none_or(|ranges| ranges.iter().any(|range| range.contains(&client.0)));
        let held = self.connections.held(client);
        if held.total >= self.max_connections || (held.own >= MAX_CONNECTIONS_OF_ONE && !is_exempt) {
            tracing::debug!(client = %client.0, own = held.own, total = held.total, "too many connections");
            return None;
        }
        Some(self.connections.take(client, 1))
    }
}
