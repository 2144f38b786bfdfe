//! CIP-13.

use std::time::Duration;

use precast_protocol::{Draft, SecretKey, Signer, schema};
use serde_json::{Value, json};

use crate::harness::*;

/// Gives the refusals.
async fn import(user: &User, lines: &str) -> Vec<Value> {
    let request = user.request("POST", "/api/v2/repository").body(lines.to_owned());
    user.server.send(request.unwrap()).await.expect(200).json().as_array().unwrap().clone()
}

#[tokio::test]
async fn an_import_takes_what_a_subkey_signed_between_its_enactment_and_its_revocation() {
    let server = Server::start().await;
    let alice = server.user().await;
    alice.write(record(&alice.key("secret")).policy(private())).await;
    let (bot, enactment) = alice.subkey("k").await;
    let enacted_at = server.now();
    bot.put(&["before"]).await;
    bot.resolve(&alice.key("secret")).await.expect(200);
    alice.write(Draft::revoke(alice.key("k"), &enactment)).await;
    let (revoked_at, moment) = (server.now(), Duration::from_millis(1));

    bot.resolve(&alice.key("secret")).await.expect(403);
    for (created_at, status) in
        [(enacted_at - moment, 400), (enacted_at, 200), (revoked_at, 200), (revoked_at + moment, 400)]
    {
        let signed = bot.signer.sign(&record(&alice.key("a")), created_at);
        assert_eq!(import(&alice, &json!(signed).to_string()).await.len(), usize::from(status != 200));
    }
    alice.resolve(&alice.key("before")).await.expect(200);

    // The copy that comes along is never believed.
    let mut late = bot.sign(record(&alice.key("late")));
    late.references.insert(alice.key("k"), enactment);
    server.commit(&late).await.expect_error(400, "revoked");
}

#[tokio::test]
async fn revocation_is_one_way() {
    let alice = Server::start().await.user().await;
    let (bot, enactment) = alice.subkey("k").await;
    alice.write(Draft::revoke(alice.key("k"), &enactment)).await;
    let enact = Draft::enact(alice.key("k"), SecretKey::generate().address());
    for draft in [enact.clone(), Draft::revoke(alice.key("k"), &enactment), record(&alice.key("k"))] {
        alice.commit(draft).await.expect_error(400, "revoked for good");
    }
    alice.server.commit(&enactment).await.expect(200);
    bot.commit(record(&alice.key("a"))).await.expect(400);
    alice.delete(&alice.key("k")).await.expect(200);
    for draft in [enact, record(&alice.key("k"))] {
        alice.commit(draft).await.expect_error(400, "revoked for good");
    }
}

#[tokio::test]
async fn only_the_master_key_enacts_revokes_and_removes() {
    let server = Server::start().await;
    let [alice, bob] = server.users().await;
    let ((bot, _), (other, enactment)) = (alice.subkey("keys/1").await, alice.subkey("keys/2").await);
    let address = SecretKey::generate().address();
    bot.commit(Draft::enact(alice.key("keys/3"), address)).await.expect_error(400, "master key");
    bot.commit(Draft::revoke(alice.key("keys/2"), &enactment)).await.expect_error(400, "master key");
    bot.commit(record(&alice.key("keys/2"))).await.expect_error(403, "master key");
    bot.delete(&alice.key("keys/*")).await.expect_error(403, "master key");
    bob.commit(Draft::enact(alice.key("keys/3"), address)).await.expect_error(400, "own namespace");
    alice
        .commit(Draft::revoke(alice.key("keys/1"), &enactment))
        .await
        .expect_error(400, "the key and the author");
    alice
        .commit(Draft::record(alice.key("keys/3"), json!({"ckid": "x"})).schema(schema::SUBKEY))
        .await
        .expect_error(400, "value.ckid");

    other.put(&["a"]).await;
    alice.delete(&alice.key("keys/2")).await.expect(200);
    other.commit(record(&alice.key("b"))).await.expect_error(400, "no Enact Document");
}

