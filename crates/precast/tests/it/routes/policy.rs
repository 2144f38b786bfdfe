//! CIP-12 on a server: stacks, and policies that have to be fetched.

use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::*;

fn policy_document(action: &str, emit: &str, condition: Value) -> Value {
    let statement = json!({"action": action, "emit": emit, "condition": condition, "reason": "house rules"});
    json!({"name": "test", "versions": {"2025-12-23": {"statements": [statement]}}})
}

fn always(action: &str, emit: &str) -> Value {
    policy_document(action, emit, json!({"op": "Const", "const": true}))
}

fn at(path: &str) -> Value {
    json!({"entries": [{"url": format!("https://policy.test{path}")}]})
}

async fn with_policy_host(host: &'static str) -> (Server, Mock, Config) {
    let mock = Mock::start().await;
    let config = Config { routes: vec![(host, mock.url.clone())], ..Config::default() };
    (Server::with(config.clone()).await, mock, config)
}

#[tokio::test]
async fn a_locked_profile_lets_in_its_owner_and_approved_readers() {
    let server = Server::start().await;
    let [alice, bob, carol] = server.users().await;
    let mut lock = naming("t/restrict-readers", &[&bob]);
    alice.put(&["profile/posts/1", "profile2"]).await;
    alice.write(record(&alice.key("profile")).policy(lock.clone())).await;
    assert_eq!(carol.query("prefix=c").await.paths(), ["profile", "profile2"]);

    lock["entries"][0]["defaults"] = json!({"record:read": "no"});
    alice.write(record(&alice.key("profile")).policy(lock)).await;
    for (reader, rows) in [(&alice, 3), (&bob, 3), (&carol, 1), (&server.guest(), 1)] {
        assert_eq!(reader.query("prefix=c").await.items().len(), rows);
    }
    carol.resolve(&alice.key("profile")).await.expect(403);
}

#[tokio::test]
async fn a_destination_governs_what_is_sent_to_it_even_once_deleted() {
    let [alice, bob, carol] = Server::start().await.users().await;
    let club = bob.key("club");
    bob.write(record(&club).policy(naming("t/restrict-readers", &[&bob]))).await;
    alice.write(record(&alice.key("posts/1")).distribute(&club).distribute("cckv://elsewhere.test/t")).await;
    alice.put(&["posts/1/attachment", "posts/2"]).await;
    let seen_by = async |user: &User| user.query(&format!("prefix={}", alice.root())).await.items().len();
    assert_eq!((seen_by(&bob).await, seen_by(&carol).await), (3, 1));

    bob.delete(&club).await.expect(200);
    assert_eq!((seen_by(&bob).await, seen_by(&carol).await), (3, 1));
    bob.write(record(&club).policy(naming("t/allow-editors", &[&bob]))).await;
    assert_eq!(seen_by(&carol).await, 3);
    bob.commit(record(&alice.key("posts/1"))).await.expect(403);
    bob.commit(record(&alice.key("posts/1/more"))).await.expect(403);
}

#[tokio::test]
async fn a_fetched_policy_sees_the_document_and_gives_its_reason() {
    let (server, mock, _) = with_policy_host("policy.test").await;
    let [alice, bob] = server.users().await;
    let is_note = json!({"op": "Eq", "const": "note", "args": [{"op": "Load", "const": "self.schema"}]});
    mock.set("/notes", policy_document("record:create", "ok", is_note.clone()));
    mock.set("/no-notes", policy_document("record:read", "deny", is_note));
    mock.set("/never", always("record:create", "deny"));
    alice.write(record(&alice.key("wall")).policy(at("/notes"))).await;
    alice.write(record(&alice.key("wall/shut")).policy(at("/never"))).await;
    alice.write(record(&alice.key("wall/shy")).policy(at("/no-notes"))).await;

    bob.commit(record(&alice.key("wall/a"))).await.expect(403);
    bob.commit(record(&alice.key("wall/shut/a")).schema("note")).await.expect_error(403, "house rules");
    bob.write(record(&alice.key("wall/shy/a")).schema("note")).await;
    alice.put(&["wall/shy/b"]).await;
    assert_eq!(bob.query(&format!("parent={}", alice.key("wall/shy"))).await.paths(), ["wall/shy/b"]);
}

#[tokio::test]
async fn a_policy_is_fetched_once_refreshed_later_and_outlives_an_outage_and_a_restart() {
    let (server, mock, config) = with_policy_host("policy.test").await;
    let alice = server.user().await;
    let status = async |server: &Server| server.guest().resolve(&alice.key("a")).await.status;
    mock.set("/p", always("record:read", "ok"));
    alice.write(record(&alice.key("a")).policy(at("/p"))).await;
    assert_eq!(futures_util::future::join_all((0..20).map(|_| status(&server))).await, [200; 20]);
    assert_eq!(mock.requests(), ["/p"]);

    mock.set("/p", always("record:read", "deny"));
    assert_eq!(status(&server).await, 200);
    server.advance(Duration::from_mins(11));
    eventually(async || status(&server).await == 403).await;

    mock.break_down();
    let restarted = server.restarted(config).await;
    eventually(async || status(&restarted).await == 403 && mock.requests().len() == 3).await;
    assert_eq!(status(&restarted).await, 403);
}

