//! What the gateway changes in the headers that pass through it. All others stay as they are, since some are signed.

use std::net::IpAddr;

use axum::http::{
    HeaderMap, HeaderName, HeaderValue,
    header::{CONNECTION, COOKIE, EXPECT, HOST, UPGRADE},
    request::Parts,
};
use precast_node::Requester;

use crate::base::cookies;

const REQUESTER: &str = "cc-requester";
const REQUESTER_TAG: &str = "cc-requester-tag";
const FORWARDED_FOR: &str = "x-forwarded-for";

/// RFC 9110 §7.6.1, and the older ones of RFC 2616 §13.5.1.
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// No other upgrade passes. After one to HTTP/2 a client could send `cc-requester` itself.
pub(super) fn is_websocket(headers: &HeaderMap) -> bool {
    headers.get(UPGRADE).is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

pub(super) fn remove_hop_by_hop(headers: &mut HeaderMap, keeps_upgrade: bool) {
    let lists = headers.get_all(CONNECTION).iter().filter_map(|list| list.to_str().ok());
    let named = lists.flat_map(|list| list.split(',')).map(str::trim).chain(HOP_BY_HOP);
    for name in Vec::from_iter(named.filter_map(|name| name.parse::<HeaderName>().ok())) {
        headers.remove(name);
    }
    if keeps_upgrade {
        headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
        headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
    }
}

/// For a request from `peer` whose hop-by-hop headers are gone, and that still has the client's target.
pub(super) fn prepare_request(head: &mut Parts, requester: &Requester, peer: IpAddr, scheme: &'static str) {
    let headers = &mut head.headers;
    // HTTP/2 has the host in the target.
    if let Some(host) = head.uri.authority().and_then(|host| HeaderValue::from_str(host.as_str()).ok()) {
        headers.entry(HOST).or_insert(host);
    }
    // The listener answers it.
    headers.remove(EXPECT);
    set_requester(headers, requester);

    let cookies = headers.get_all(COOKIE).iter().flat_map(|line| line.as_bytes().split(|&byte| byte == b';'));
    let cookies = cookies.map(<[u8]>::trim_ascii).filter(|it| !it.starts_with(cookies::PREFIX.as_bytes()));
    let cookies = Vec::from_iter(cookies).join(&b"; "[..]);
    replace(headers, COOKIE.as_str(), &cookies);

    let peer = peer.to_canonical().to_string();
    let hops = headers.get_all(FORWARDED_FOR).iter().map(HeaderValue::as_bytes).chain([peer.as_bytes()]);
    let hops = Vec::from_iter(hops).join(&b", "[..]);
    replace(headers, FORWARDED_FOR, &hops);
    // Bridges build their URLs from it, and with precast's own TLS there is no proxy that would set it.
    headers.entry("x-forwarded-proto").or_insert(HeaderValue::from_static(scheme));
}

/// Add-ons believe these two, so no client's may pass, also not with the underscores that CGI reads as hyphens.
fn set_requester(headers: &mut HeaderMap, requester: &Requester) {
    let is_ours =
        |name: &&HeaderName| [REQUESTER, REQUESTER_TAG].contains(&&*name.as_str().replace('_', "-"));
    for name in Vec::from_iter(headers.keys().filter(is_ours).cloned()) {
        headers.remove(name);
    }
    if requester.ccid().is_ok() {
        let facts = requester.facts();
        replace(headers, REQUESTER, facts.to_string().as_bytes());
        replace(headers, REQUESTER_TAG, facts["tag"].as_str().unwrap_or_default().as_bytes());
    }
}

/// An empty value only removes the header.
pub(super) fn replace(headers: &mut HeaderMap, name: &'static str, value: &[u8]) {
    match HeaderValue::from_bytes(value) {
        Ok(value) if !value.is_empty() => headers.insert(name, value),
        _ => headers.remove(name),
    };
}
