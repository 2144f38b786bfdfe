//! A resident's Reference to a record on another server, such as a list's entry for a community (CIP-6 §3.2).

use precast_protocol::{Draft, Proof, SignedDocument};
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn it_takes_the_schema_that_the_targets_own_server_shows_to_guests() {
    let peer = Mock::peer("old.test", LAYER).await;
    let endpoints = json!({"net.concrnt.core.resolve": "/resolve?uri={uri}"});
    peer.set("/.well-known/concrnt", json!({"version": "2.0", "domain": "old.test", "csid": "ccs1", "layer": LAYER, "endpoints": endpoints}));
    let [a, b, _] =
        network_with(Config { routes: vec![("old.test", peer.url.clone())], ..Config::default() }).await;
    let (alice, bob) = (a.user().await, b.user().await);
    a.meet(&bob).await;
    let unsigned = |key: &str| {
        SignedDocument::new(
            bob.sign(record(key).schema("community")).document,
            Proof::Other(json!({"type": "none"})),
        )
    };
    peer.set("/resolve", json!(unsigned("cckv://old.test/from-v1")));
    bob.write(record(&bob.key("open")).schema("community")).await;
    bob.write(record(&bob.key("locked")).schema("community").policy(private())).await;

    let entries = [
        ("bundled-without-proof", "cckv://old.test/from-v1".into()),
        ("not-bundled", bob.key("open")),
        ("locked", bob.key("locked")),
        ("missing", bob.key("missing")),
        ("another-is-shown", "cckv://old.test/other".into()),
        ("unreachable", "cckv://gone.test/community".into()),
    ];
    for (name, href) in entries {
        let mut entry = alice.sign(Draft::reference(alice.key(&format!("list/{name}")), &href));
        if name != "not-bundled" {
            entry.references.insert(href.clone(), unsigned(&href));
        }
        a.commit(&entry).await.expect(200);
    }
    let listed =
        alice.query(&format!("parent={}&schema=community&orderby=key&order=asc", alice.key("list"))).await;
    assert_eq!(listed.paths(), ["list/bundled-without-proof", "list/not-bundled"]);
    a.check().await;
}
