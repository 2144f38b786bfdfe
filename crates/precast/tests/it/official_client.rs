//! What the official client really sent, replayed.

use std::{collections::BTreeMap, time::Duration};

use precast_protocol::{Kind, SignedDocument};
use serde_json::Value;

use crate::harness::*;

const COMMITS: &str = include_str!("../../../protocol/tests/fixtures/official-commits.ndjson");
const VECTORS: &str = include_str!("../../../protocol/tests/fixtures/client-vectors.json");

/// Gives alice, bob and carol, and the documents that were sent.
async fn replay(server: &Server, lines: usize) -> ([User; 3], Vec<SignedDocument>) {
    server.advance(Duration::from_mins(30));
    let mut sent = Vec::new();
    for (index, line) in COMMITS.lines().take(lines).enumerate() {
        let signed: SignedDocument = serde_json::from_str(line).unwrap();
        let route = if signed.parse().unwrap().kind == Kind::Entity { "register" } else { "commit" };
        let reply = server.post(&format!("/api/v2/{route}"), line).await;
        assert_eq!(reply.status, 200, "line {}: {}", index + 1, reply.text());
        sent.push(signed);
    }
    let vectors: Value = serde_json::from_str(VECTORS).unwrap();
    let user = |index: usize| {
        User::new(server, vectors["identities"][index]["privateKey"].as_str().unwrap().parse().unwrap())
    };
    ([0, 1, 2].map(user), sent)
}

#[tokio::test]
async fn sign_up_and_first_login_replay_and_can_be_queried_back() {
    let server = Server::start().await;
    let ([_, bob, _], sent) = replay(&server, 36).await;
    let expected: BTreeMap<String, String> = sent
        .iter()
        .filter_map(|signed| Some((signed.parse().unwrap().key?.to_string(), signed.document.clone())))
        .collect();
    assert_eq!(expected.len(), 33);
    for limit in [1, 7, 100] {
        let items = server.guest().pages(&format!("/api/v2/query?prefix=cckv://&limit={limit}")).await;
        let items: Vec<Value> = items.iter().flat_map(Reply::items).collect();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        assert_eq!(items.len(), expected.len());
        assert_eq!(
            items
                .iter()
                .map(|item| (text(&item["cckv"]), text(&item["document"])))
                .collect::<BTreeMap<_, _>>(),
            expected
        );
    }

    let schema = "https://schema.concrnt.world/t/community.json";
    let communities =
        bob.query(&format!("prefix=cckv://{DOMAIN}/concrnt.world/communities&schema={schema}")).await.items();
    let watched = bob
        .query(&format!("prefix={}&schema={schema}", bob.key("concrnt.world/profiles/main/lists/")))
        .await
        .items();
    assert_eq!((communities.len(), watched.len()), (1, 1));
    assert_eq!(watched[0]["references"][communities[0]["cckv"].as_str().unwrap()], communities[0]);
}

#[tokio::test]
async fn its_tokens_count_here_and_those_for_other_servers_do_not() {
    let server = Server::start().await;
    let ([alice, ..], _) = replay(&server, 2).await;
    alice.write(record(&alice.key("secret")).policy(private())).await;
    for vector in serde_json::from_str::<Value>(VECTORS).unwrap()["tokens"].as_array().unwrap() {
        let reader = User { token: vector["token"].as_str().map(Into::into), ..alice.clone() };
        let status = if vector["claims"]["aud"] == DOMAIN { 200 } else { 403 };
        assert_eq!(reader.resolve(&alice.key("secret")).await.status, status, "{}", vector["name"]);
    }
}
