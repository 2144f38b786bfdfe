use precast_node::Action::{Hide, HidePeer, Unhide, UnhidePeer};
use precast_protocol::Draft;
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn all_of_a_user_is_hidden_at_once_but_for_their_keys_and_comes_back_whole() {
    let server = Server::start().await;
    let [alice, spammer] = server.users().await;
    let (post, inbox) = (alice.key("post"), alice.key("concrnt.world/profiles/main/notify-timeline"));
    alice.write_all([record(&post), record(&inbox).policy(published("t/write-public", json!({})))]).await;
    alice
        .write_all([record(&alice.key("own")).distribute(&inbox), Draft::association(&post, "like", 0)])
        .await;
    spammer.subkey("keys/1").await;
    spammer.write(Draft::ack(alice.ccid(), "follow")).await;
    spammer
        .write_all((0..300).map(|number| Draft::association(&post, "like", number).distribute(&inbox)))
        .await;
    let file = spammer.upload("a/b", b"spam").await;
    let mut mirror = Mirror::caught_up(&alice, format!("parent={inbox}")).await;
    let figures = async || {
        json!([
            alice.get(&format!("/api/v2/association-counts?uri={post}")).await.json(),
            alice.get(&format!("/api/v2/acknowledge-counts?to={}", alice.ccid())).await.json(),
            alice
                .get(&format!("/api/v2/timeline/recent?uris={inbox}&limit=16"))
                .await
                .json()
                .as_array()
                .unwrap()
                .len(),
            alice.all_items(&format!("parent={inbox}")).await.len(),
            alice.get(&target_of(&file["url"])).await.status,
            alice.get(&format!("/api/v2/subscribe/{}/app/counter", alice.ccid())).await.json()["content"]["count"],
        ])
    };
    assert_eq!(figures().await, json!([{"like": 301}, {"follow": 1}, 16, 301, 200, 300]));

    server.as_operator(Hide(spammer.signer.ccid().clone())).await;
    assert_eq!(figures().await, json!([{"like": 1}, {}, 1, 1, 404, 300]));
    for uri in [spammer.root(), spammer.key("keys/1")] {
        alice.resolve(&uri).await.expect(200);
    }
    server.jobs_done().await;
    assert_eq!((mirror.catch_up(100).await.len(), mirror.resyncs), (300, 0));

    // What a hidden user writes is stored, and reaches nobody.
    let mut socket = Socket::open(&server, &[&inbox]).await;
    spammer.write(record(&spammer.key("more")).distribute(&inbox).distribute("cckv://far.test/lobby")).await;
    assert!(socket.events().await.is_empty() && server.node.monitoring().state().await.unwrap().backlog == 0);

    server.as_operator(Unhide(spammer.signer.ccid().clone())).await;
    assert_eq!(figures().await, json!([{"like": 301}, {"follow": 1}, 16, 302, 200, 300]));
    server.jobs_done().await;
    mirror.catch_up(100).await;
    assert_eq!((mirror.versions.len(), mirror.resyncs), (302, 0));
}

#[tokio::test]
async fn hiding_a_server_hides_its_users_and_no_others() {
    let [a, b, c] = network().await;
    let (alice, timeline) = a.resident().await;
    let mut posts = Vec::new();
    for site in [&b, &c] {
        let (user, _) = site.resident().await;
        site.meet(&alice).await;
        user.write(record(&user.key("post")).distribute(&timeline)).await;
        site.delivered().await;
        posts.insert(0, user.key("post"));
    }
    let mut mirror = Mirror::caught_up(&alice, format!("parent={timeline}")).await;
    for (action, shown) in [
        (HidePeer(b.domain().parse().unwrap()), &posts[..1]),
        (UnhidePeer(b.domain().parse().unwrap()), &posts[..]),
    ] {
        a.as_operator(action).await;
        assert_eq!(alice.timeline(&timeline).await, shown);
        a.jobs_done().await;
        assert_eq!(mirror.catch_up(10).await.len(), 1);
    }
    assert!(a.try_as_operator(HidePeer(a.domain().parse().unwrap())).await.is_err());
}
