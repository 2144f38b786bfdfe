//! Stacks that reach to other servers (CIP-12 §5.3 and §4.2.5).

use std::time::Duration;

use precast_protocol::Draft;
use serde_json::{Value, json};

use super::FOLLOW;
use crate::harness::*;

#[tokio::test]
async fn a_remote_community_governs_its_posts_through_an_outage_a_restart_and_its_deletion() {
    let [a, b, _] = network().await;
    let ([alice, member, stranger], bob) = (a.users().await, b.user().await);
    let club = "cckv://b.test/club";
    bob.write(record(club).policy(naming("t/restrict-read-write", &[&alice, &member]))).await;
    alice.write(record(&alice.key("post")).distribute(club)).await;
    let check = async |server: &Server, statuses: [u16; 2]| {
        for (reader, status) in [&member, &stranger].into_iter().zip(statuses) {
            reader.visiting(server).resolve(&alice.key("post")).await.expect(status);
        }
    };
    check(&a, [200, 403]).await;

    bob.write(record(club).policy(naming("t/restrict-read-write", &[&alice, &stranger]))).await;
    a.advance(Duration::from_secs(61));
    eventually(async || member.resolve(&alice.key("post")).await.status == 403).await;

    bob.delete(club).await.expect(200);
    for is_down in [false, true] {
        if is_down {
            b.wire.unplug();
        }
        let restarted = a.restarted(a.config.clone()).await;
        for _ in 0..3 {
            a.advance(Duration::from_mins(11));
            check(&a, [403, 200]).await;
            check(&restarted, [403, 200]).await;
        }
    }
}

#[tokio::test]
async fn a_page_asks_a_peer_about_all_its_timelines_at_once() {
    let [a, b, _] = network().await;
    let (alice, bob) = (a.user().await, b.user().await);
    let mut lines = String::new();
    for number in 0..30 {
        let timeline = format!("cckv://b.test/{number}");
        bob.write(if number % 2 == 0 {
            record(&timeline)
        } else {
            record(&timeline).policy(naming("t/restrict-readers", &[]))
        })
        .await;
        lines +=
            &format!("{}\n", json!(alice.sign(record(&alice.key(&number.to_string())).distribute(timeline))));
    }
    // An import fetches nothing ahead.
    a.send(alice.request("POST", "/api/v2/repository").body(lines).unwrap()).await.expect(200);
    assert_eq!(a.guest().query(&format!("parent={}&limit=100", alice.root())).await.items().len(), 15);
    assert_eq!(b.wire.take_requests(), ["GET /.well-known/concrnt", "POST /api/v2/batch"]);
}

#[tokio::test]
async fn a_policy_can_ask_another_server_who_follows_its_user() {
    let policies = Mock::start().await;
    let [a, b, c] =
        network_with(Config { routes: vec![("policy.test", policies.url.clone())], ..Config::default() })
            .await;
    let (alice, bob, [follower, stranger]) = (a.user().await, b.user().await, c.users().await);
    c.meet(&bob).await;
    follower.write(Draft::ack(bob.ccid(), FOLLOW)).await;
    c.delivered().await;

    let (text, requester) = (
        |text: &str| json!({"op": "Const", "const": text}),
        json!({"op": "Load", "const": "requester.ccid"}),
    );
    let arguments: [Value; 6] = [
        text(bob.ccid()),
        text("net.concrnt.core.acknowledges"),
        text("from"),
        requester,
        text("to"),
        text(bob.ccid()),
    ];
    let condition = json!({"op": "IsNotEmpty", "args": [{"op": "ConcrntCall", "args": arguments}]});
    let policy = json!({"statements": [{"action": "record:read", "emit": "ok", "condition": condition}], "defaults": {"record:read": "ng"}});
    policies.set("/followers", json!({"versions": {"2025-12-23": policy}}));
    alice
        .write(
            record(&alice.key("fans")).policy(json!({"entries": [{"url": "https://policy.test/followers"}]})),
        )
        .await;
    alice.put(&["fans/1", "fans/2"]).await;
    a.meet(&bob).await;

    b.wire.take_requests();
    let query = format!("prefix={}", alice.key("fans"));
    for (reader, rows) in [(follower.visiting(&a), 3), (stranger.visiting(&a), 0), (a.guest(), 0)] {
        assert_eq!(reader.query(&query).await.items().len(), rows);
    }
    assert_eq!(b.wire.take_requests().iter().filter(|it| it.contains("acknowledges")).count(), 1);

    b.wire.unplug();
    a.advance(Duration::from_secs(61));
    assert_eq!(
        follower.visiting(&a).query(&query).await.items().len(),
        0,
        "a failed call leaves it to the defaults"
    );
}

#[tokio::test]
async fn the_first_reader_after_an_outage_a_restart_or_a_quiet_spell_meets_todays_policy() {
    let [a, b, _] = network().await;
    let (alice, bob) = (a.user().await, b.user().await);
    let (club, closed) = ("cckv://b.test/club", naming("t/restrict-read-write", &[&alice]));
    bob.write(record(club).policy(closed.clone())).await;
    b.wire.unplug();
    alice.write(record(&alice.key("post")).distribute(club)).await;
    let read = async |server: &Server| server.guest().resolve(&alice.key("post")).await.status;
    assert_eq!(read(&a).await, 200, "its policy has never been seen");
    b.plug_in();
    eventually(async || {
        a.advance(Duration::from_secs(1));
        alice.server.node.peers().list().await.unwrap()[0].backlog == 0
    })
    .await;
    assert_eq!(read(&a).await, 403);

    for is_restart in [false, true] {
        bob.write(record(club)).await;
        a.advance(Duration::from_mins(3));
        assert_eq!(read(&a).await, 200);
        bob.write(record(club).policy(closed.clone())).await;
        let server = if is_restart { a.restarted(a.config.clone()).await } else { a.server.clone() };
        a.advance(Duration::from_mins(if is_restart { 0 } else { 3 }));
        assert_eq!(read(&server).await, 403);
    }
}
