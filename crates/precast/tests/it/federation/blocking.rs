//! The operator's tags and blocks.

use precast_node::BLOCKED;
use precast_protocol::Draft;
use serde_json::json;

use super::{FOLLOW, LIKE};
use crate::harness::*;

#[tokio::test]
async fn nothing_comes_from_a_blocked_user_or_server_by_any_route() {
    for blocks_server in [false, true] {
        let [a, b, _] = network().await;
        let ((alice, timeline), (bob, bobs), master) =
            (a.resident().await, b.resident().await, b.user().await);
        alice.put(&["post"]).await;
        b.meet(&alice).await;
        bob.write(record(&bob.key("own")).distribute(&bobs)).await;
        bob.visiting(&a).get("/api/v2/register").await.expect(404);
        let feed = async || {
            alice.get(&format!("/api/v2/timeline/recent?uris={bobs}")).await.json().as_array().unwrap().len()
        };
        assert_eq!(feed().await, 1);
        for name in if blocks_server { vec!["b.test"] } else { vec![bob.ccid(), master.ccid()] } {
            a.node.tags().add(name, &[BLOCKED.into()]).await.unwrap();
        }

        bob.visiting(&a).query("prefix=cckv://").await.expect_error(403, "is blocked");
        a.commit(&bob.introduce(Draft::association(alice.key("post"), LIKE, json!({}))).await)
            .await
            .expect_error(403, "is blocked");
        a.commit(&master.sign(Draft::entity("b.test"))).await.expect_error(403, "is blocked");
        bob.write(record(&bob.key("post")).distribute(&timeline)).await;
        for follower in [&bob, &master] {
            follower.write(Draft::ack(alice.ccid(), FOLLOW)).await;
        }
        b.delivered().await;
        assert_eq!(b.node.peers().given_up(None).await.unwrap().len(), 3);
        assert_eq!(feed().await, usize::from(!blocks_server));

        alice.write(record(&alice.key("out")).distribute(&bobs)).await;
        a.delivered().await;
        assert_eq!(bob.timeline(&bobs).await.len(), 1 + usize::from(!blocks_server));
    }
}

#[tokio::test]
async fn a_policy_sees_a_users_tags_as_soon_as_they_change() {
    let policies = Mock::start().await;
    let server =
        Server::with(Config { routes: vec![("policy.test", policies.url.clone())], ..Config::default() })
            .await;
    let [alice, bob] = server.users().await;
    let condition =
        json!({"op": "Eq", "const": "role:moderator", "args": [{"op": "Load", "const": "requester.tag"}]});
    let policy = json!({"statements": [{"action": "record:read", "emit": "ok", "condition": condition}], "defaults": {"record:read": "ng"}});
    policies.set("/staff", json!({"versions": {"2025-12-23": policy}}));
    alice
        .write(record(&alice.key("staff")).policy(json!({"entries": [{"url": "https://policy.test/staff"}]})))
        .await;
    for (tag, status) in [("role:guest", 403), ("role:moderator", 200), ("role", 403)] {
        server.node.tags().add(bob.ccid(), &[tag.into()]).await.unwrap();
        bob.resolve(&alice.key("staff")).await.expect(status);
    }
}

#[tokio::test]
async fn what_was_taken_back_during_a_block_is_sent_after_it_and_new_posts_are_not() {
    let [a, b, _] = network().await;
    let ((alice, _), (bob, timeline)) = (a.resident().await, b.resident().await);
    a.meet(&bob).await;
    let followers = async || bob.get(&format!("/api/v2/acknowledges?to={}", bob.ccid())).await.items().len();
    alice.write(record(&alice.key("old")).distribute(&timeline)).await;
    alice.write(Draft::ack(bob.ccid(), FOLLOW)).await;
    a.delivered().await;

    a.node.tags().add("b.test", &[BLOCKED.into()]).await.unwrap();
    alice.delete(&alice.key("old")).await.expect(200);
    alice.write(Draft::unack(bob.ccid(), FOLLOW)).await;
    alice.write(record(&alice.key("new")).distribute(&timeline)).await;
    a.delivered().await;
    assert_eq!((bob.timeline(&timeline).await, followers().await), (vec![alice.key("old")], 1));

    a.node.tags().remove("b.test", &[BLOCKED.into()]).await.unwrap();
    a.delivered().await;
    assert_eq!((bob.timeline(&timeline).await.len(), followers().await), (0, 0));
    assert_eq!(a.node.peers().given_up(None).await.unwrap().len(), 1);
}
