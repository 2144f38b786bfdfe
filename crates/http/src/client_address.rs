use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use axum::http::HeaderMap;
use ipnet::IpNet;

/// Whom a request really came from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ClientAddress(pub(crate) IpAddr);

impl ClientAddress {
    /// Each proxy appends its peer to `X-Forwarded-For`, so the header is read from the right, and only for
    /// as long as the hop that wrote it is trusted.
    pub(crate) fn of(peer: IpAddr, headers: &HeaderMap, trusted_proxies: &[IpNet]) -> Self {
        let lines = headers.get_all("x-forwarded-for").iter().rev();
        let mut hops = lines.flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b',')).map(parse_hop);
        let mut client = peer.to_canonical();
        while trusted_proxies.iter().any(|range| range.contains(&client))
            && let Some(Some(hop)) = hops.next()
        {
            client = hop.to_canonical();
        }
        Self(client)
    }

    /// What limits go by. One IPv6 subscriber has a whole /64 to choose addresses from.
    pub(crate) fn subscriber(self) -> IpAddr {
        match self.0 {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            v4 => v4,
        }
    }
}

fn parse_hop(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?.trim();
    hop.parse().ok().or_else(|| hop.parse::<SocketAddr>().ok().map(|with_port| with_port.ip()))
}
