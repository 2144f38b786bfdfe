//! A full table refuses what is new, and drops nothing that is in use.

use precast_protocol::Draft;
use serde_json::json;

use crate::harness::*;

const POLICY_COPIES: u8 = 3;
const SERVERS: u8 = 4;
const REPORTS: u8 = 5;
const TIMELINE_POLICY_COPIES: u8 = 9;

async fn fill(server: &Server, table: u8, rows: usize, value: &str) {
    server.set_rows(table, (0..rows).map(|number| (format!("filler-{number}.test"), value.into()))).await;
}

async fn report(user: &User, body: usize) -> Reply {
    let body = json!({"target": "cckv://a.test/post", "body": body.to_string()}).to_string();
    user.server.send(user.request("POST", "/api/v2/abuse").body(body).unwrap()).await
}

#[tokio::test]
async fn a_new_policy_is_refused_until_unused_copies_are_collected_and_one_in_use_stays() {
    let host = Mock::start().await;
    let config = Config { routes: vec![("policies.test", host.url.clone())], ..Config::default() };
    let server = Server::with(config.clone()).await;
    let alice = server.user().await;
    let statement =
        json!({"action": "record:read", "emit": "deny", "condition": {"op": "Const", "const": true}});
    let locked = |name: &str| {
        host.set(
            &format!("/{name}"),
            json!({"name": name, "versions": {"2025-12-23": {"statements": [statement]}}}),
        );
        record(&alice.key(name))
            .policy(json!({"entries": [{"url": format!("https://policies.test/{name}")}]}))
    };
    alice.write(locked("old")).await;
    fill(&server, POLICY_COPIES, 4095, "{}").await;

    alice.commit(locked("new")).await.expect_error(403, "4096 policies");
    alice.write(locked("old")).await;
    alice.write(record(&alice.key("published")).policy(private())).await;

    server.node.collect_garbage().await.unwrap();
    alice.write(locked("new")).await;
    host.break_down();
    let guest = server.restarted(config).await.guest();
    for name in ["old", "new"] {
        guest.resolve(&alice.key(name)).await.expect(403);
    }
}

#[tokio::test]
async fn a_new_timeline_on_another_server_is_refused_until_unused_copies_are_collected() {
    let alice = Server::start().await.user().await;
    fill(&alice.server, TIMELINE_POLICY_COPIES, 99_999, "").await;
    let post = |parent: &str| {
        record(&alice.key("post")).distribute(format!("{parent}/1")).distribute(format!("{parent}/2"))
    };
    alice.commit(post("cckv://far.test/cats")).await.expect_error(403, "100000 timelines");
    alice.write(post(&alice.key("home"))).await;
    alice.server.node.collect_garbage().await.unwrap();
    alice.write(post("cckv://far.test/cats")).await;
}

#[tokio::test]
async fn a_new_server_is_refused_until_a_blocked_one_is_collected() {
    let [a, b, c] = network().await;
    let (alice, [bob, beth], carol) = (a.user().await, b.users().await, c.user().await);
    alice.put(&["post"]).await;
    a.meet(&bob).await;
    fill(&a, SERVERS, 16_383, "{}").await;
    let like = Draft::association(alice.key("post"), "like", json!({}));
    a.commit(&carol.introduce(like.clone()).await).await.expect_error(400, "16384 other servers");
    a.commit(&beth.introduce(like.clone()).await).await.expect(200);

    a.node.tags().add("filler-0.test", &[precast_node::BLOCKED.into()]).await.unwrap();
    a.node.collect_garbage().await.unwrap();
    a.commit(&carol.introduce(like).await).await.expect(200);
}

#[tokio::test]
async fn a_report_is_refused_until_one_is_dismissed() {
    let server = Server::start().await;
    let ([alice, bob], reports) = (server.users().await, server.node.reports());
    for number in 0..200 {
        report(&alice, number).await.expect(200);
    }
    report(&alice, 200).await.expect_error(403, "you have 200 open reports");
    let first = reports.list().await.unwrap().remove(0);
    reports.dismiss(first["id"].as_str().unwrap()).await.unwrap();
    report(&alice, 200).await.expect(200);

    fill(&server, REPORTS, 9800, "{}").await;
    report(&bob, 0).await.expect_error(403, "10000 open reports");
    reports.dismiss("filler-0.test").await.unwrap();
    report(&bob, 0).await.expect(200);
    assert_eq!(reports.list().await.unwrap().len(), 10_000);
}
