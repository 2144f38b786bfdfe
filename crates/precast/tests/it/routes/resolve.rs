//! CIP-0 §9.

use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn discovery_advertises_every_endpoint() {
    let server = Server::start().await;
    let mut discovery = server.guest().get("/.well-known/concrnt").await.expect(200).json();
    assert_eq!(discovery["csid"].take(), server.key.address().csid());
    assert_eq!(discovery["softwareInfo"]["version"].take(), env!("CARGO_PKG_VERSION"));
    assert_eq!(discovery["meta"]["vapidKey"].take().as_str().unwrap().len(), 87);
    insta::assert_json_snapshot!(discovery);
}

#[tokio::test]
async fn the_server_resolves_in_both_shapes() {
    let server = Server::start().await;
    let discovery = server.guest().get("/.well-known/concrnt").await.json();
    let mut expected = discovery.clone();
    expected["wellKnown"] = discovery;
    for owner in [DOMAIN, "Concrnt.TEST", server.node.csid()] {
        assert_eq!(server.guest().resolve(&format!("cckv://{owner}")).await.expect(200).json(), expected);
    }
}

#[tokio::test]
async fn every_spelling_of_a_name_resolves() {
    let alice = Server::start().await.user().await;
    let (root, key) = (alice.root(), alice.key("a b+c%41/é?#"));
    let stored = alice.write(record(&key)).await;
    let ccfs = stored.ccfs.clone().unwrap();
    for uri in [
        key.clone(),
        encode(&key).replace('+', "%20"),
        key.replace(&root, &format!("{root}@hint.test")),
        ccfs.clone(),
        ccfs.replace("/concrnt/", "/"),
    ] {
        assert_eq!(alice.resolve(&uri).await.expect(200).json(), json!(stored), "{uri}");
    }
    for uri in [root.clone(), alice.ccid().into(), format!("{root}@{}", alice.ccid()), format!("{root}/")] {
        assert_eq!(alice.resolve(&uri).await.expect(200).json()["cckv"], root, "{uri}");
    }
    for uri in [
        alice.key("a b+c%41"),
        format!("{key}//"),
        alice.key("a//*"),
        alice.server.stranger().root(),
        ccfs.replace(alice.ccid(), DOMAIN),
        format!("ccfs://{}/blob/{}", alice.ccid(), "ab".repeat(32)),
    ] {
        alice.resolve(&uri).await.expect_error(404, "holds nothing");
    }
    alice.resolve("cckv://elsewhere.test").await.expect_error(404, "cannot be reached");
    for uri in [
        "",
        "nonsense",
        "https://example.org/",
        "cckv://",
        &root.to_uppercase().replace("CCKV", "cckv"),
        "ccfs://a.test/concrnt/x",
    ] {
        alice.resolve(uri).await.expect_error(400, "uri: ");
    }
}

#[tokio::test]
async fn only_a_retained_version_outlives_its_replacement() {
    let alice = Server::start().await.user().await;
    let mut retained = alice.write(record(&alice.key("a")).retain()).await;
    let forgotten = alice.write(record(&alice.key("a"))).await;
    alice.write(record(&alice.key("a")).retain()).await;
    retained.cckv = None;
    assert_eq!(alice.resolve(retained.ccfs.as_ref().unwrap()).await.json(), json!(retained));
    alice.resolve(&forgotten.ccfs.unwrap()).await.expect(404);
    assert_eq!(alice.query("prefix=c").await.items().len(), 1);
}

#[tokio::test]
async fn a_version_has_to_pass_its_own_policy_and_todays() {
    let server = Server::start().await;
    let (alice, guest) = (server.user().await, server.guest());
    let version = || record(&alice.key("d/a")).retain();
    let secret = alice.write(version().policy(private())).await.ccfs.unwrap();
    guest.resolve(&secret).await.expect_error(403, "record:read");
    guest.resolve(&alice.key("d/a")).await.expect(403);
    let open = alice.write(version()).await.ccfs.unwrap();
    alice.write(version()).await;
    let statuses = async || (guest.resolve(&secret).await.status, guest.resolve(&open).await.status);
    assert_eq!(statuses().await, (403, 200));

    alice.write(record(&alice.key("d")).policy(naming("t/restrict-readers", &[]))).await;
    assert_eq!(statuses().await, (403, 403));
    alice.put(&["d"]).await;
    let locked = alice.write(version().policy(private())).await.ccfs.unwrap();
    assert_eq!(statuses().await, (403, 403));
    alice.delete(&locked).await.expect(200);
    assert_eq!(statuses().await, (403, 403));
    alice.resolve(&secret).await.expect(200);
}
