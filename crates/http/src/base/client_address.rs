//! The address that a request came from, also through proxies.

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

    /// The address that limits are counted under. One IPv6 subscriber has a whole /64 to choose addresses from.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(peer: &str, forwarded_for: &str, expected: &str) {
        let mut headers = HeaderMap::new();
        headers.insert("x-forwarded-for", forwarded_for.parse().unwrap());
        let client = ClientAddress::of(peer.parse().unwrap(), &headers, &["10.0.0.0/8".parse().unwrap()]);
        assert_eq!(client.0.to_string(), expected);
    }

    #[test]
    fn the_header_is_believed_only_as_far_as_trusted_proxies_wrote_it() {
        check("192.0.2.1", "192.0.2.2", "192.0.2.1");
        check("10.0.0.1", "192.0.2.3, 192.0.2.2, 10.0.0.2", "192.0.2.2");
        check("::ffff:10.0.0.1", "192.0.2.2:4000", "192.0.2.2");
        check("10.0.0.1", "192.0.2.2, unknown", "10.0.0.1");
    }

    #[test]
    fn an_ipv6_subscriber_is_a_whole_64() {
        let client = ClientAddress("2001:db8:1:2:3:4:5:6".parse().unwrap());
        assert_eq!(client.subscriber().to_string(), "2001:db8:1:2::");
    }
}
