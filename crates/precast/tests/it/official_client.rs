//! What the official client really sent, replayed.

use std::{collections::BTreeMap, time::Duration};

use precast_protocol::{Kind, SignedDocument, Signer};
use serde_json::{Value, json};

use crate::harness::*;

const COMMITS: &str = include_str!("../../../protocol/tests/fixtures/official-commits.ndjson");
const VECTORS: &str = include_str!("../../../protocol/tests/fixtures/client-vectors.json");

/// Gives alice, bob and carol, and the documents that were sent.
pub(crate) async fn replay(server: &Server, lines: usize) -> ([User; 3], Vec<SignedDocument>) {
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

#[tokio::test]
async fn the_whole_history_replays_into_the_state_that_it_describes() {
    let server = Server::start().await;
    let ([alice, bob, carol], sent) = replay(&server, 68).await;
    let href = |line: usize| {
        let document = sent[line - 1].parse().unwrap();
        document.key.as_ref().map_or(document.ccfs(), ToString::to_string)
    };
    let hrefs = |lines: &[usize]| lines.iter().map(|&line| href(line)).collect::<Vec<_>>();
    let main = |user: &User, path: &str| user.key(&format!("concrnt.world/profiles/main{path}"));
    let (p1, p2, r1, rr, p3, p4, p5) = (37, 38, 39, 44, 50, 59, 64);
    let guest = server.guest();

    for reader in [&alice, &bob, &carol, &guest] {
        let is = |user: &User| reader.ccid() == user.ccid();
        let sees_carol = is(&carol) || is(&bob);
        for (timeline, is_readable, lines) in [
            (main(&alice, "/home-timeline"), true, vec![p5, p2, p1]),
            (main(&bob, "/home-timeline"), true, vec![r1]),
            (main(&carol, "/home-timeline"), sees_carol, vec![p4, rr]),
            (href(34), true, vec![r1, p2]),
            (main(&alice, "/notify-timeline"), is(&alice), vec![47, 45, 43, 41, 40]),
            (main(&bob, "/activity-timeline"), true, vec![47, 43, 41, 40]),
            (main(&carol, "/activity-timeline"), sees_carol, vec![45]),
            (main(&alice, "/activity-timeline"), true, vec![]),
            (main(&bob, "/notify-timeline"), true, vec![]),
            (main(&carol, "/notify-timeline"), true, vec![]),
        ] {
            assert_eq!(
                reader.timeline(&timeline).await,
                if is_readable { hrefs(&lines) } else { vec![] },
                "{timeline}"
            );
        }
        let feed = [main(&bob, "/home-timeline"), href(34), main(&alice, "/home-timeline")].join(",");
        let feed = reader.get(&format!("/api/v2/timeline/recent?uris={feed}")).await.json();
        assert_eq!(
            feed.as_array().unwrap().iter().map(|entry| entry["href"].clone()).collect::<Vec<_>>(),
            hrefs(&[p5, r1, p2, p1])
        );

        let addresses = async |route: String| {
            reader
                .get(&format!("/api/v2/{route}"))
                .await
                .items()
                .iter()
                .map(|item| item["ccfs"].clone())
                .collect::<Vec<_>>()
        };
        for (target, lines) in [
            (p1, vec![43, 41]),
            (p2, vec![45, 40]),
            (r1, vec![]),
            (rr, vec![]),
            (p4, vec![]),
            (p5, vec![]),
            (61, vec![]),
        ] {
            assert_eq!(addresses(format!("associations?uri={}", href(target))).await, hrefs(&lines));
        }
        let reactions = format!(
            "/api/v2/association-counts?uri={}&schema=https://schema.concrnt.world/a/reaction.json",
            href(p1)
        );
        assert_eq!(reader.get(&reactions).await.json(), json!({"https://example.com/emoji/tada.png": 1}));
        for (user, follows, followers) in [(&alice, vec![], 1), (&bob, vec![47], 0), (&carol, vec![], 0)] {
            assert_eq!(addresses(format!("acknowledges?from={}", user.ccid())).await, hrefs(&follows));
            assert_eq!(addresses(format!("acknowledges?to={}", user.ccid())).await.len(), followers);
        }

        // Each line is gone, hidden from this reader, or what its name holds.
        let [for_alice, for_carols_readers] = [is(&alice), sees_carol].map(|may| if may { 200 } else { 403 });
        let gone = [p3, 52, 53, 42, 60, 66].map(|line| (line, 404));
        let held = [
            (56, 200),
            (p5, 200),
            (65, 200),
            (68, 200),
            (57, for_alice),
            (61, for_carols_readers),
            (p4, for_carols_readers),
            (rr, for_carols_readers),
        ];
        for (line, status) in gone.into_iter().chain(held) {
            let reply = reader.resolve(&href(line)).await.expect(status);
            assert!(status != 200 || reply.json()["document"] == sent[line - 1].document, "line {line}");
        }
        let children = async |parent: &str| reader.query(&format!("parent={parent}")).await.items().len();
        assert_eq!(children(precast_protocol::key::parent(&href(35)).unwrap()).await, 2);
        assert_eq!(
            [
                children(&alice.key("keys")).await,
                children(&alice.key(".concrnt/blocking")).await,
                children(&bob.key(".concrnt/blocking")).await
            ],
            [2, 1, 0]
        );
    }

    for (reader, root, expected) in [
        (&alice, alice.root(), 16),
        (&bob, bob.root(), 13),
        (&carol, carol.root(), 12),
        (&guest, format!("cckv://{DOMAIN}"), 1),
    ] {
        let records = reader.query(&format!("prefix={root}/&limit=100")).await.items();
        assert_eq!(
            records.iter().filter(|item| item["proof"]["type"] != "document-reference").count(),
            expected
        );
    }
    let subkey = &serde_json::from_str::<Value>(VECTORS).unwrap()["subkeys"][1];
    let revoked =
        Signer::subkey(subkey["privateKey"].as_str().unwrap().parse().unwrap(), href(65).parse().unwrap())
            .unwrap();
    User::signing_with(&server, revoked).commit(record(&alice.key("new"))).await.expect_error(400, "revoked");
}
