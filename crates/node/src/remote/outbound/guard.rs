//! Which addresses count as public. The check is made on the addresses that are about to be connected to,
//! since a name can be made to resolve differently a moment after it was checked.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::LazyLock,
};

use ipnet::IpNet;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

/// The ranges that IANA's special-purpose registries list as not globally reachable, with multicast and the
/// IPv6 tunnels that can wrap any IPv4 address.
const RESERVED: [&str; 18] = [
    "0.0.0.0/8",
    "10.0.0.0/8",
    "100.64.0.0/10",
    "127.0.0.0/8",
    "169.254.0.0/16",
    "172.16.0.0/12",
    "192.0.0.0/24",
    "192.0.2.0/24",
    "192.88.99.0/24",
    "192.168.0.0/16",
    "198.18.0.0/15",
    "198.51.100.0/24",
    "203.0.113.0/24",
    "224.0.0.0/3",
    "2001::/23",
    "2001:db8::/32",
    "2002::/16",
    "3fff::/20",
];

pub(super) fn is_public(address: IpAddr) -> bool {
    static RANGES: LazyLock<[IpNet; RESERVED.len()]> =
        LazyLock::new(|| RESERVED.map(|range| range.parse().expect("the ranges above are well formed")));
    match address.to_canonical() {
        // NAT64 is how a host with only IPv6 reaches IPv4.
        IpAddr::V6(v6) if v6.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            is_public(Ipv4Addr::from_bits(v6.to_bits() as u32).into())
        }
        // Only 2000::/3 is global unicast.
        IpAddr::V6(v6) if v6.segments()[0] >> 13 != 1 => false,
        address => !RANGES.iter().any(|range| range.contains(&address)),
    }
}

/// An address written into a URL never reaches the resolver.
pub(super) fn names_private_address(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => !is_public(address.into()),
        Some(Host::Ipv6(address)) => !is_public(address.into()),
        _ => false,
    }
}

/// The system's resolver, less every address that is not public.
pub(super) struct PublicOnly;

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let public: Vec<SocketAddr> = found.filter(|address| is_public(address.ip())).collect();
            if public.is_empty() {
                return Err("the name has no public address".into());
            }
            Ok(Box::new(public.into_iter()) as Addrs)
        })
    }
}
