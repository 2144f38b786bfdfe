use std::time::Duration;

use futures_util::FutureExt;
use precast_protocol::{Cdid, Draft};
use serde_json::json;

use crate::harness::*;

fn below(user: &User, path: &str) -> String {
    format!("prefix={}", user.key(path))
}

#[tokio::test]
async fn changes_start_with_everything_and_then_give_what_has_changed() {
    let server = Server::start().await;
    let alice = server.user().await;
    alice.put(&["t/a", "t/b", "t/c/d", "other"]).await;
    let mut mirror = Mirror::new(&server.guest(), below(&alice, "t/"));
    assert_eq!(
        mirror.ask("").await.json()["changes"][0]["item"],
        alice.query(&(below(&alice, "t/") + "&order=asc")).await.items()[0]
    );
    assert_eq!(mirror.catch_up(2).await, ["put t/a", "put t/b", "put t/c/d"]);
    assert_eq!(mirror.catch_up(2).await, [""; 0]);

    alice.put(&["t/a", "t/a", "other"]).await;
    alice.delete(&alice.key("t/c*")).await.expect(200);
    alice.write(record(&alice.key("t/b")).policy(private())).await;
    // A token outlives the process.
    mirror.user = server.restarted(Config::default()).await.guest();
    assert_eq!(mirror.catch_up(1).await, ["put t/a", "delete t/c/d", "delete t/b"]);
}

#[tokio::test]
async fn a_record_that_was_never_readable_is_never_named() {
    let server = Server::start().await;
    let [alice, bob] = server.users().await;
    alice.write(record(&alice.key("diary")).policy(naming("t/restrict-readers", &[&bob]))).await;
    alice.put(&["diary/1", "diary/2"]).await;
    alice.write(record(&alice.key("own")).policy(private())).await;
    server.advance(Duration::from_hours(10 * 24));
    let mut mirror = Mirror::caught_up(&server.guest(), below(&alice, "")).await;

    alice.put(&["diary/1", "diary/3"]).await;
    for path in ["diary/2", "own"] {
        alice.delete(&alice.key(path)).await.expect(200);
    }
    // That takes the replaced version out of the store.
    server.node.collect_garbage().await.unwrap();
    assert_eq!(mirror.catch_up(10).await, [""; 0]);
}

#[tokio::test]
async fn a_policy_above_the_range_or_of_a_timeline_calls_for_a_resync_and_other_writes_do_not() {
    let server = Server::start().await;
    let [alice, bob, carol] = server.users().await;
    let club = |readers: &[&User]| record(&carol.key("club")).policy(naming("t/restrict-readers", readers));
    let folder = |readers: &[&User]| record(&alice.key("f")).policy(naming("t/restrict-readers", readers));
    carol.write(club(&[&alice, &bob])).await;
    alice.write(folder(&[&bob])).await;
    alice.put(&["f/t/a"]).await;
    alice.write(record(&alice.key("posts/1")).distribute(carol.key("club"))).await;
    let mut tasks = Mirror::caught_up(&bob, format!("parent={}", alice.key("f/t"))).await;
    let mut all = Mirror::caught_up(&bob, below(&alice, "")).await;

    alice.write(folder(&[&bob])).await;
    carol.write(club(&[&alice, &bob])).await;
    carol.write(record(&carol.key("unrelated")).policy(private())).await;
    alice.write(record(&alice.key("f/t")).policy(published("t/write-public", json!({})))).await;
    alice.write(record(&alice.key("new")).policy(naming("t/restrict-readers", &[]))).await;
    alice.put(&["new/a", "f/t/b"]).await;
    assert_eq!(tasks.catch_up(1).await, ["put f/t/b"]);
    assert_eq!(all.catch_up(1).await, ["put f", "put f/t", "put new", "put f/t/b"]);

    carol.write(club(&[&alice])).await;
    assert_eq!((all.catch_up(9).await[0].as_str(), tasks.catch_up(9).await.len()), ("resync", 0));
    alice.write(folder(&[])).await;
    assert_eq!(tasks.catch_up(9).await, ["resync"]);
    alice.delete(&alice.key("f")).await.expect(200);
    assert_eq!(tasks.catch_up(9).await, ["resync", "put f/t/a", "put f/t/b"]);
}

