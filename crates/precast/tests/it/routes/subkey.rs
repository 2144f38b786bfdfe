//! CIP-13.

use std::time::Duration;

use precast_protocol::{Draft, SecretKey, Signer, schema};
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn a_subkey_signs_only_between_its_enactment_and_its_revocation() {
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
        server.commit(&bot.signer.sign(&record(&alice.key("a")), created_at)).await.expect(status);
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
