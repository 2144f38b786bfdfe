//! CIP-14 §7 and §8: what the parts do.

use http_body_util::BodyExt;
use precast_protocol::Draft;

use crate::harness::*;

fn resolve(uri: &str) -> String {
    get_message(&format!("/api/v2/resolve?uri={}", encode(uri)))
}

fn statuses(replies: &[Reply]) -> Vec<u16> {
    replies.iter().map(|reply| reply.status).collect()
}

#[tokio::test]
async fn parts_run_in_order_see_earlier_writes_and_fail_alone() {
    let server = Server::start().await;
    let (alice, key) = (server.stranger(), |user: &User| user.key("a"));
    let commit = |draft: Draft| commit_message(&alice.sign(draft));
    let replies = server
        .guest()
        .batch(&[
            commit(record(&key(&alice))),
            commit(Draft::entity(DOMAIN)).replace("/commit", "/register"),
            resolve(&key(&alice)),
            commit(record(&key(&alice))),
            resolve(&key(&alice)),
            get_message("/nowhere"),
            commit(Draft::delete(key(&alice))),
            commit(Draft::delete(key(&alice))),
            commit(record(&alice.key("b"))),
            get_message("/api/v2/commit"),
            get_message("/api/v2/query?prefix=c"),
        ])
        .await;
    assert_eq!(statuses(&replies), [400, 200, 404, 200, 200, 404, 200, 404, 200, 405, 200]);
    assert_eq!(replies[10].paths(), ["b"]);
}

#[tokio::test]
async fn a_run_of_commits_sees_the_subkeys_and_policies_in_it() {
    let server = Server::start().await;
    let [alice, bob] = server.users().await;
    let secret = precast_protocol::SecretKey::generate();
    let enactment = alice.sign(Draft::enact(alice.key("k"), secret.address()));
    let bot = User::signing_with(
        &server,
        precast_protocol::Signer::subkey(secret, alice.key("k").parse().unwrap()).unwrap(),
    );
    let run = [
        enactment.clone(),
        bob.sign(record(&alice.key("wall/1"))),
        bot.sign(record(&alice.key("wall")).policy(naming("t/allow-writers", &[&bob]))),
        bob.sign(record(&alice.key("wall/2"))),
        alice.sign(Draft::revoke(alice.key("k"), &enactment)),
        bot.sign(record(&alice.key("late"))),
        alice.sign(Draft::delete(alice.key("wall*"))),
    ];
    let replies = bob.batch(&run.each_ref().map(commit_message)).await;
    assert_eq!(statuses(&replies), [200, 403, 200, 200, 200, 400, 200]);
    assert_eq!(alice.query("prefix=c").await.paths(), ["k"]);
}

#[tokio::test]
async fn every_part_runs_as_the_outer_requester() {
    let server = Server::start().await;
    let [alice, bob] = server.users().await;
    alice.write(record(&alice.key("secret")).policy(private())).await;
    let plain = resolve(&alice.key("secret"));
    let as_user = |user: &User| {
        plain.replace(
            "\r\n\r\n",
            &format!("\r\nauthorization: Bearer {}\r\n\r\n", user.token.as_ref().unwrap()),
        )
    };

    assert_eq!(statuses(&server.guest().batch(&[as_user(&alice), plain.clone()]).await), [403, 403]);
    assert_eq!(statuses(&bob.batch(&[as_user(&alice), plain.clone()]).await), [403, 403]);
    assert_eq!(statuses(&alice.batch(&[as_user(&bob), plain.clone()]).await), [200, 200]);
}

#[tokio::test]
async fn authentication_happens_once() {
    let alice = Server::start().await.user().await;
    let (bot, enactment) = alice.subkey("k").await;
    alice.write(record(&alice.key("secret")).policy(private())).await;
    let revoke = commit_message(&alice.sign(Draft::revoke(alice.key("k"), &enactment)));
    assert_eq!(statuses(&bot.batch(&[revoke, resolve(&alice.key("secret"))]).await), [200, 200]);
    assert_eq!(statuses(&bot.batch(&[resolve(&alice.key("secret"))]).await), [403]);
}

#[tokio::test]
async fn an_absolute_target_has_to_name_this_server() {
    let guest = Server::start().await.guest();
    let cases = [
        ("https://concrnt.test/api/v2/query?prefix=c", 200),
        ("HTTP://CONCRNT.Test:8443/api/v2/query?prefix=c", 200),
        ("https://concrnt.test?prefix=c", 303),
        ("https://other.test/api/v2/query?prefix=c", 421),
        ("https://concrnt.test.other.test/api/v2/query?prefix=c", 421),
        ("https://concrnt.test@other.test/api/v2/query?prefix=c", 421),
        ("//other.test/api/v2/query?prefix=c", 404),
        ("concrnt.test:443", 400),
        ("*", 400),
    ];
    let replies = guest.batch(&cases.map(|(target, _)| get_message(target))).await;
    assert_eq!(statuses(&replies), cases.map(|(_, status)| status));

    let with_host = "GET /.well-known/concrnt HTTP/1.1\r\nHost: other.test\r\n\r\n".to_owned();
    assert_eq!(guest.batch(&[with_host]).await[0].json()["domain"], DOMAIN);
}

#[tokio::test]
async fn batches_do_not_nest() {
    let alice = Server::start().await.user().await;
    let inner = batch_body(&[commit_message(&alice.sign(record(&alice.key("a"))))]).replace("--B", "--C");
    let nested = |target: &str| {
        let head = format!("Content-Type: multipart/mixed; boundary=C\r\nContent-Length: {}", inner.len());
        format!("POST {target} HTTP/1.1\r\n{head}\r\n\r\n{inner}")
    };
    let targets = [
        "/api/v2/batch",
        "/api/v2/batch?x",
        "https://concrnt.test/api/v2/batch",
        "/api/v2/%62atch",
        "/api/v2/./batch",
    ];
    assert_eq!(statuses(&alice.batch(&targets.map(nested)).await), [400, 400, 400, 404, 404]);
    alice.resolve(&alice.key("a")).await.expect(404);
}

#[tokio::test]
async fn answers_stream_and_parts_after_the_client_left_never_run() {
    let alice = Server::start().await.user().await;
    alice.write(Draft::record(alice.key("big"), "x".repeat(30_000))).await;
    let mut messages = vec![commit_message(&alice.sign(record(&alice.key("first"))))];
    messages.extend(vec![resolve(&alice.key("big")); 500]);
    messages.push(commit_message(&alice.sign(record(&alice.key("last")))));

    let mut body = alice.server.call(alice.batch_request(batch_body(&messages))).await.into_body();
    let chunk = body.frame().await.unwrap().unwrap().into_data().unwrap();
    assert!(chunk.len() < 200_000);
    drop(body);
    alice.server.node.flush().await.unwrap();
    assert_eq!(alice.query("prefix=c").await.paths(), ["first", "big"]);

    // Sending it all again is safe.
    assert_eq!(statuses(&alice.batch(&messages).await), [200; 502]);
    assert_eq!(alice.query("prefix=c").await.paths(), ["last", "first", "big"]);
}