#[tokio::test]
async fn a_subkey_speaks_only_for_its_owner_and_under_any_prefix() {
    let server = Server::start().await;
    let [alice, bob] = server.users().await;
    let (bobs_bot, _) = bob.subkey("k").await;
    let as_alice = bobs_bot.sign_json(json!({"key": alice.key("a"), "author": alice.ccid()}));
    server.commit(&as_alice).await.expect_error(400, "not a subkey of the author");

    let secret = SecretKey::generate();
    let value = json!({"ckid": secret.address().ccid().as_str()});
    alice.write(Draft::record(alice.key("plain"), value.clone())).await;
    alice.write(Draft::record(alice.key("k"), value).schema(schema::SUBKEY)).await;
    for (secret, path, status) in
        [(secret.clone(), "plain", 400), (SecretKey::generate(), "k", 400), (secret, "k", 200)]
    {
        let bot =
            User::signing_with(&server, Signer::subkey(secret, alice.key(path).parse().unwrap()).unwrap());
        bot.commit(record(&alice.key("a"))).await.expect(status);
    }
}

#[tokio::test]
async fn a_revoked_subkey_commits_nothing_whatever_the_date() {
    let server = Server::start().await;
    let [alice, bob, accomplice] = server.users().await;
    let (thief, enactment) = alice.subkey("k").await;
    let held = thief.write(record(&alice.key("post"))).await;
    bob.put(&["post"]).await;
    let backdated = [
        record(&alice.key("new")),
        record(&alice.key("post")),
        record(&format!("cckv://{DOMAIN}/community")),
        Draft::delete(alice.key("secret")),
        Draft::association(bob.key("post"), "like", json!({})),
        Draft::ack(bob.ccid(), "follow"),
    ];
    let mut backdated = Vec::from(backdated.map(|draft| thief.sign(draft)));
    backdated.push(backdated[5].derive_acked().unwrap());
    alice.write(Draft::revoke(alice.key("k"), &enactment)).await;
    alice.write(record(&alice.key("secret")).policy(private())).await;

    for signed in &backdated {
        server.commit(signed).await.expect_error(400, "revoked");
        assert_eq!(import(&accomplice, &json!(signed).to_string()).await.len(), 1);
    }
    alice.resolve(&alice.key("secret")).await.expect(200);
    server.commit(&held).await.expect(200);
    assert_eq!(alice.resolve(&alice.key("post")).await.json()["document"], held.document);
}

#[tokio::test]
async fn a_peers_delivery_of_what_a_subkey_signed_in_its_time_is_taken_after_the_revocation() {
    let [a, b, _] = network().await;
    let (alice, (bob, _)) = (a.user().await, b.resident().await);
    let (device, enactment) = alice.subkey("k").await;
    bob.put(&["post"]).await;
    let like = Draft::association(bob.key("post"), "like", json!({})).distribute(alice.key("activity"));
    let like = device.introduce(like).await;
    device.visiting(&b).get("/api/v2/register").await.expect(404);
    alice.write(Draft::revoke(alice.key("k"), &enactment)).await;

    // The peer has not noticed the revocation yet.
    b.commit(&like).await.expect(200);
    b.delivered().await;
    assert_eq!(alice.timeline(&alice.key("activity")).await.len(), 1);
}

#[tokio::test]
async fn a_revocation_outlasts_a_closed_account_whenever_it_was_made() {
    for (revoked_before_closing, days_closed) in [(false, 0), (false, 100), (true, 0), (true, 100)] {
        let server = Server::start().await;
        let alice = server.user().await;
        let (lost, enactment) = alice.subkey("k").await;
        lost.put(&["post"]).await;
        let export = alice.get("/api/v2/repository").await.text();
        let revoke = async || alice.write(Draft::revoke(alice.key("k"), &enactment)).await;
        let wait = async || {
            server.advance(Duration::from_hours(24 * days_closed));
            server.node.collect_garbage().await.unwrap();
        };
        if revoked_before_closing {
            revoke().await;
        }
        server.send(alice.request("DELETE", "/api/v2/register").body("").unwrap()).await.expect(200);
        wait().await;
        if !revoked_before_closing {
            revoke().await;
        }
        alice.commit(record(&alice.key("other"))).await.expect(403);
        assert_eq!(server.guest().query("prefix=c").await.items().len(), 0);
        wait().await;

        alice.register(json!({})).await.expect(200);
        let again = Draft::enact(alice.key("k"), SecretKey::generate().address());
        alice.commit(again).await.expect_error(400, "revoked for good");
        assert_eq!(import(&alice, &export).await, [Value::Null; 0]);
        alice.resolve(&alice.key("post")).await.expect(200);
        lost.commit(record(&alice.key("post"))).await.expect_error(400, "revoked");
        lost.get("/api/v2/register").await.expect_error(403, "revoked");
        // Other servers go by what this gives.
        assert!(server.guest().resolve(&alice.key("k")).await.text().contains(schema::REVOKED_SUBKEY));
        server.check().await;
    }
}
