//! CIP-10.

use precast_protocol::{Draft, Proof, SignedDocument};
use serde_json::{Value, json};

use crate::harness::*;

/// The listing, once the counts have been found to agree with it.
async fn acks(side: &str, user: &User) -> Vec<Value> {
    let items = user.get(&format!("/api/v2/acknowledges?{side}={}&schema=follow", user.ccid())).await.items();
    let counts = user.get(&format!("/api/v2/acknowledge-counts?{side}={}", user.ccid())).await.json();
    assert_eq!(counts["follow"].as_u64().unwrap_or(0), items.len() as u64);
    items
}

#[tokio::test]
async fn each_side_holds_its_own_document_and_only_a_later_one_flips_the_state() {
    let server = Server::start().await;
    let [alice, bob] = server.users().await;
    let follow = || Draft::ack(alice.ccid(), "follow").distribute(bob.key("activity"));
    let (early, ack) = (bob.sign(follow()), bob.write(follow()).await);
    bob.write(Draft::ack(alice.ccid(), "other")).await;
    let mut acked = ack.derive_acked().unwrap();
    acked.ccfs = Some(format!("ccfs://{}/concrnt/{}", alice.ccid(), acked.parse().unwrap().cdid));
    assert_eq!((acks("from", &bob).await, acks("to", &alice).await), (vec![json!(ack)], vec![json!(acked)]));
    assert_eq!((acks("from", &alice).await.len(), acks("to", &bob).await.len()), (0, 0));
    assert_eq!(alice.resolve(ack.ccfs.as_ref().unwrap()).await.json(), json!(ack));
    assert_eq!(bob.timeline(&bob.key("activity")).await, [ack.ccfs.clone().unwrap()]);
    bob.delete(ack.ccfs.as_ref().unwrap()).await.expect_error(400, "only records and associations");

    bob.write(Draft::unack(alice.ccid(), "follow")).await;
    for stale in [&early, &ack, &early.derive_acked().unwrap(), &bob.signer.sign(&follow(), server.now())] {
        server.commit(stale).await.expect(200);
    }
    assert_eq!(
        (
            acks("from", &bob).await.len(),
            acks("to", &alice).await.len(),
            bob.timeline(&bob.key("activity")).await.len()
        ),
        (0, 0, 0)
    );
    bob.write(follow()).await;
    assert_eq!(acks("to", &alice).await.len(), 1);
}

#[tokio::test]
async fn malformed_and_blocked_acks_are_refused() {
    let server = Server::start().await;
    let [alice, bob] = server.users().await;
    bob.commit(Draft::ack(&format!("{}/key", alice.ccid()), "follow")).await.expect_error(400, "associate");
    bob.commit(Draft::ack(DOMAIN, "follow")).await.expect_error(400, "associate");
    bob.commit(Draft::ack(alice.ccid(), "")).await.expect_error(400, "schema");
    for parameters in [String::new(), format!("from={0}&to={0}", bob.ccid())] {
        for route in ["acknowledges", "acknowledge-counts"] {
            bob.get(&format!("/api/v2/{route}?{parameters}")).await.expect_error(400, "exactly one");
        }
    }
    bob.write(Draft::ack(alice.ccid(), "follow")).await;
    alice.put(&[&format!(".concrnt/blocking/{}", bob.ccid())]).await;
    bob.write(Draft::unack(alice.ccid(), "follow")).await;
    let again = bob.sign(Draft::ack(alice.ccid(), "follow"));
    server.commit(&again).await.expect_error(403, "blocked");
    server.commit(&again.derive_acked().unwrap()).await.expect_error(403, "blocked");
}

#[tokio::test]
async fn an_acked_counts_by_its_embedded_signature_alone() {
    let server = Server::start().await;
    let (alice, visitor) = (server.user().await, server.stranger());
    let ack = visitor.signer.sign(&Draft::ack(alice.ccid(), "follow"), time("2020-01-01T00:00:00.120Z"));
    let acked = ack.derive_acked().unwrap();
    for (forged, cause) in [
        (visitor.signer.sign_text(acked.document.clone()), "must be document-direct"),
        (
            SignedDocument::new(acked.document.replace(".12Z", ".120Z"), acked.proof.clone()),
            "not what proof.document derives",
        ),
        (alice.signer.sign_text(ack.document.clone()).derive_acked().unwrap(), "not made by the author"),
        (
            SignedDocument::new(ack.document.clone(), Proof::Other(json!({"type": "none"})))
                .derive_acked()
                .unwrap(),
            "proof",
        ),
    ] {
        server.commit(&forged).await.expect_error(400, cause);
    }
    server
        .commit(&visitor.sign(Draft::ack(visitor.ccid(), "follow")).derive_acked().unwrap())
        .await
        .expect(421);
    server.commit(&acked).await.expect(200);
    assert_eq!(acks("to", &alice).await[0]["document"], acked.document);
}

#[tokio::test]
async fn a_followers_only_policy_admits_followers_and_neither_strangers_nor_guests() {
    let mock = Mock::start().await;
    let server =
        Server::with(Config { routes: vec![("policy.test", mock.url.clone())], ..Config::default() }).await;
    let [alice, bob, carol] = server.users().await;
    let (author, requester) =
        (json!({"op": "Load", "const": "self.author"}), json!({"op": "Load", "const": "requester.ccid"}));
    let word = |text: &str| json!({"op": "Const", "const": text});
    let arguments = [
        author.clone(),
        word("net.concrnt.core.acknowledges"),
        word("from"),
        requester,
        word("to"),
        author,
        word("schema"),
        word("follow"),
    ];
    let statement = json!({"action": "record:read", "emit": "ok", "condition": {"op": "IsNotEmpty", "args": [{"op": "ConcrntCall", "args": arguments}]}});
    mock.set(
        "/followers",
        json!({"versions": {"2025-12-23": {"statements": [statement], "defaults": {"record:read": "ng"}}}}),
    );
    alice
        .write(
            record(&alice.key("posts"))
                .policy(json!({"entries": [{"url": "https://policy.test/followers"}]})),
        )
        .await;
    alice.put(&["posts/1", "posts/2"]).await;
    bob.write(Draft::ack(alice.ccid(), "follow")).await;
    carol.write(Draft::ack(alice.ccid(), "other")).await;
    alice.write(Draft::ack(carol.ccid(), "follow")).await;

    let seen_by =
        async |user: &User| user.query(&format!("parent={}", alice.key("posts"))).await.items().len();
    assert_eq!([seen_by(&bob).await, seen_by(&carol).await, seen_by(&server.guest()).await], [2, 0, 0]);
    bob.write(Draft::unack(alice.ccid(), "follow")).await;
    assert_eq!(seen_by(&bob).await, 0);
}
