use std::time::Duration;

use precast_node::{Registration, invite};
use precast_protocol::{Draft, SecretKey};
use serde_json::json;

use crate::harness::*;

async fn server(registration: Registration) -> Server {
    Server::with(Config { registration, ..Config::default() }).await
}

#[tokio::test]
async fn a_faulty_application_gets_400_and_makes_no_account() {
    let server = server(Registration::Open).await;
    let (alice, mallory) = (server.stranger(), server.stranger());
    let entity = alice.sign(Draft::entity(DOMAIN));
    for (signed, cause) in [
        (mallory.signer.sign_text(entity.document.clone()), "proof.signature"),
        (alice.sign(Draft::entity("other.test")), "value.domain"),
        (alice.sign(record(&alice.key("a"))), "Entity Document"),
    ] {
        server.post("/api/v2/register", json!(signed).to_string()).await.expect_error(400, cause);
    }
    alice.register(json!({"meta": "x".repeat(20_000)})).await.expect_error(400, "meta");
    server.commit(&entity).await.expect(403);

    for _ in 0..2 {
        assert_eq!(
            server.post("/api/v2/register", json!(entity).to_string()).await.expect(200).json(),
            json!({"status": "ok"})
        );
    }
    alice.put(&["a"]).await;
}

#[tokio::test]
async fn an_invite_admits_one_account_until_it_expires() {
    let server = server(Registration::Invite).await;
    let (alice, bob) = (server.stranger(), server.stranger());
    let fresh = |key: &SecretKey| invite(key, server.now() + Duration::from_hours(1));
    let (token, spare) = (fresh(&server.key), fresh(&server.key));
    alice.register(json!({})).await.expect_error(403, "missing");
    alice
        .register(json!({"inviteToken": fresh(&SecretKey::generate())}))
        .await
        .expect_error(403, "not an invite");
    alice.register(json!({"inviteToken": alice.token})).await.expect_error(403, "not an invite");
    alice.resolve(&alice.root()).await.expect(404);

    alice.register(json!({"inviteToken": format!(" {token}\r\n")})).await.expect(200);
    alice.register(json!({"inviteToken": token})).await.expect(200);
    bob.register(json!({"inviteToken": token})).await.expect_error(403, "already used");
    server.advance(Duration::from_hours(2));
    bob.register(json!({"inviteToken": spare})).await.expect_error(403, "expired");
}

#[tokio::test]
async fn a_closed_server_admits_nobody() {
    let server = server(Registration::Close).await;
    let token = invite(&server.key, server.now() + Duration::from_hours(1));
    server.stranger().register(json!({"inviteToken": token})).await.expect_error(403, "closed");
}
