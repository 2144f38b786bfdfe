use precast_client::world::Policy;
use serde_json::{Value, json};

use crate::harness::*;

async fn explain(user: &User, key: &str, more: &str) -> Value {
    user.get(&format!("/api/v2/policy/explain?uri={}&{more}", encode(key))).await.expect(200).json()
}

fn deciding(explanation: &Value) -> Option<&Value> {
    explanation["stack"].as_array().unwrap().iter().find(|layer| layer["decides"] == true)
}

#[tokio::test]
async fn the_verdict_is_the_real_one_and_names_its_statement() {
    let server = Server::start().await;
    let [alice, bob, carol] = [server.user().await, server.user().await, server.user().await];
    let (club, post) = (alice.key("club"), bob.key("post"));
    alice
        .write(record(&club).policy(Policy::new().write_public().restrict_readers(&[bob.ccid()]).into()))
        .await;
    bob.write(record(&post).distribute(&club)).await;
    alice.put(&["club/1", "open"]).await;
    for (user, key) in [&alice, &bob, &carol, &server.guest()]
        .into_iter()
        .flat_map(|user| [&post, &alice.key("club/1"), &alice.key("open")].map(|key| (user, key.clone())))
    {
        let expected = if user.resolve(&key).await.status == 200 { "permitted" } else { "refused" };
        assert_eq!(explain(user, &key, "").await["verdict"], expected, "{key}");
    }

    let refused = explain(&bob, &post, &format!("as={}", carol.ccid())).await;
    let layer = deciding(&refused).unwrap();
    assert_eq!(
        [&refused["verdict"], &layer["key"], &layer["via"], &layer["conclusion"]],
        ["refused", &club, &post, "deny"]
    );
    assert!(
        layer["url"].as_str().unwrap().ends_with("restrict-readers.json") && layer["held"][0]["number"] == 1
    );
    let own = explain(&bob, &post, "").await;
    assert_eq!((deciding(&own), &own["stack"][2]["conclusion"]), (Some(&own["stack"][0]), &Value::Null));
    let create = explain(&carol, &alice.key("club/new"), "action=record:create").await;
    assert!(
        create["verdict"] == "permitted"
            && deciding(&create).unwrap()["url"].as_str().unwrap().contains("write-public")
    );
    assert_eq!(explain(&carol, &alice.key("open"), "action=record:delete").await["verdict"], "refused");
}

#[tokio::test]
async fn it_tells_nothing_of_a_record_that_the_caller_may_not_read() {
    let server = Server::start().await;
    let [alice, friend, stranger] = [server.user().await, server.user().await, server.user().await];
    alice.write(record(&alice.key("diary")).policy(Policy::new().lock(&[friend.ccid()]).into())).await;
    alice.write(record(&alice.key("diary/1")).distribute(alice.key("secret-timeline"))).await;
    for key in ["diary", "diary/1", "diary/none"].map(|path| alice.key(path)) {
        let own = explain(&stranger, &key, "").await;
        assert!(own["verdict"] == "refused" && own["isPartial"] == true && deciding(&own).is_none(), "{own}");
        assert!(!own.to_string().contains(friend.ccid()) && !own.to_string().contains("secret"), "{own}");
        let [mut listed, mut unlisted] = [
            explain(&server.guest(), &key, &format!("as={}", friend.ccid())).await,
            explain(&server.guest(), &key, &format!("as={}", stranger.ccid())).await,
        ];
        (listed["as"], unlisted["as"]) = (json!(null), json!(null));
        assert!(listed == unlisted && listed["verdict"] == "unknown", "{listed}");
        assert_eq!(explain(&alice, &key, &format!("as={}", friend.ccid())).await["verdict"], "permitted");
    }
    alice
        .get(&format!("/api/v2/policy/explain?uri={}", alice.root()))
        .await
        .expect_error(400, "key of a record");
}

#[tokio::test]
async fn a_policy_that_is_in_a_stack_many_times_is_not_quoted_without_end() {
    let alice = Server::start().await.user().await;
    let policy = published("t/allow-writers", json!({"entities": ["x".repeat(20_000)]}));
    alice.write(record(&alice.key("t")).policy(policy)).await;
    let keys = Vec::from_iter((1..40).map(|depth| alice.key(&vec!["k"; depth].join("/"))));
    alice.write_all(keys.iter().map(|key| record(key).distribute(alice.key("t")))).await;
    let explanation = explain(&alice, &keys[38], "").await;
    assert!(explanation["stack"].as_array().unwrap().len() == 40 && explanation.to_string().len() < 200_000);
}
