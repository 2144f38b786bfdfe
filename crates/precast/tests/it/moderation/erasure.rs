use precast_node::Action;
use precast_protocol::{Draft, SignedDocument};
use serde_json::{Value, json};

use crate::harness::*;

const MARKER: &str = "MARKER";

#[tokio::test]
async fn all_that_a_member_wrote_elsewhere_is_exported_and_erased_and_a_used_community_passes_on() {
    let server = Server::with(Config { runs_jobs: false, ..Config::default() }).await;
    let [alice, bob] = server.users().await;
    let [used, unused] =
        ["used", "unused"].map(|name| format!("cckv://{DOMAIN}/concrnt.world/communities/{name}"));
    let members = published(
        "t/inline-read-write",
        json!({"isReadPublic": false, "isWritePublic": true, "reader": [bob.ccid()], "writer": []}),
    );
    bob.put(&["post"]).await;
    alice
        .write_all([
            Draft::record(&used, "Cats").policy(members),
            Draft::record(&unused, MARKER).retain(),
            Draft::record(&unused, MARKER),
        ])
        .await;
    alice
        .write_all([
            Draft::ack(bob.ccid(), "follow"),
            Draft::record(alice.key("post"), MARKER).distribute(&used),
        ])
        .await;
    alice
        .write_all(
            (0..150).map(|number| Draft::association(bob.key("post"), "reply", json!([MARKER, number]))),
        )
        .await;
    bob.write(record(&bob.key("cat")).distribute(&used)).await;
    let file = alice.upload("a/b", b"mine").await;

    let [own, all] = [alice.get("/api/v2/repository").await.text(), alice.get("/api/v2/export").await.text()];
    assert_eq!(all.strip_prefix(&own).unwrap().lines().count(), 2 + 1 + 150);

    alice.send("POST", "/api/v2/erase", Value::Null).await.expect(200);
    alice.register(json!({})).await.expect_error(429, "being erased");
    let system =
        User { token: Some(precast_node::system_token(&server.key, server.now())), ..server.guest() };
    for is_done in [false, true] {
        assert!(!bob.get("/api/v2/repository").await.text().contains(MARKER));
        assert_eq!(
            bob.get(&format!("/api/v2/association-counts?uri={}", bob.key("post"))).await.json(),
            json!({})
        );
        assert_eq!(bob.get(&format!("/api/v2/acknowledge-counts?to={}", bob.ccid())).await.json(), json!({}));
        assert_eq!(
            [bob.resolve(&unused).await.status, system.resolve(&bob.key("cat")).await.status],
            [404, 403]
        );
        bob.get(&target_of(&file["url"])).await.expect(404);
        if !is_done {
            server.node.start_jobs();
            server.jobs_done().await;
        }
    }
    assert!(
        !system.get(&format!("/api/v2/replication?owner={DOMAIN}&limit=100")).await.text().contains(MARKER)
    );
    let community: SignedDocument =
        serde_json::from_value(bob.resolve(&used).await.expect(200).json()).unwrap();
    let community = community.verify_direct().unwrap();
    assert_eq!((community.author.address(), community.value), (server.key.address(), json!("Cats")));
    assert_eq!(bob.timeline(&used).await, [bob.key("cat")]);
    alice.register(json!({})).await.expect(200);
    server.check().await;
}

#[tokio::test]
async fn a_closed_account_is_listed_while_it_can_return_and_returns_without_its_roles() {
    let server = Server::start().await;
    let [alice, bob] = server.users().await;
    server
        .as_operator(Action::Tag(
            alice.signer.ccid().clone(),
            vec!["role:moderator".into(), "_quota:5MB".into()],
        ))
        .await;
    for user in [&alice, &bob] {
        user.send("DELETE", "/api/v2/register", Value::Null).await.expect(200);
    }
    let listed = async || {
        Vec::from_iter(
            server.node.accounts().users().await.unwrap().into_iter().map(|it| (it.account, it.tags)),
        )
    };
    assert!(matches!(listed().await[..], [("closed", _), ("closed", _)]));
    alice.register(json!({})).await.expect(200);
    server.advance(std::time::Duration::from_hours(31 * 24));
    assert_eq!(listed().await, [("active", Some("_quota:5MB".into()))]);
    server.stranger().send("POST", "/api/v2/erase", Value::Null).await.expect(403);
}

#[tokio::test]
async fn a_hidden_users_community_passes_on_without_its_name() {
    let server = Server::start().await;
    let [alice, bob] = server.users().await;
    let community = format!("cckv://{DOMAIN}/concrnt.world/communities/cats");
    alice.write(Draft::record(&community, MARKER)).await;
    bob.write(record(&bob.key("cat")).distribute(&community)).await;
    server.as_operator(Action::Hide(alice.signer.ccid().clone())).await;
    alice.send("POST", "/api/v2/erase", Value::Null).await.expect(200);
    server.jobs_done().await;
    assert!(!bob.resolve(&community).await.expect(200).text().contains(MARKER));
}
