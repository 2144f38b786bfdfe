//! The outbox (CIP-7 §4.2.1, CIP-4 §6).

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{Router, http::StatusCode};
use precast_node::PeerReport;
use precast_protocol::{Draft, SignedDocument};
use serde_json::json;

use super::LIKE;
use crate::harness::*;

/// Stands in for a site, keeps each commit's body, and answers it with what `answer` makes of that.
async fn replace(site: &Site, answer: fn(&str) -> (u16, &'static str)) -> Arc<Mutex<Vec<String>>> {
    let bodies = Arc::new(Mutex::new(Vec::new()));
    let (kept, discovery) = (bodies.clone(), site.guest().get("/.well-known/concrnt").await.text());
    let commit = async move |body: String| {
        kept.lock().unwrap().push(body.clone());
        let (status, retry_after) = answer(&body);
        (StatusCode::from_u16(status).unwrap(), [("retry-after", retry_after)], body)
    };
    let router = Router::new()
        .route("/api/v2/commit", axum::routing::post(commit))
        .route("/.well-known/concrnt", axum::routing::get(async move || discovery));
    site.wire.plug(&listen(router).await);
    bodies
}

async fn report(site: &Site, peer: &str) -> PeerReport {
    site.node.peers().list().await.unwrap().into_iter().find(|report| report.peer == peer).unwrap_or_default()
}

/// Waits until the peer has been found down, and gives the pause.
pub(super) async fn pause(site: &Site, peer: &str) -> Duration {
    let nanos = async || {
        report(site, peer).await.retry_at.map_or(0, |at| time(&at).unix_nanos() - site.now().unix_nanos())
    };
    eventually(async || nanos().await > 0).await;
    Duration::from_nanos(nanos().await as u64)
}

#[tokio::test]
async fn retries_send_the_same_bytes_back_off_to_an_hour_and_end_after_seven_days() {
    let [a, b, _] = network().await;
    let (alice, bodies) = (a.user().await, replace(&b, |_| (503, "")).await);
    alice.write(record(&alice.key("post")).distribute("cckv://b.test/timeline")).await;
    for seconds in [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 3600, 3600] {
        assert_eq!(pause(&a, "b.test").await, Duration::from_secs(seconds));
        a.advance(Duration::from_secs(seconds));
    }
    pause(&a, "b.test").await;
    let first = bodies.lock().unwrap()[0].clone();
    assert_eq!(*bodies.lock().unwrap(), vec![first; 15]);

    a.advance(Duration::from_hours(7 * 24));
    a.delivered().await;
    assert!(
        json!(a.node.peers().given_up(None).await.unwrap())[0]["error"]
            .as_str()
            .unwrap()
            .contains("seven days")
    );
    assert_eq!(bodies.lock().unwrap().len(), 15);
}

#[tokio::test]
async fn retry_after_is_honoured() {
    let [a, b, _] = network().await;
    let alice = a.user().await;
    replace(&b, |_| (429, "7200")).await;
    alice.write(record(&alice.key("post")).distribute("cckv://b.test/timeline")).await;
    assert_eq!(pause(&a, "b.test").await, Duration::from_hours(2));
}

#[tokio::test]
async fn a_delivery_that_keeps_failing_holds_up_no_other_and_a_refused_one_can_be_retried() {
    let [a, b, _] = network().await;
    let (alice, (bob, timeline)) = (a.user().await, b.resident().await);
    a.meet(&bob).await;
    let bodies = replace(&b, |body| {
        (
            if body.contains("/poison") {
                500
            } else if body.contains("/refused") {
                403
            } else {
                200
            },
            "",
        )
    })
    .await;
    for name in ["poison", "refused", "fine"] {
        alice.write(record(&alice.key(name)).distribute(&timeline)).await;
    }
    eventually(async || report(&a, "b.test").await.delivered_at.is_some()).await;
    let peer = report(&a, "b.test").await;
    assert_eq!((peer.state, peer.backlog, peer.given_up, bodies.lock().unwrap().len()), ("up", 1, 1, 3));

    b.plug_in();
    assert_eq!(a.node.peers().retry(Some("b.test")).await.unwrap(), 1);
    // An attempt can meet the connection that has just been broken, and its pause would not end on this clock.
    eventually(async || {
        a.node.peers().retry(Some("b.test")).await.is_ok() && report(&a, "b.test").await.backlog == 0
    })
    .await;
    assert_eq!(bob.timeline(&timeline).await, [alice.key("refused"), alice.key("poison")]);
}

#[tokio::test]
async fn whatever_happens_while_a_peer_is_down_it_ends_with_what_is_true() {
    let [a, b, _] = network().await;
    let (alice, (bob, timeline)) = (a.user().await, b.resident().await);
    a.meet(&bob).await;
    let post = async |path: &str| alice.write(record(&alice.key(path)).distribute(&timeline)).await;
    for path in ["deleted", "back", "range/1", "range/2/deep", "range2"] {
        post(path).await;
    }
    a.delivered().await;

    b.wire.unplug();
    alice.delete(&alice.key("back")).await.expect(200);
    pause(&a, "b.test").await;
    post("back").await;
    post("fleeting").await;
    for path in ["fleeting", "deleted", "range*"] {
        alice.delete(&alice.key(path)).await.expect(200);
    }
    b.wire.take_requests();
    b.plug_in();
    a.advance(Duration::from_secs(5));
    a.delivered().await;
    assert_eq!(bob.timeline(&timeline).await, [alice.key("back"), alice.key("range2")]);
    assert_eq!(b.wire.commits_carried(), 4, "a post, and each delete once");
}

#[tokio::test]
async fn a_range_too_large_for_one_body_is_swept_whole() {
    let [a, b, _] = network().await;
    let (alice, (bob, timeline)) = (a.user().await, b.resident().await);
    a.meet(&bob).await;
    for number in 0..36 {
        alice
            .write(
                Draft::record(alice.key(&format!("posts/{number}")), "x".repeat(31_000))
                    .distribute(&timeline),
            )
            .await;
    }
    a.delivered().await;
    assert_eq!(bob.timeline(&timeline).await.len(), 36);
    alice.delete(&alice.key("posts/*")).await.expect(200);
    a.delivered().await;
    assert_eq!(bob.timeline(&timeline).await.len(), 0);
}

#[tokio::test]
async fn a_delivery_waits_for_an_owner_whose_server_is_not_known_yet() {
    let [a, b, _] = network().await;
    let (alice, (bob, timeline)) = (a.user().await, b.resident().await);
    alice.write(record(&alice.key("post")).distribute(&timeline)).await;
    let wait = pause(&a, bob.ccid()).await;
    a.meet(&bob).await;
    a.advance(wait);
    eventually(async || bob.timeline(&timeline).await == [alice.key("post")]).await;
}

#[tokio::test]
async fn undoing_a_like_does_not_send_a_locked_post_to_the_likers_server() {
    let [a, b, _] = network().await;
    let [alice, mallory] = a.users().await;
    let bodies = replace(&b, |_| (200, "")).await;
    for (post, is_bundled) in
        [(record(&alice.key("open")), true), (record(&alice.key("locked")).policy(private()), false)]
    {
        let uri = alice.write(post).await.cckv.unwrap();
        let like =
            mallory.write(Draft::association(&uri, LIKE, json!({})).distribute("cckv://b.test/mine")).await;
        a.delivered().await;
        mallory.delete(like.ccfs.as_ref().unwrap()).await.expect(200);
        a.delivered().await;
        let delete: SignedDocument = serde_json::from_str(bodies.lock().unwrap().last().unwrap()).unwrap();
        assert!(delete.references.contains_key(like.ccfs.as_ref().unwrap()));
        assert_eq!(delete.references.contains_key(&uri), is_bundled);
    }
}

#[tokio::test]
async fn a_delivery_outlasts_an_outage_of_the_server_that_has_its_authors_subkey() {
    let [a, b, c] = network().await;
    let ((alice, _), (bob, timeline), (carol, _)) =
        (a.resident().await, b.resident().await, c.resident().await);
    a.meet(&bob).await;
    alice.put(&["post"]).await;
    b.wire.unplug();
    a.commit(
        &carol.introduce(Draft::association(alice.key("post"), LIKE, json!({})).distribute(&timeline)).await,
    )
    .await
    .expect(200);
    let wait = pause(&a, "b.test").await;

    c.wire.unplug();
    b.plug_in();
    a.advance(wait);
    eventually(async || report(&a, "b.test").await.error.is_some_and(|error| error.contains("c.test"))).await;
    assert_eq!(report(&a, "b.test").await.state, "up");
    c.plug_in();
    a.advance(Duration::from_secs(11));
    eventually(async || bob.timeline(&timeline).await.len() == 1).await;
}

#[tokio::test]
async fn a_stored_delivery_that_does_not_parse_is_given_up_and_holds_up_no_other() {
    let [a, b, _] = network().await;
    let (alice, (bob, timeline)) = (a.user().await, b.resident().await);
    a.meet(&bob).await;
    const DELIVERIES: u8 = 6;
    a.set_rows(DELIVERIES, [("b.test 0000000000000000001 damaged".into(), "{".into())]).await;
    alice.write(record(&alice.key("post")).distribute(&timeline)).await;
    a.delivered().await;
    assert_eq!(bob.timeline(&timeline).await, [alice.key("post")]);
    let given_up = json!(a.node.peers().given_up(None).await.unwrap());
    assert_eq!(given_up[0]["error"], "the stored delivery does not parse");
}

#[tokio::test]
async fn a_retry_during_an_attempt_is_not_undone_when_that_fails() {
    let [a, b, _] = network().await;
    let alice = a.user().await;
    let (arrivals, mut arrived) = tokio::sync::mpsc::unbounded_channel();
    let (answers, discovery) =
        (Arc::new(tokio::sync::Notify::new()), b.guest().get("/.well-known/concrnt").await.text());
    let may_answer = answers.clone();
    let commit = async move || {
        arrivals.send(()).unwrap();
        may_answer.notified().await;
        (StatusCode::SERVICE_UNAVAILABLE, [("retry-after", "7200")])
    };
    let router = Router::new()
        .route("/api/v2/commit", axum::routing::post(commit))
        .route("/.well-known/concrnt", axum::routing::get(async move || discovery));
    b.wire.plug(&listen(router).await);

    alice.write(record(&alice.key("post")).distribute("cckv://b.test/timeline")).await;
    arrived.recv().await.unwrap();
    a.node.peers().retry(Some("b.test")).await.unwrap();
    answers.notify_one();
    // The clock stands still, so only the retry can make it due.
    eventually(async || arrived.try_recv().is_ok()).await;
}
