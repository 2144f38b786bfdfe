//! CIP-9.

use precast_protocol::Draft;
use serde_json::{Value, json};

use crate::harness::*;

async fn counts(user: &User, uri: &str, more: &str) -> Value {
    user.get(&format!("/api/v2/association-counts?uri={uri}{more}")).await.expect(200).json()
}

async fn listed(user: &User, uri: &str, more: &str) -> Vec<Value> {
    let pages = user.pages(&format!("/api/v2/associations?uri={uri}&limit=1{more}")).await;
    pages.iter().flat_map(Reply::items).collect()
}

#[tokio::test]
async fn they_are_unique_listed_filtered_and_counted() {
    let [alice, bob] = Server::start().await.users().await;
    let post = alice.key("post");
    alice.put(&["post"]).await;
    let like = bob.write(Draft::association(&post, "like", json!({"a": 1, "b": 2}))).await;
    assert!(
        like.cckv.is_none() && like.ccfs.as_ref().unwrap().starts_with(&format!("ccfs://{}/", alice.ccid()))
    );
    let respelt = like.document.replace(r#"{"a":1,"b":2}"#, r#"{ "b": 2, "a": 1 }"#);
    assert!(bob.server.commit(&bob.signer.sign_text(respelt)).await.expect(200).json()["ccfs"].is_null());
    for (user, variant) in [(&alice, ""), (&alice, "🎉"), (&bob, "🎉"), (&bob, "")] {
        user.write(Draft::association(&post, "reaction", json!({})).variant(variant)).await;
    }
    alice.put(&["post"]).await;

    assert_eq!(counts(&bob, &post, "").await, json!({"like": 1, "reaction": 4}));
    assert_eq!(counts(&bob, &post, "&schema=reaction").await, json!({"": 2, "🎉": 2}));
    assert_eq!(listed(&bob, &post, "&schema=like").await, [json!(like)]);
    let by_bob = format!("&author={}", bob.ccid());
    for (filter, expected) in [
        ("", 5),
        ("&variant=", 3),
        ("&variant=%F0%9F%8E%89", 2),
        (&by_bob, 3),
        (&format!("{by_bob}&variant=&schema=reaction"), 1),
    ] {
        assert_eq!(listed(&bob, &post, filter).await.len(), expected, "{filter}");
    }
    for odd in [like.ccfs.clone().unwrap(), alice.root(), alice.key("missing")] {
        assert_eq!((listed(&bob, &odd, "").await.len(), counts(&bob, &odd, "").await), (0, json!({})));
    }
    assert_eq!(alice.resolve(like.ccfs.as_ref().unwrap()).await.json(), json!(like));
}

#[tokio::test]
async fn one_needs_a_target_here_and_an_author_who_is_not_blocked() {
    let [alice, bob] = Server::start().await.users().await;
    alice.put(&["dir/post"]).await;
    let like = |uri: &str| Draft::association(uri, "like", json!({}));
    for (uri, status) in [
        (alice.key("dir"), 404),
        (alice.root(), 404),
        ("cckv://elsewhere.test/a".into(), 421),
        (format!("{}@a.test/dir/post", alice.root()), 400),
    ] {
        bob.commit(like(&uri)).await.expect(status);
    }
    bob.server.commit(&bob.sign_json(json!({"kind": "association"}))).await.expect_error(400, "associate");
    bob.get("/api/v2/associations").await.expect_error(400, "uri");
    alice.put(&[&format!(".concrnt/blocking/{}", bob.ccid())]).await;
    bob.commit(like(&alice.key("dir/post"))).await.expect_error(403, "blocked");
}

#[tokio::test]
async fn one_is_deleted_by_its_author_or_its_targets_owner_or_with_its_target() {
    let [alice, bob, carol] = Server::start().await.users().await;
    let (post, inbox) = (alice.key("post"), alice.key("inbox"));
    alice.put(&["post"]).await;
    alice.write(record(&inbox).policy(published("t/write-public", json!({})))).await;
    let like = async || {
        bob.write(Draft::association(&post, "like", json!({})).distribute(&inbox)).await.ccfs.unwrap()
    };
    for deleter in [&bob, &alice] {
        let ccfs = like().await;
        assert_eq!(alice.timeline(&inbox).await, std::slice::from_ref(&ccfs));
        carol.delete(&ccfs).await.expect_error(403, "association:delete");
        assert_eq!(deleter.delete(&ccfs).await.expect(200).json()["ccfs"], ccfs);
    }
    let ccfs = like().await;
    alice.delete(&post).await.expect(200);
    alice.put(&["post"]).await;
    alice.resolve(&ccfs).await.expect(404);
    assert_eq!((counts(&alice, &post, "").await, alice.timeline(&inbox).await.len()), (json!({}), 0));
}

#[tokio::test]
async fn listings_and_counts_leave_out_what_the_requester_may_not_read() {
    let mock = Mock::start().await;
    let server =
        Server::with(Config { routes: vec![("policy.test", mock.url.clone())], ..Config::default() }).await;
    let [alice, bob, carol] = server.users().await;
    let unless_requester_is = |path: &str| {
        let is = json!({"op": "Eq", "args": [{"op": "Load", "const": "requester.ccid"}, {"op": "Load", "const": path}]});
        let statements = ["association:read", "association:create"].map(
            |action| json!({"action": action, "emit": "deny", "condition": {"op": "Not", "args": [is]}}),
        );
        json!({"versions": {"2025-12-23": {"statements": statements}}})
    };
    mock.set("/own", unless_requester_is("self.author"));
    mock.set("/one", unless_requester_is("params.who"));
    let (post, like) = (alice.key("dir/post"), Draft::association(alice.key("dir/post"), "like", json!({})));
    alice.put(&["dir/post"]).await;
    let carols = carol.write(like.clone()).await.ccfs.unwrap();
    bob.write(like.clone()).await;

    for (policy, seen_by_bob, seen_by_carol) in [("own", 1, 1), ("one", 2, 0)] {
        let entry = json!({"url": format!("https://policy.test/{policy}"), "params": {"who": bob.ccid()}});
        alice.write(record(&alice.key("dir")).policy(json!({"entries": [entry]}))).await;
        for (reader, seen) in [(&bob, seen_by_bob), (&carol, seen_by_carol), (&server.guest(), 0)] {
            assert_eq!(listed(reader, &post, "").await.len(), seen);
            assert_eq!(
                counts(reader, &post, "").await,
                if seen == 0 { json!({}) } else { json!({"like": seen}) }
            );
        }
        server.guest().resolve(&carols).await.expect(403);
    }
    carol.commit(like.variant("v")).await.expect_error(403, "association:create");
}

#[tokio::test]
async fn one_user_cannot_take_every_variant() {
    let [alice, bob, mallory] = Server::start().await.users().await;
    alice.put(&["post"]).await;
    let react = |variant: usize| {
        Draft::association(alice.key("post"), "reaction", json!({})).variant(variant.to_string())
    };
    let reactions: Vec<_> = (0..129).map(|variant| commit_message(&mallory.sign(react(variant)))).collect();
    let mut replies = mallory.batch(&reactions).await;
    replies.pop().unwrap().expect_error(403, "use one of them");
    assert!(replies.iter().all(|reply| reply.status == 200));
    bob.write(react(999)).await;
}
