//! CIP-6, and how its rows are listed (CIP-5 §3.2 and §3.3).

use std::time::Duration;

use precast_protocol::{Cdid, Draft, Proof, SignedDocument, schema::REFERENCE};
use serde_json::{Value, json};

use crate::harness::*;

fn bundling(mut signed: SignedDocument, uri: &str, bundled: &SignedDocument) -> SignedDocument {
    signed.references.insert(uri.into(), bundled.clone());
    signed
}

#[tokio::test]
async fn a_reference_redirects_once_the_reader_may_see_it() {
    let server = Server::start().await;
    let alice = server.user().await;
    for (href, location) in [
        (
            alice.key("a b"),
            format!("https://{DOMAIN}/api/v2/resolve?uri=cckv%3A%2F%2F{}%2Fa%20b", alice.ccid()),
        ),
        ("https://example.org/é\r\nX: y".into(), "https://example.org/%C3%A9X:%20y".into()),
        ("javascript:x".into(), format!("https://{DOMAIN}/api/v2/resolve?uri=javascript%3Ax")),
    ] {
        let stored = alice.write(Draft::reference(alice.key("link"), &href).policy(private())).await;
        let reply = alice.resolve(&alice.key("link")).await.expect(302);
        assert_eq!((reply.header("location"), reply.json()), (Some(location.as_str()), json!(stored)));
        assert_eq!(server.guest().resolve(&alice.key("link")).await.expect(403).header("location"), None);
    }
    for href in ["", "no uri", "cckv://", &alice.key("link"), &alice.key("other")] {
        alice.commit(Draft::reference(alice.key("other"), href)).await.expect_error(400, "value.href");
    }
}

#[tokio::test]
async fn a_row_takes_time_and_schema_only_from_a_verified_target() {
    let server = Server::start().await;
    let ([alice, bob], visitor) = (server.users().await, server.stranger());
    let post = |user: &User, path: &str| {
        user.signer.sign(&record(&user.key(path)).schema("post"), time("2026-08-01T11:00:00Z"))
    };
    server.commit(&post(&bob, "open")).await.expect(200);
    bob.write(record(&bob.key("secret")).schema("post").policy(private())).await;
    let mut forged = post(&visitor, "a");
    forged.document = forged.document.replace("the text", "THE TEXT");

    for (name, href, bundled) in [
        ("held", bob.key("open"), None),
        ("bundled", visitor.key("a"), Some(post(&visitor, "a"))),
        ("unreadable", bob.key("secret"), None),
        ("claimed", visitor.key("a"), None),
        ("forged", visitor.key("a"), Some(forged)),
        ("swapped", visitor.key("a"), Some(post(&visitor, "b"))),
    ] {
        let value = json!({"href": href, "schema": "post", "createdAt": "2026-08-01T11:00:00Z"});
        let signed = alice.sign(Draft::record(alice.key(name), value).schema(REFERENCE));
        server
            .commit(&bundled.iter().fold(signed, |signed, bundled| bundling(signed, &href, bundled)))
            .await
            .expect(200);
    }
    for filter in ["schema=post", "until=2026-08-01T11:00:00Z"] {
        let page = alice.query(&format!("parent={}&{filter}", alice.root())).await;
        let mut paths = page.paths();
        paths.sort();
        assert_eq!(
            (paths, &page.json()["prev"]),
            (vec!["bundled".into(), "held".into()], &json!("2026-08-01T11:00:00Z"))
        );
    }
    assert_eq!(alice.query(&format!("parent={}&schema={REFERENCE}", alice.root())).await.items().len(), 4);

    let early = visitor.signer.sign(&record(&visitor.key("a")), server.now() + Duration::from_hours(13));
    let signed = bundling(
        alice.sign(Draft::reference(alice.key("early"), &visitor.key("a"))),
        &visitor.key("a"),
        &early,
    );
    server.commit(&signed).await.expect_error(400, "the target's createdAt");
}

