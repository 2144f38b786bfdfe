//! Two answers that go beyond the CIPs because the official app depends on them.

use std::time::Duration;

use precast_protocol::Draft;
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn a_key_with_a_final_slash_resolves_without_it_under_the_same_policy() {
    let server = Server::start().await;
    let alice = server.user().await;
    let stored = alice.write(record(&alice.key("emojipacks")).policy(private())).await;
    assert_eq!(alice.resolve(&alice.key("emojipacks/")).await.expect(200).json(), json!(stored));
    server.guest().resolve(&alice.key("emojipacks/")).await.expect(403);
    for path in ["missing/", "emojipacks//", "/"] {
        alice.resolve(&alice.key(path)).await.expect(404);
    }
}

#[tokio::test]
async fn the_followers_of_another_servers_user_come_from_there_and_its_blobs_lead_there() {
    let far = Server::with(Config { domain: "far.test", ..Config::default() }).await;
    let near =
        far.beside(Config { routes: vec![("far.test", far.listen().await)], ..Config::default() }).await;
    let [alice, bob, carol] = far.users().await;
    near.guest().resolve(&format!("{}@far.test", alice.root())).await.expect(200);
    let counts = async || {
        near.guest().get(&format!("/api/v2/acknowledge-counts?to={}", alice.ccid())).await.expect(200).json()
    };

    bob.write(Draft::ack(alice.ccid(), "follow")).await;
    assert_eq!(counts().await, json!({"follow": 1}));
    carol.write(Draft::ack(alice.ccid(), "follow")).await;
    assert_eq!(counts().await, json!({"follow": 1}));
    far.advance(Duration::from_secs(16));
    assert_eq!(counts().await, json!({"follow": 2}));

    let listing = format!("/api/v2/acknowledges?to={}&schema=follow&limit=1", alice.ccid());
    let items = async |server: &Server| {
        Vec::from_iter(server.guest().pages(&listing).await.iter().flat_map(Reply::items))
    };
    assert_eq!((items(&near).await, 2), (items(&far).await, items(&near).await.len()));

    let blob = alice.upload("a/b", b"x").await["ccfs"].take();
    let location =
        near.guest().resolve(blob.as_str().unwrap()).await.expect(302).header("location").unwrap().to_owned();
    far.guest().get(location.strip_prefix("https://far.test").unwrap()).await.expect(302);
}