#[tokio::test]
async fn a_policy_is_fetched_when_it_is_attached_so_that_a_later_outage_opens_nothing() {
    let (server, mock, _) = with_policy_host("policy.test").await;
    let alice = server.user().await;
    mock.set("/p", always("record:read", "deny"));
    alice.write(record(&alice.key("a")).policy(at("/p"))).await;
    mock.break_down();
    server.guest().resolve(&alice.key("a")).await.expect(403);
}

#[tokio::test]
async fn an_entry_that_cannot_be_resolved_gives_its_defaults() {
    let (server, mock, _) = with_policy_host("policy.test").await;
    let alice = server.user().await;
    mock.set("/old", json!({"versions": {"2024-07-01": {"statements": []}}}));
    mock.set("/huge", json!({"description": "x".repeat(70_000), "versions": {"2025-12-23": {}}}));
    for url in [
        "https://policy.test/down",
        "https://policy.test/old",
        "https://policy.test/huge",
        "https://offline.test/",
        "nonsense",
        "",
    ] {
        for (defaults, status) in
            [(json!({}), 200), (json!({"record:read": "ng"}), 403), (json!({"record:read": "no"}), 403)]
        {
            alice
                .write(
                    record(&alice.key("a")).policy(json!({"entries": [{"url": url, "defaults": defaults}]})),
                )
                .await;
            assert_eq!(server.guest().resolve(&alice.key("a")).await.status, status, "{url} {defaults}");
        }
    }
    assert_eq!(mock.requests(), ["/down", "/old", "/huge"]);
}

#[tokio::test]
async fn a_published_policy_replaces_our_copy_once_it_is_fetched() {
    let (server, mock, _) = with_policy_host("policy.concrnt.world").await;
    let alice = server.user().await;
    alice.write(record(&alice.key("a")).policy(private())).await;
    let status = async || server.guest().resolve(&alice.key("a")).await.status;
    eventually(async || status().await == 403 && !mock.requests().is_empty()).await;
    mock.set("/private.json", always("record:read", "ok"));
    server.advance(Duration::from_mins(2));
    eventually(async || status().await == 200).await;
}

#[tokio::test]
async fn a_stack_too_heavy_to_load_refuses_its_own_row_and_no_other() {
    let server = Server::start().await;
    let alice = server.user().await;
    let heavy = published("t/write-public", json!({"ballast": vec![json!({}); 10_000]}));
    let mut post = record(&alice.key("posts/heavy"));
    for timeline in ["t/1", "t/2", "t/3"] {
        alice.write(record(&alice.key(timeline)).policy(heavy.clone())).await;
        post = post.distribute(alice.key(timeline));
    }
    alice.write(record(&alice.key("posts/old")).distribute(alice.key("t/1"))).await;
    alice.write(post).await;
    alice.write(record(&alice.key("posts/new")).distribute(alice.key("t/2"))).await;
    let page = server.guest().query(&format!("parent={}", alice.key("posts"))).await;
    assert_eq!(page.paths(), ["posts/new", "posts/old"]);
    server.guest().resolve(&alice.key("posts/heavy")).await.expect(403);
    alice.resolve(&alice.key("posts/heavy")).await.expect(200);
}

#[tokio::test]
async fn siblings_that_a_policy_tells_apart_get_verdicts_of_their_own() {
    let (server, mock, _) = with_policy_host("policy.test").await;
    let alice = server.user().await;
    let load = |path: &str| json!({"op": "Load", "const": path});
    let is = |rule: Value, text: String| json!({"op": "Eq", "const": text, "args": [rule]});
    let mut by_pattern = always("record:read", "deny");
    by_pattern["versions"]["2025-12-23"]["statements"][0]["key"] = json!("cckv://*/2");
    let computed_path = json!({"op": "Load", "args": [load("params.path")]});
    let refusing = |condition: Value| policy_document("record:read", "deny", condition);
    for (name, policy) in [
        ("pattern", by_pattern),
        ("key", refusing(is(load("self.key"), alice.key("key/2")))),
        ("value", refusing(is(load("self.value.body"), format!("the text of {}", alice.key("value/2"))))),
        ("computed", refusing(is(computed_path, alice.key("computed/2")))),
    ] {
        mock.set(&format!("/{name}"), policy);
        let mut attached = at(&format!("/{name}"));
        attached["entries"][0]["params"] = json!({"path": "self.key"});
        alice.write(record(&alice.key(name)).policy(attached)).await;
        let [first, second, third] = [1, 2, 3].map(|number| format!("{name}/{number}"));
        alice.put(&[&first, &second, &third]).await;
        // The second page starts with the refused row.
        let page = async |more: &str| {
            server.guest().query(&format!("parent={}&orderby=key{more}", alice.key(name))).await.paths()
        };
        assert_eq!(page("").await, [&third[..], &first], "{name}");
        assert_eq!(page(&format!("&until={}", alice.key(&second))).await, [first], "{name}");
    }
}