#[tokio::test]
async fn a_row_carries_its_targets_current_version_only_for_those_who_may_read_it() {
    let server = Server::start().await;
    let [alice, bob] = server.users().await;
    let (href, elsewhere) = (bob.key("post"), server.stranger());
    let first = bob.write(record(&href)).await;
    server
        .commit(&bundling(alice.sign(Draft::reference(alice.key("1"), &href)), &href, &first))
        .await
        .expect(200);
    let foreign = elsewhere.sign(record(&elsewhere.key("a")));
    server
        .commit(&bundling(
            alice.sign(Draft::reference(alice.key("2"), &elsewhere.key("a"))),
            &elsewhere.key("a"),
            &foreign,
        ))
        .await
        .expect(200);
    let targets = async |user: &User| -> Vec<Value> {
        let page = user.query(&format!("parent={}&orderby=key&order=asc", alice.root())).await;
        page.items().iter().map(|item| item["references"].clone()).collect()
    };
    assert_eq!(targets(&server.guest()).await, [json!({&href: first}), Value::Null]);

    let locked = bob.write(record(&href).policy(private())).await;
    assert_eq!(targets(&alice).await, [Value::Null, Value::Null]);
    assert_eq!(targets(&bob).await, [json!({&href: locked}), Value::Null]);
    bob.delete(&href).await.expect(200);
    assert_eq!(targets(&bob).await, [Value::Null, Value::Null]);
}

/// What a peer sends when `post` is distributed to `timeline`, after `edit`.
fn generated(
    author: &User,
    timeline: &str,
    post: &SignedDocument,
    edit: impl FnOnce(&mut Value),
) -> SignedDocument {
    let href = post.parse().unwrap().key.unwrap().to_string();
    let key = format!("{timeline}/{}", Cdid::hash_based(&href));
    let mut document = json!({"key": key, "schema": REFERENCE, "value": {"href": href}});
    edit(&mut document);
    let signed =
        SignedDocument::new(author.sign_json(document).document, Proof::Reference { href: href.clone() });
    bundling(
        bundling(signed, &href, post),
        &author.root(),
        &author.signer.sign(&Draft::entity("peer.test"), time("2026-01-01T00:00:00Z")),
    )
}

#[tokio::test]
async fn a_document_reference_proof_is_good_only_for_what_distribution_generates() {
    let peer = Mock::peer("peer.test", LAYER).await;
    let server = Server::with(Config { routes: vec![("peer.test", peer.url)], ..Config::default() }).await;
    let (alice, visitor, other) = (server.user().await, server.stranger(), server.stranger());
    let timeline = alice.key("timeline");
    alice.write(record(&timeline).policy(published("t/write-public", json!({})))).await;
    let version = |user: &User| user.sign(record(&user.key("post")).schema("post").distribute(&timeline));
    let (old, post) = (version(&visitor), version(&visitor));
    let plain = |author: &User, post: &SignedDocument| generated(author, &timeline, post, |_| {});

    let swapped = bundling(
        plain(&visitor, &post),
        &visitor.key("post"),
        &visitor.sign(record(&visitor.key("b")).distribute(&timeline)),
    );
    let mut forged = post.clone();
    forged.document = forged.document.replace("the text", "THE TEXT");
    for (signed, cause) in [
        (
            generated(&visitor, &timeline, &post, |it| it["key"] = json!(alice.key("timeline/x"))),
            "distributes",
        ),
        (generated(&visitor, &alice.key("timeline/deeper"), &post, |_| {}), "distributes"),
        (generated(&visitor, &timeline, &post, |it| it["policy"] = private()), "CIP-7 §4.1"),
        (generated(&visitor, &timeline, &post, |it| it["value"]["text"] = json!("spam")), "CIP-7 §4.1"),
        (
            generated(&visitor, &timeline, &post, |it| it["value"]["href"] = json!(visitor.key("b"))),
            "proof.href",
        ),
        (plain(&other, &post), "another author"),
        (swapped, "not the one that href names"),
        (plain(&visitor, &forged), "the target fails"),
        (plain(&alice, &version(&alice)), "only this server makes"),
    ] {
        server.commit(&signed).await.expect_error(400, cause);
    }

    let rows = async || {
        alice.query(&format!("parent={timeline}&schema=post&author={}", visitor.ccid())).await.items()
    };
    let row = server.commit(&plain(&visitor, &post)).await.expect(200).json();
    server.commit(&plain(&visitor, &old)).await.expect(200);
    assert_eq!(
        rows().await,
        [
            json!({"document": row["document"], "proof": row["proof"], "cckv": row["cckv"], "ccfs": row["ccfs"]})
        ]
    );

    alice.delete(row["cckv"].as_str().unwrap()).await.expect(200);
    server.commit(&plain(&visitor, &post)).await.expect(200);
    assert_eq!(rows().await.len(), 0);
    server.commit(&plain(&visitor, &version(&visitor))).await.expect(200);
    assert_eq!(rows().await.len(), 1);
}
