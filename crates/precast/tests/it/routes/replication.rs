//! CIP-16.

use std::{collections::HashSet, time::Duration};

use precast_protocol::{Draft, SecretKey};
use serde_json::{Value, json};

use crate::harness::*;

async fn log(user: &User, more: &str) -> Vec<Value> {
    user.pages(&format!("/api/v2/replication?limit=3{more}")).await.iter().flat_map(Reply::items).collect()
}

fn kinds(items: &[Value]) -> String {
    let kind = |item: &Value| {
        serde_json::from_str::<Value>(item["document"].as_str().unwrap()).unwrap()["kind"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    items.iter().map(kind).collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn the_log_is_in_order_of_receipt_and_each_requester_gets_its_share() {
    let server = Server::start().await;
    let [alice, bob] = server.users().await;
    let wall = alice.write(record(&alice.key("wall")).policy(published("t/write-public", json!({})))).await;
    server
        .commit(&bob.signer.sign(&record(&alice.key("wall/old")), time("2026-07-31T00:00:00Z")))
        .await
        .expect(200);
    bob.delete(&alice.key("wall/old")).await.expect(200);
    bob.write(Draft::association(alice.key("wall"), "like", json!({}))).await;
    bob.write(Draft::ack(alice.ccid(), "follow")).await;
    bob.write(record(&bob.key("secret")).policy(private()).distribute(bob.key("home"))).await;

    let all = "entity entity record record delete association ack acked record record";
    let system = |key: &SecretKey| User {
        token: Some(precast_node::system_token(key, server.now() + Duration::from_hours(1))),
        ..server.guest()
    };
    let public = "entity entity record delete association ack acked record";
    let invite = User {
        token: Some(precast_node::invite(&server.key, server.now() + Duration::from_hours(1))),
        ..server.guest()
    };
    for (reader, expected) in [
        (system(&server.key), all),
        (bob.clone(), all),
        (server.guest(), public),
        (system(&SecretKey::generate()), public),
        (invite, public),
    ] {
        assert_eq!(kinds(&log(&reader, "").await), expected);
    }
    let of_alice = log(&alice, &format!("&owner={}&order=desc", alice.ccid())).await;
    assert_eq!(kinds(&of_alice), "acked association delete record record entity");
    assert_eq!(of_alice[4], json!({"document": wall.document, "proof": wall.proof, "ccfs": wall.ccfs}));
    alice.get("/api/v2/replication?order=up").await.expect_error(400, "order");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_follower_with_only_the_cursors_misses_nothing_while_commits_race() {
    let alice = Server::start().await.user().await;
    let commits: Vec<_> =
        (0..200).map(|number| alice.sign(record(&alice.key(&number.to_string())))).collect();
    let server = alice.server.clone();
    let writers = tokio::spawn(async move {
        futures_util::future::join_all(commits.iter().map(|signed| server.commit(signed))).await
    });
    let (mut seen, mut since, mut is_last_round) = (HashSet::new(), String::new(), false);
    loop {
        let page = alice.get(&format!("/api/v2/replication?limit=7&since={since}")).await;
        seen.extend(page.items().iter().map(|item| item["ccfs"].to_string()));
        let envelope = page.json();
        since = envelope["next"].as_str().or(envelope["prev"].as_str()).unwrap().to_owned();
        if envelope["next"].is_null() && std::mem::replace(&mut is_last_round, writers.is_finished()) {
            break;
        }
    }
    assert_eq!(seen.len(), 201);
}
