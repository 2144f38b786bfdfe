//! CIP-3.

use std::time::Duration;

use precast_protocol::{Draft, Proof, SignedDocument};
use serde_json::{Value, json};

use crate::harness::*;

#[tokio::test]
async fn the_answer_is_the_submission_with_the_servers_own_addresses() {
    let alice = Server::start().await.user().await;
    let entity: SignedDocument = serde_json::from_value(alice.resolve(&alice.root()).await.json()).unwrap();
    let mut signed = alice.signer.sign_text(format!(
        "{{ \"kind\": \"record\",\r\n \"key\": \"{}\", \"value\": \"cut \\ud83c\", \"author\": \"{}\", \"createdAt\": \"2026-08-01T21:00:00+09:00\" }}",
        alice.key("a"), alice.ccid(),
    ));
    (signed.cckv, signed.ccfs) = (Some("cckv://lie".into()), Some("ccfs://lie".into()));
    signed.references.insert(alice.root(), entity);

    let answer = alice.server.commit(&signed).await.expect(200).json();
    (signed.cckv, signed.ccfs) = (Some(alice.key("a")), Some(signed.parse().unwrap().ccfs()));
    assert_eq!(answer, json!(signed));
    signed.references.clear();
    assert_eq!(alice.resolve(&alice.key("a")).await.json(), json!(signed));
}

#[tokio::test]
async fn bad_input_gets_400_names_its_cause_and_stores_nothing() {
    let server = Server::start().await;
    let [alice, bob] = server.users().await;
    let key = alice.key("a");
    let good = json!(alice.sign(record(&key)));
    let with = |member: &str, value: Value| {
        let mut body = good.clone();
        body[member] = value;
        body.to_string()
    };
    let signed = |document: Value| json!(alice.sign_json(document)).to_string();
    let direct = |signature: String| json!(Proof::Direct { signature });
    let text = good["document"].as_str().unwrap();
    for (body, cause) in [
        (String::new(), "body: invalid JSON"),
        ("[]".into(), "document: must be a string"),
        ("[".repeat(100_000), "64 levels"),
        (good.to_string().replacen('{', "{\"proof\":1,", 1), "\"proof\" is repeated"),
        (with("document", json!({"kind": "record"})), "document: must be a string"),
        (with("document", json!("nonsense")), "document: invalid JSON"),
        (
            with("document", json!(text.replace("the text", "the TEXT"))),
            "proof.signature: not made by the author",
        ),
        (with("proof", json!({"type": "none"})), "proof: needs the type"),
        (with("proof", json!({"type": "document-reference", "href": key})), "proof: needs the type"),
        (with("proof", Value::Null), "proof: needs the type"),
        (with("proof", direct("zz".into())), "130 hex digits"),
        (with("proof", direct("00".repeat(65))), "no key can have made"),
        (with("proof", direct("11".repeat(64) + "02")), "0 or 1"),
        (
            with("proof", json!(Proof::Subkey { signature: "00".into(), key: "k".repeat(2049) })),
            "proof.key: more than 2048",
        ),
        (with("references", json!({"x": 1})), "body: "),
        (json!(bob.signer.sign_text(text.into())).to_string(), "not made by the author"),
        (
            json!(alice.signer.sign_text(text.replacen('{', "{\"value\":1,", 1))).to_string(),
            "\"value\" is repeated",
        ),
        (json!(server.stranger().sign(record(&key))).to_string(), "author: unknown here"),
        (signed(json!({})), "key: missing"),
        (signed(json!({"kind": "poem"})), "kind"),
        (signed(json!({"key": key, "value": "x".repeat(32_768)})), "32768"),
        (signed(json!({"key": key, "distributes": ["https://example.org/a"]})), "distributes"),
        (signed(json!({"key": key, "policy": "private"})), "policy"),
        (
            signed(json!({"key": key, "policy": {"url": "https://policy.concrnt.world/private.json"}})),
            "policy",
        ),
        (signed(json!({"key": key, "policy": {"entries": vec![json!({}); 17]}})), "more than 16 entries"),
        (signed(json!({"key": key, "createdAt": "2026-08-02T00:00:01Z"})), "12 hours ahead"),
        (signed(json!({"key": key, "createdAt": "2026-07-25T12:00:00Z"})), "7 days before"),
    ] {
        server.post("/api/v2/commit", body).await.expect_error(400, cause);
    }
    server.post("/api/v2/commit", vec![0xff]).await.expect_error(400, "utf-8");
    server.post("/api/v2/commit", " ".repeat((1 << 20) + 1)).await.expect_error(413, "1048576 bytes");
    alice.commit(record("cckv://elsewhere.test/a")).await.expect_error(421, "does not live here");
    assert_eq!(alice.query("prefix=c").await.items().len(), 0);

    for edge in [server.now() + Duration::from_hours(12), server.now() - Duration::from_hours(7 * 24)] {
        server.commit(&alice.signer.sign(&record(&key), edge)).await.expect(200);
    }
}