#[tokio::test]
async fn an_ack_that_a_policy_asks_about_calls_for_a_resync() {
    let host = Mock::start().await;
    host.set(
        "/p.json",
        serde_json::from_str(include_str!("../../../../../examples/followers-only.json")).unwrap(),
    );
    let server =
        Server::with(Config { routes: vec![("policies.test", host.url.clone())], ..Config::default() }).await;
    let [alice, bob, carol] = server.users().await;
    alice
        .write(record(&alice.key("f")).policy(
            json!({"entries": [{"url": "https://policies.test/p.json", "params": {"owner": alice.ccid()}}]}),
        ))
        .await;
    alice.put(&["f/a"]).await;
    let mut mirror = Mirror::caught_up(&bob, below(&alice, "f/")).await;

    let follow = "https://schema.concrnt.world/ack/follow.json";
    carol.write(Draft::ack(alice.ccid(), follow)).await;
    assert_eq!(mirror.catch_up(9).await, [""; 0]);
    bob.write(Draft::ack(alice.ccid(), follow)).await;
    assert_eq!(mirror.catch_up(9).await, ["resync", "put f/a"]);
}

#[tokio::test]
async fn a_closed_account_leaves_its_own_range_and_others_timelines_and_an_import_brings_it_back() {
    let server = Server::with(Config { runs_jobs: false, ..Config::default() }).await;
    let [alice, bob] = server.users().await;
    let wall = bob.key("wall");
    bob.write(record(&wall).policy(published("t/write-public", json!({})))).await;
    alice
        .write_all((0..300).map(|number| record(&alice.key(&format!("p/{number}"))).distribute(&wall)))
        .await;
    let mut mirrors = [
        Mirror::caught_up(&bob, below(&alice, "")).await,
        Mirror::caught_up(&bob, format!("parent={wall}")).await,
    ];
    assert!(mirrors[1].versions.contains_key(&format!("{wall}/{}", Cdid::hash_based(&alice.key("p/0")))));

    let export = alice.get("/api/v2/repository").await.expect(200).body;
    server.send(alice.request("DELETE", "/api/v2/register").body("").unwrap()).await.expect(200);
    // A query hides them at once, so the copy is not whole until the job has run.
    assert!(mirrors[0].step(1000).await);
    server.node.start_jobs();
    for mirror in &mut mirrors {
        mirror.catch_up(1000).await;
    }
    assert!(mirrors[0].versions.is_empty());

    alice.register(json!({})).await.expect(200);
    server.send(alice.request("POST", "/api/v2/repository").body(export).unwrap()).await.expect(200);
    assert_eq!((mirrors[0].catch_up(100).await.len(), mirrors[0].resyncs + mirrors[1].resyncs), (300, 0));
}

#[tokio::test]
async fn a_token_grants_nothing_and_expires() {
    let server = Server::start().await;
    let alice = server.user().await;
    let mut mirror = Mirror::caught_up(&alice, below(&alice, "")).await;
    alice.write(record(&alice.key("secret")).policy(private())).await;

    mirror.user = server.guest();
    mirror.ask("").await.expect_error(410, "another requester");
    mirror.user.token = Some("expired".into());
    mirror.ask("").await.expect_error(403, "this one was ignored");
    mirror.user = alice.clone();
    alice
        .get(&format!("/api/v2/changes?{}&token={}", below(&alice, "s"), mirror.token))
        .await
        .expect_error(400, "token:");

    // A client that keeps asking never gets too old.
    for _ in 0..3 {
        server.advance(Duration::from_hours(6 * 24));
        server.node.collect_garbage().await.unwrap();
        alice.put(&["a"]).await;
        mirror.catch_up(10).await;
    }
    assert_eq!(mirror.resyncs, 0);
    server.advance(Duration::from_hours(8 * 24));
    mirror.ask("").await.expect_error(410, "too old");
}

#[tokio::test]
async fn a_prefix_needs_a_whole_owner() {
    let alice = Server::start().await.user().await;
    for (prefix, status) in [
        ("cckv://", 400),
        ("cckv://con1", 400),
        ("cckv://concrnt", 400),
        ("x", 400),
        (&alice.root(), 200),
        ("cckv://concrnt.test", 200),
        ("cckv://a.test/", 200),
    ] {
        alice.get(&format!("/api/v2/changes?prefix={prefix}")).await.expect(status);
    }
    alice.get(&format!("/api/v2/changes?parent={}&wait=soon", alice.root())).await.expect_error(400, "wait:");
    alice
        .get(&format!("/api/v2/changes?parent={}&schema=a", alice.root()))
        .await
        .expect_error(400, "no filters");
}

