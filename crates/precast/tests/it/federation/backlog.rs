//! How many waiting deliveries go to a peer at once, and in what order.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Router,
    body::{Body, to_bytes},
    extract::Request,
    http::{Response, StatusCode},
    response::IntoResponse,
};
use precast_node::{PeerLimits, Rate};
use precast_protocol::{Draft, endpoint};
use serde_json::json;

use super::{LIKE, delivery::pause};
use crate::harness::*;

/// Posts that wait for `b`, which has been tried in vain several times. Gives their keys in order.
async fn backlog(a: &Site, b: &Site, timeline: &str, count: usize) -> Vec<String> {
    let (alice, _) = a.resident().await;
    b.wire.unplug();
    let keys = Vec::from_iter((0..count).map(|number| alice.key(&format!("posts/{number}"))));
    for key in &keys {
        alice.write(record(key).distribute(timeline)).await;
    }
    for _ in 0..3 {
        a.advance(pause(a, "b.test").await);
    }
    pause(a, "b.test").await;
    b.wire.take_requests();
    keys
}

async fn drain(a: &Site) {
    a.advance(Duration::from_mins(1));
    a.delivered().await;
}

/// The targets of a timeline's rows, in the order in which they were stored.
async fn arrivals(owner: &User) -> Vec<String> {
    let export = owner.get("/api/v2/repository").await.expect(200).text();
    let href = |line: &str| {
        serde_json::from_str::<serde_json::Value>(line).unwrap()["proof"]["href"].as_str().map(str::to_owned)
    };
    export.lines().filter_map(href).collect()
}

/// Puts a proxy in front of a site, which is given each request's path and body, and the site's answer to come.
async fn intercept<F>(
    site: &Site,
    proxy: impl Fn(String, String, Server) -> F + Clone + Send + Sync + 'static,
) where
    F: Future<Output = Option<Response<Body>>> + Send,
{
    let server = site.server.clone();
    let answer = async move |request: Request| {
        let (head, body) = request.into_parts();
        let body = to_bytes(body, usize::MAX).await.unwrap();
        match proxy(head.uri.path().into(), String::from_utf8_lossy(&body).into(), server.clone()).await {
            Some(response) => response,
            None => server.call(Request::from_parts(head, body.into())).await,
        }
    };
    site.wire.plug(&listen(Router::new().fallback(answer)).await);
}

#[tokio::test]
async fn a_backlog_goes_to_precast_in_a_batch_and_in_order() {
    let [a, b, _] = network().await;
    let (bob, timeline) = b.resident().await;
    a.meet(&bob).await;
    let keys = backlog(&a, &b, &timeline, 40).await;
    // With a subscriber, each row has its target fetched.
    let mut subscription = b.node.realtime().subscribe(true).unwrap();
    b.node.realtime().listen(&mut subscription, &[&timeline]).await.unwrap();
    b.plug_in();
    drain(&a).await;
    assert_eq!(arrivals(&bob).await, keys);
    let mut requests = b.wire.take_requests();
    requests.retain(|request| request.starts_with("POST"));
    assert_eq!(requests, ["POST /api/v2/commit", "POST /api/v2/batch"]);
    assert!(a.wire.take_requests().len() < 10, "the targets are fetched together");
    for _ in &keys {
        assert!(subscription.next().await.unwrap().contains("the text of"));
    }
}

#[tokio::test]
async fn a_refused_part_is_sent_once_more_alone() {
    let [a, b, _] = network().await;
    let ((bob, timeline), alice) = (b.resident().await, a.user().await);
    a.meet(&bob).await;
    let mut keys = backlog(&a, &b, &timeline, 3).await;
    alice.write(record(&alice.key("refused")).distribute(bob.key("closed"))).await;
    b.plug_in();
    drain(&a).await;
    assert_eq!((b.wire.commits_carried(), a.node.peers().given_up(None).await.unwrap().len()), (5, 1));

    // A proxy that lets no batch through.
    keys.extend(backlog(&a, &b, &timeline, 5).await);
    intercept(&b, async |path, _, _| {
        path.ends_with("batch").then(|| StatusCode::BAD_REQUEST.into_response())
    })
    .await;
    drain(&a).await;
    assert_eq!(arrivals(&bob).await, keys);
}