#[tokio::test]
async fn only_a_strictly_later_document_takes_a_key() {
    let server = Server::start().await;
    let alice = server.user().await;
    let version = |value: u32, seconds: u64| {
        alice.signer.sign(&Draft::record(alice.key("a"), value), server.now() - Duration::from_secs(seconds))
    };
    let held = async || alice.resolve(&alice.key("a")).await.json()["document"].clone();

    server.commit(&version(0, 5)).await.expect(200);
    for loser in (1..9).map(|value| version(value, 5)).chain([version(9, 6), version(0, 5)]) {
        assert_eq!(server.commit(&loser).await.expect(200).json(), json!(loser));
        assert_eq!(held().await, version(0, 5).document);
    }
    server.commit(&version(1, 4)).await.expect(200);
    assert_eq!(held().await, version(1, 4).document);

    // What applied nothing was not logged, so it is no duplicate once the key is free.
    alice.delete(&alice.key("a")).await.expect(200);
    server.commit(&version(9, 6)).await.expect(200);
    assert_eq!(held().await, version(9, 6).document);
}

#[tokio::test]
async fn the_log_stops_replays_even_after_the_window() {
    let server = Server::start().await;
    let alice = server.user().await;
    let (first, delete) = (alice.sign(record(&alice.key("a"))), alice.sign(Draft::delete(alice.key("a"))));
    for signed in [&first, &delete, &first] {
        server.commit(signed).await.expect(200);
    }
    alice.resolve(&alice.key("a")).await.expect(404);
    alice.put(&["a"]).await;
    server.advance(Duration::from_hours(30 * 24));
    assert_eq!(server.commit(&delete).await.expect(200).json(), json!(delete));
    alice.resolve(&alice.key("a")).await.expect(200);
}

#[tokio::test]
async fn nobody_writes_in_anothers_namespace_without_leave_or_when_blocked() {
    let [alice, bob] = Server::start().await.users().await;
    alice.put(&["a"]).await;
    let open = published("t/write-public", json!({}));
    bob.commit(record(&alice.key("a"))).await.expect_error(403, "record:update");
    bob.commit(record(&alice.key("b")).policy(open.clone())).await.expect_error(403, "record:create");

    alice.write(record(&alice.key("wall")).policy(open)).await;
    bob.write(record(&alice.key("wall/1"))).await;
    bob.write(record(&alice.key("wall/1"))).await;
    bob.put(&[&format!(".concrnt/blocking/{}", alice.ccid())]).await;
    bob.write(record(&alice.key("wall/2"))).await;

    let block = format!(".concrnt/blocking/{}", bob.ccid());
    alice.put(&[&block]).await;
    bob.commit(record(&alice.key("wall/3"))).await.expect_error(403, "blocked");
    bob.commit(record(&alice.key("wall/1"))).await.expect_error(403, "blocked");
    bob.delete(&alice.key("wall/2")).await.expect(200);
    alice.delete(&alice.key(&block)).await.expect(200);
    bob.write(record(&alice.key("wall/3"))).await;
}

#[tokio::test]
async fn nobody_gains_power_over_others_in_the_servers_namespace() {
    let server = Server::start().await;
    let [alice, mallory] = server.users().await;
    let key = |path: &str| format!("cckv://{DOMAIN}/{path}");
    for path in ["concrnt.world", "concrnt.world/communities"] {
        mallory.commit(record(&key(path))).await.expect_error(403, "operator");
    }
    alice.write(record(&key("clubs/chess")).policy(naming("t/restrict-readers", &[]))).await;
    mallory.commit(record(&key("clubs"))).await.expect_error(403, "another author's records below it");
    mallory.commit(record(&key("clubs/chess"))).await.expect(403);
    alice.write(record(&key("clubs"))).await;

    alice.delete(&key("clubs/chess")).await.expect(200);
    mallory.commit(record(&key("clubs/chess"))).await.expect_error(403, "held another author's record");
    mallory.write(record(&key(&format!(".concrnt/blocking/{}", alice.ccid())))).await;
    alice.write(record(&key("clubs/chess"))).await;

    mallory.write(record(&key("trap"))).await;
    mallory.delete(&key("trap")).await.expect(200);
    alice.write(record(&key("trap/secret")).policy(private())).await;
    alice.commit(record(&key("trap"))).await.expect_error(403, "held another author's record");
    mallory.commit(record(&key("trap"))).await.expect_error(403, "another author's records below it");

    let by_csid = format!("cckv://{}/a", server.node.csid());
    assert!(alice.write(record(&by_csid)).await.ccfs.unwrap().starts_with("ccfs://ccs1"));
    let operator = User::new(&server, server.key.clone());
    operator.register(json!({})).await.expect(200);
    operator.write(record(&key("concrnt.world"))).await;
}

