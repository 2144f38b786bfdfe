//! What stands in front of every route.

use std::net::SocketAddr;

use axum::extract::ConnectInfo;
use precast_http::RateLimit;

use crate::harness::*;

const QUERY: &str = "/api/v2/query?prefix=c";

/// One request a second comes back, which is too slow to matter here.
async fn limited(burst: u32) -> Server {
    let mut config = Config::default();
    let (per_second, burst) = (1.try_into().unwrap(), burst.try_into().unwrap());
    config.options.rate_limit =
        Some(RateLimit { per_second, burst, exempt: vec!["192.0.2.0/24".parse().unwrap()] });
    config.options.trusted_proxies = vec!["10.0.0.0/8".parse().unwrap()];
    Server::with(config).await
}

#[tokio::test]
async fn parts_are_charged_first_so_that_429_means_nothing_ran() {
    let alice = limited(1100).await.user().await;
    let mut messages = vec![get_message(QUERY); 1000];
    alice.batch(&messages).await;
    messages[0] = commit_message(&alice.sign(record(&alice.key("a"))));

    let refused = alice.raw_batch(batch_body(&messages)).await;
    assert!((800..=1000).contains(&refused.header("retry-after").unwrap().parse::<u32>().unwrap()));
    assert_eq!(refused.header("access-control-allow-origin"), Some("*"));
    refused.expect_error(429, "too many requests");
    alice.resolve(&alice.key("a")).await.expect(404);
}

#[tokio::test]
async fn each_address_has_its_own_limit_and_only_trusted_proxies_may_name_it() {
    let server = limited(150).await;
    let guest = server.guest();
    // The addresses are only attached to the requests. Nothing is sent anywhere.
    let batch_from = async |peer: &str, forwarded: &str| {
        let mut request = guest.batch_request(batch_body(&vec![get_message("/"); 140]));
        request.extensions_mut().insert(ConnectInfo(SocketAddr::new(peer.parse().unwrap(), 1)));
        request.headers_mut().insert("x-forwarded-for", forwarded.parse().unwrap());
        server.send(request).await.status
    };
    for (peer, forwarded, status) in [
        ("203.0.113.1", "", 200),
        ("203.0.113.1", "203.0.113.2", 429),
        ("::ffff:203.0.113.1", "192.0.2.1", 429),
        ("10.0.0.1", "203.0.113.2, 203.0.113.1:99, 10.0.0.2", 429),
        ("10.0.0.1", "203.0.113.1, 203.0.113.2", 200),
        ("2001:db8::1", "", 200),
        ("2001:db8::2", "", 429),
        ("192.0.2.1", "", 200),
        ("10.0.0.1", "192.0.2.1", 200),
    ] {
        assert_eq!(batch_from(peer, forwarded).await, status, "{peer} for {forwarded}");
    }
}

#[tokio::test]
async fn discovery_is_never_limited() {
    let guest = limited(1).await.guest();
    eventually(async || guest.get(QUERY).await.status == 429).await;
    guest.get("/.well-known/concrnt").await.expect(200);
}

#[tokio::test]
async fn any_origin_may_call_and_read_the_link() {
    let guest = Server::start().await.guest();
    for path in [QUERY, "/api/v2/batch", "/.well-known/concrnt"] {
        let request = (guest.request("OPTIONS", path).header("origin", "https://app.test"))
            .header("access-control-request-method", "POST")
            .header("access-control-request-headers", "authorization,content-type,captcha");
        let preflight = guest.server.send(request.body("").unwrap()).await.expect(200);
        assert_eq!(preflight.header("access-control-allow-origin"), Some("*"));
        assert_eq!(
            preflight.header("access-control-allow-headers"),
            Some("authorization,content-type,captcha")
        );
    }
    assert!(guest.get(QUERY).await.header("access-control-expose-headers").unwrap().contains("link"));
    guest.get("/api/v3").await.expect_error(404, "/.well-known/concrnt");
}