#[tokio::test]
async fn the_parts_past_a_peers_limit_wait_and_are_not_sent_alone() {
    let limits =
        PeerLimits { commits: Rate { per_second: 1, burst: 6 }, newcomers: Rate { per_second: 9, burst: 9 } };
    let [a, b, _] = network_with(Config { peer_limits: Some(limits), ..Config::default() }).await;
    let (bob, timeline) = b.resident().await;
    a.meet(&bob).await;
    backlog(&a, &b, &timeline, 30).await;
    b.plug_in();
    a.advance(Duration::from_mins(1));
    assert!(pause(&a, "b.test").await < Duration::from_secs(10), "it is paused once, and not for each part");
    assert_eq!((b.wire.commits_carried(), a.node.peers().given_up(None).await.unwrap().len()), (30, 0));
}

#[tokio::test]
async fn another_server_gets_unrelated_deliveries_side_by_side_and_no_batch() {
    let [a, b, _] = network().await;
    let (log, timeline) = (Arc::new(Mutex::new(Vec::new())), "cckv://b.test/timeline");
    let (seen, all_four) = (log.clone(), Arc::new(tokio::sync::Barrier::new(4)));
    let keys = backlog(&a, &b, timeline, 5).await;
    let liker = a.user().await;
    liker.write(Draft::association(&keys[4], LIKE, json!({}))).await;
    intercept(&b, move |path, body, server| {
        let (log, all_four) = (seen.clone(), all_four.clone());
        async move {
            if path == "/.well-known/concrnt" {
                return Some(
                    server
                        .guest()
                        .get(&path)
                        .await
                        .text()
                        .replace(endpoint::JSON_BATCH, "other")
                        .into_response(),
                );
            }
            let is_like = body.contains(LIKE);
            // The first goes alone, to see whether the peer is back.
            if path.ends_with("commit") && !is_like && !log.lock().unwrap().is_empty() {
                all_four.wait().await;
            }
            path.ends_with("commit").then(|| {
                log.lock().unwrap().push(is_like);
                body.into_response()
            })
        }
    })
    .await;
    drain(&a).await;
    assert_eq!(*log.lock().unwrap(), [false, false, false, false, false, true], "the like follows its post");
}

#[tokio::test]
async fn a_verified_commit_from_a_paused_peer_ends_its_pause() {
    let [a, b, _] = network().await;
    let ((alice, hers), (bob, his)) = (a.resident().await, b.resident().await);
    a.meet(&bob).await;
    b.meet(&alice).await;
    let keys = backlog(&a, &b, &his, 2).await;
    b.plug_in();
    let mut forged = bob.sign(Draft::association(&hers, LIKE, json!({})));
    let paused_for = pause(&a, "b.test").await;
    forged.document.push(' ');
    a.commit(&forged).await.expect(400);
    assert_eq!(pause(&a, "b.test").await, paused_for);

    bob.write(record(&bob.key("post")).distribute(&hers)).await;
    // The clock all but stands still.
    eventually(async || arrivals(&bob).await == keys).await;
}

#[tokio::test]
async fn a_request_gives_up_on_its_lookups_before_a_go_peer_gives_up_on_it() {
    let [a, b, _] = network().await;
    let ((alice, _), bob) = (a.resident().await, b.user().await);
    // A lookup may take three seconds, so this one succeeds, and only its first caller has gone.
    let late = async |_, _, _| {
        tokio::time::sleep(Duration::from_millis(2750)).await;
        None
    };
    intercept(&b, late).await;
    let like = bob.introduce(Draft::association(alice.key("timeline"), LIKE, json!({}))).await;
    a.commit(&like).await.expect_error(429, "could not be asked");
}