#[tokio::test]
async fn wait_holds_an_empty_answer_until_there_is_something_to_tell() {
    let server = Server::start().await;
    let alice = server.user().await;
    let (device, enactment) = alice.subkey("keys/1").await;
    let mirror = Mirror::caught_up(&device, below(&alice, "t/")).await;
    let secret = || record(&alice.key("t/secret")).policy(private());
    let batched = get_message(&format!("/api/v2/changes?{}&token={}&wait=60", mirror.selector, mirror.token));
    assert_eq!(device.batch(&[batched]).await[0].json()["changes"], json!([]));
    assert_eq!(mirror.ask("&wait=1").await.json()["changes"], json!([]));

    let mut waiting = mirror.ask("&wait=60").boxed_local();
    assert!(waiting.as_mut().now_or_never().is_none());
    alice.put(&["elsewhere"]).await;
    assert!(waiting.as_mut().now_or_never().is_none());
    let (answer, _) = tokio::join!(waiting, alice.write(secret()));
    assert_eq!(answer.json()["changes"][0]["uri"], alice.key("t/secret"));

    let mirror = Mirror::caught_up(&device, mirror.selector).await;
    let revoke_and_write = async {
        alice.write(Draft::revoke(alice.key("keys/1"), &enactment)).await;
        alice.write(secret()).await
    };
    tokio::join!(mirror.ask("&wait=60"), revoke_and_write).0.expect_error(403, "revoked");
}

#[tokio::test]
async fn a_delete_is_told_although_the_policy_that_showed_the_record_is_gone() {
    let host = Mock::start().await;
    for emit in ["ng", "ok"] {
        let statement = json!({"action": "record:read", "key": "./*", "emit": emit, "condition": {"op": "Const", "const": true}});
        host.set(&format!("/{emit}"), json!({"versions": {"2025-12-23": {"statements": [statement]}}}));
    }
    let server =
        Server::with(Config { routes: vec![("policies.test", host.url.clone())], ..Config::default() }).await;
    let alice = server.user().await;
    for (path, emit) in [("o", "ng"), ("o/f", "ok")] {
        alice
            .write(
                record(&alice.key(path))
                    .policy(json!({"entries": [{"url": format!("https://policies.test/{emit}")}]})),
            )
            .await;
    }
    alice.put(&["o/f/x"]).await;
    let mut mirror = Mirror::caught_up(&server.guest(), below(&alice, "o/")).await;
    alice.put(&["o/f"]).await;
    alice.delete(&alice.key("o/f*")).await.expect(200);
    assert_eq!(mirror.catch_up(9).await, ["delete o/f/x"]);
}

#[tokio::test]
async fn a_policy_that_is_not_about_reading_what_is_below_calls_for_no_resync_even_among_many_timelines() {
    let server = Server::start().await;
    let [alice, bob] = server.users().await;
    let with_moderators = |key: &str, moderators: &[&User]| {
        let entries = [naming("t/restrict-readers", &[&alice, &bob]), naming("t/moderation", moderators)]
            .map(|it| it["entries"][0].clone());
        record(key).policy(json!({"entries": entries}))
    };
    alice.write(with_moderators(&alice.key("f"), &[])).await;
    for post in 0..3 {
        let timelines = (0..400).map(|number| alice.key(&format!("t/{post}/{number}")));
        alice.write(timelines.fold(record(&alice.key(&format!("f/g/{post}"))), Draft::distribute)).await;
    }
    let mut mirror = Mirror::caught_up(&bob, below(&alice, "f/g/")).await;

    alice.write(with_moderators(&alice.key("f"), &[&bob])).await;
    alice.write(record(&alice.key("f/g")).policy(private())).await;
    bob.write(with_moderators(&bob.key("new"), &[])).await;
    assert_eq!(mirror.catch_up(9).await, [""; 0]);
    alice.write(record(&alice.key("t/2/399")).policy(naming("t/restrict-readers", &[]))).await;
    assert_eq!(mirror.catch_up(9).await, ["resync", "put f/g/0", "put f/g/1"]);
}
