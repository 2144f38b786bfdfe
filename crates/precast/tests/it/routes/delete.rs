//! CIP-4.

use precast_protocol::Draft;
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn malformed_targets_get_400_and_missing_ones_404() {
    let alice = Server::start().await.user().await;
    alice.put(&["a/b"]).await;
    let root = alice.root();
    let entity = alice.resolve(&root).await.json()["ccfs"].as_str().unwrap().to_owned();
    for target in [
        root.clone(),
        format!("{root}*"),
        format!("{root}/*"),
        format!("{root}/a*b"),
        format!("{root}/*/b"),
        format!("{root}/a**"),
        format!("{root}@hint.test/a/b"),
        "cckv://@alias.test/a".into(),
        "https://example.org/a".into(),
        format!("{entity}*"),
        entity,
    ] {
        alice.delete(&target).await.expect_error(400, "value: ");
    }
    let with_key =
        alice.sign_json(json!({"kind": "delete", "key": alice.key("a/b"), "value": alice.key("a/b")}));
    alice.server.commit(&with_key).await.expect_error(400, "key");
    for path in ["a", "b*", "a/b/*"] {
        alice.delete(&alice.key(path)).await.expect_error(404, "nothing to delete");
    }
    alice.delete("cckv://elsewhere.test/a").await.expect(200);
    assert_eq!(alice.query("prefix=c").await.paths(), ["a/b"]);
}

#[tokio::test]
async fn a_range_goes_by_segments_and_answers_with_its_first_key() {
    let alice = Server::start().await.user().await;
    alice.put(&["item/b", "item", "item/a/deep", "item2", "item-", "list", "list/z", "list/b/c"]).await;
    for (target, first) in [("item*", "item"), ("list/*", "list/b/c")] {
        assert_eq!(alice.delete(&alice.key(target)).await.expect(200).json()["cckv"], alice.key(first));
    }
    assert_eq!(alice.query("prefix=c&order=asc").await.paths(), ["item2", "item-", "list"]);
}

#[tokio::test]
async fn a_key_takes_all_its_versions_and_a_ccfs_uri_only_one() {
    let alice = Server::start().await.user().await;
    let mut names = Vec::new();
    for _ in 0..4 {
        names.push(alice.write(record(&alice.key("d/a")).retain()).await.ccfs.unwrap());
    }
    names.push(alice.key("d/a"));
    let statuses = async || {
        futures_util::future::join_all(names.iter().map(async |name| alice.resolve(name).await.status)).await
    };

    alice.delete(&names[0]).await.expect(200);
    assert_eq!(statuses().await, [404, 200, 200, 200, 200]);
    alice.delete(&names[3]).await.expect(200);
    assert_eq!(statuses().await, [404, 200, 200, 404, 404]);
    alice.delete(&names[3]).await.expect(404);
    alice.delete(&alice.key("d*")).await.expect(200);
    assert_eq!(statuses().await, [404; 5]);
}

#[tokio::test]
async fn one_refusal_saves_the_whole_range() {
    let [alice, bob] = Server::start().await.users().await;
    alice.write(record(&alice.key("wall")).policy(published("t/write-public", json!({})))).await;
    for path in ["wall/a", "wall/z"] {
        bob.write(record(&alice.key(path))).await;
    }
    alice.put(&["wall/m"]).await;
    // Neither the owner's token nor the delete's own author counts.
    let delete = json!(bob.sign(Draft::delete(alice.key("wall/*")))).to_string();
    alice
        .server
        .send(alice.request("POST", "/api/v2/commit").body(delete).unwrap())
        .await
        .expect_error(403, "wall/m");
    assert_eq!(alice.query("prefix=c").await.items().len(), 4);

    alice.delete(&alice.key("wall/m")).await.expect(200);
    bob.delete(&alice.key("wall/*")).await.expect(200);
    assert_eq!(alice.query("prefix=c").await.paths(), ["wall"]);
}

#[tokio::test]
async fn a_moderator_is_not_shown_what_it_may_only_delete() {
    let [alice, bob] = Server::start().await.users().await;
    alice.write(record(&alice.key("wall")).policy(naming("t/moderation", &[&bob]))).await;
    alice.write(record(&alice.key("wall/a")).policy(private())).await;
    let delete = bob.sign(Draft::delete(alice.key("wall/a")));
    assert_eq!(bob.server.commit(&delete).await.expect(200).json(), json!(delete));
    alice.resolve(&alice.key("wall/a")).await.expect(404);
}