#[tokio::test]
async fn an_entity_needs_its_master_key_and_a_home_on_our_layer() {
    let (peer, alien) = (Mock::peer("peer.test", LAYER).await, Mock::peer("alien.test", "other").await);
    let routes = vec![("peer.test", peer.url), ("alien.test", alien.url)];
    let server = Server::with(Config { routes, ..Config::default() }).await;
    let alice = server.user().await;
    let (bot, _) = alice.subkey("k").await;
    bot.commit(Draft::entity("peer.test")).await.expect_error(400, "only the master key");
    alice.commit(Draft::entity("alien.test")).await.expect_error(400, "layer");
    alice.commit(Draft::entity("nowhere.test")).await.expect_error(400, "cannot be reached");
    alice.commit(Draft::entity("https://peer.test")).await.expect_error(400, "value.domain");
    server.stranger().commit(Draft::entity(DOMAIN)).await.expect_error(403, "not registered");

    let first = alice.resolve(&alice.root()).await.json();
    let moved = alice.write(Draft::entity("peer.test")).await;
    server.commit(&alice.signer.sign(&Draft::entity(DOMAIN), time("2020-01-01T00:00:00Z"))).await.expect(200);
    assert_eq!(alice.resolve(&alice.root()).await.json()["document"], moved.document);
    assert_eq!(alice.resolve(first["ccfs"].as_str().unwrap()).await.json()["document"], first["document"]);
    alice.commit(record(&alice.key("a"))).await.expect(421);
}

#[tokio::test]
async fn a_bundled_entity_is_adopted_only_with_a_commit_that_applies() {
    let peer = Mock::peer("peer.test", LAYER).await;
    let server = Server::with(Config { routes: vec![("peer.test", peer.url)], ..Config::default() }).await;
    let (alice, visitor) = (server.user().await, server.stranger());
    alice.write(record(&alice.key("wall")).policy(published("t/write-public", json!({})))).await;
    let bundling = |author: &User, key: &str, entity: SignedDocument| {
        let mut signed = author.sign(record(key));
        signed.references.insert(author.root(), entity);
        signed
    };
    let entity = visitor.signer.sign(&Draft::entity("peer.test"), time("2020-01-01T00:00:00Z"));
    server.commit(&bundling(&visitor, &alice.key("a"), entity.clone())).await.expect(403);
    server.commit(&bundling(&visitor, &format!("cckv://{DOMAIN}/a"), entity.clone())).await.expect(403);
    server
        .commit(&bundling(&visitor, &alice.key("wall/a"), alice.sign(Draft::entity("peer.test"))))
        .await
        .expect(400);
    alice.resolve(&visitor.root()).await.expect(404);

    server.commit(&bundling(&visitor, &alice.key("wall/a"), entity.clone())).await.expect(200);
    assert_eq!(alice.resolve(&visitor.root()).await.json()["document"], entity.document);
    server
        .commit(&bundling(&alice, &alice.key("a"), alice.sign(Draft::entity("nowhere.test"))))
        .await
        .expect(200);
}

#[tokio::test(flavor = "multi_thread")]
async fn commits_that_race_end_as_some_order_would() {
    let alice = Server::start().await.user().await;
    let versions: Vec<_> = (0..64).map(|number| alice.sign(Draft::record(alice.key("a"), number))).collect();
    let race = (0..128).map(|index| {
        let (server, signed) = (alice.server.clone(), versions[index * 29 % 64].clone());
        tokio::spawn(async move { server.commit(&signed).await.status })
    });
    for status in futures_util::future::join_all(race).await {
        assert_eq!(status.unwrap(), 200);
    }
    let documents: Vec<_> =
        alice.query("prefix=c").await.items().iter().map(|item| item["document"].clone()).collect();
    assert_eq!(documents, [versions[63].document.as_str()]);
}