#[tokio::test]
async fn what_was_read_of_a_stack_or_a_subkey_never_outlives_a_change_by_another_process() {
    let server = Server::start().await;
    let [alice, bob] = server.users().await;
    let elsewhere = server.restarted(Config::default()).await;
    let (guest, club) = (elsewhere.guest(), bob.key("club"));
    let status = async |path: &str| guest.resolve(&alice.key(path)).await.status;
    bob.write(record(&club).policy(naming("t/restrict-readers", &[&bob]))).await;

    // An ancestor that appears; one that comes while nothing is below it; and a destination that changes.
    alice.put(&["a/1", "b/1"]).await;
    assert_eq!((status("a/1").await, status("b/1").await), (200, 200));
    alice.write(record(&alice.key("a")).distribute(&club)).await;
    assert_eq!((status("a/1").await, status("b/1").await), (403, 200));
    alice.delete(&alice.key("b/1")).await.expect(200);
    alice.write(record(&alice.key("b")).distribute(&club)).await;
    alice.put(&["b/2"]).await;
    assert_eq!(status("b/2").await, 403);
    bob.write(record(&club)).await;
    assert_eq!(status("b/2").await, 200);

    alice.write(record(&alice.key("diary")).policy(private())).await;
    let (device, enactment) = alice.subkey("keys/1").await;
    let device = User { server: elsewhere.clone(), ..device };
    device.resolve(&alice.key("diary")).await.expect(200);
    alice.write(precast_protocol::Draft::revoke(alice.key("keys/1"), &enactment)).await;
    device.resolve(&alice.key("diary")).await.expect(403);
}

#[tokio::test]
async fn a_key_that_has_lost_its_last_child_is_read_afresh() {
    let [alice, bob] = Server::start().await.users().await;
    let retained = alice.write(record(&alice.key("x/a")).retain()).await.ccfs.unwrap();
    let current = alice.write(record(&alice.key("x/a"))).await.ccfs.unwrap();
    alice.write(record(&alice.key("locked")).policy(naming("t/restrict-readers", &[&alice]))).await;
    bob.resolve(&current).await.expect(200);
    alice.delete(&current).await.expect(200);
    alice.write(record(&alice.key("x")).distribute(alice.key("locked"))).await;
    bob.resolve(&retained).await.expect(403);
}

#[tokio::test]
async fn costly_policies_have_one_ceiling_for_all_the_destinations_of_a_commit() {
    let (mock, mut config) = (Mock::start().await, Config::default());
    let search = json!({"op": "Contains", "args": [{"op": "Load", "const": "params.list"}, {"op": "Const", "const": 0}]});
    let statement = json!({"action": "record:create", "emit": "ok", "condition": search});
    // Some 200,000 steps, which one decision may take.
    mock.set("/p", json!({"versions": {"2025-12-23": {"statements": vec![statement; 80]}}}));
    config.routes.push(("costly.test", mock.url.clone()));
    let [alice, bob] = Server::with(config).await.users().await;
    let policy = json!({"entries": [{"url": "https://costly.test/p", "params": {"list": vec![0; 10_000]}}]});
    bob.write(record(&bob.key("t")).policy(policy)).await;
    let timelines = (0..20).map(|number| bob.key(&format!("t/{number}")));
    alice.write(timelines.fold(record(&alice.key("post")), |post, timeline| post.distribute(timeline))).await;
    assert_eq!(bob.query(&format!("prefix={}&limit=100", bob.key("t/"))).await.items().len(), 11);
}

#[tokio::test]
async fn a_resident_can_see_a_policy_as_the_server_applies_it() {
    let policies = Mock::start().await;
    let server =
        Server::with(Config { routes: vec![("policy.test", policies.url.clone())], ..Config::default() })
            .await;
    let (alice, document) = (server.user().await, json!({"versions": {"2025-12-23": {"statements": []}}}));
    let [own, built_in] = ["policy.test/p", "policy.concrnt.world/private.json"]
        .map(|url| format!("/api/v2/policy?url=https://{url}"));
    alice.get(&own).await.expect_error(404, "answered 500");
    policies.set("/p", json!({"some": "page"}));
    alice.get(&own).await.expect_error(404, "no statements");
    policies.set("/p", document.clone());
    assert_eq!(alice.get(&own).await.expect(200).json(), document);
    assert!(alice.get(&built_in).await.expect(200).text().contains("deny"));
    server.guest().get(&own).await.expect_error(403, "token");
    alice.get("/api/v2/policy").await.expect_error(400, "url");
}
