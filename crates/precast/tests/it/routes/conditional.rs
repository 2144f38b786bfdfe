use std::time::Duration;

use axum::http::Request;
use precast_protocol::{Draft, SignedDocument};
use serde_json::json;

use crate::harness::*;

async fn commit_with(server: &Server, signed: &SignedDocument, name: &str, value: &str) -> Reply {
    server
        .send(Request::post("/api/v2/commit").header(name, value).body(json!(signed).to_string()).unwrap())
        .await
}

fn tag_of(signed: &SignedDocument) -> String {
    format!("\"{}\"", signed.parse().unwrap().cdid)
}

#[tokio::test]
async fn if_match_takes_every_spelling_of_the_current_version() {
    let alice = Server::start().await.user().await;
    let (server, key) = (&alice.server, alice.key("a"));
    commit_with(server, &alice.sign(record(&key)), "if-match", "*").await.expect_error(412, "no record");
    let first = alice.write(record(&key)).await;
    for spelling in [
        "\"CDID\"",
        "W/\"CDID\"",
        "CDID",
        "\"ccfs://a.test/concrnt/CDID\"",
        "\"other\", \"CDID\"",
        "ETAG",
        "*",
    ] {
        let current = alice.resolve(&key).await;
        let cdid = current.json()["ccfs"].as_str().unwrap().rsplit('/').next().unwrap().to_owned();
        let (next, tag) = (
            alice.sign(record(&key)),
            spelling.replace("CDID", &cdid).replace("ETAG", current.header("etag").unwrap()),
        );
        assert!(commit_with(server, &next, "if-match", &tag).await.expect(200).json()["ccfs"].is_string());
        // A repeat is no conflict with itself.
        commit_with(server, &next, "if-match", &tag).await.expect(200);
    }
    let before = alice.resolve(&key).await.body;
    for (stale, cause) in [(&*tag_of(&first), "another version"), ("\"nonsense\"", "no CDID")] {
        for draft in [record(&key), Draft::delete(&key)] {
            commit_with(server, &alice.sign(draft), "if-match", stale).await.expect_error(412, cause);
        }
    }
    assert_eq!(alice.resolve(&key).await.body, before);

    let (delete, tag) = (alice.sign(Draft::delete(&key)), tag_of(&serde_json::from_slice(&before).unwrap()));
    commit_with(server, &delete, "if-match", &tag).await.expect(200);
    commit_with(server, &delete, "if-match", &tag).await.expect(200);
    commit_with(server, &alice.sign(Draft::delete(&key)), "if-match", &tag).await.expect(412);
}

#[tokio::test]
async fn if_none_match_creates_only_and_works_in_a_part() {
    let alice = Server::start().await.user().await;
    let create = || {
        commit_message(&alice.sign(record(&alice.key("a")))).replacen("\r\n", "\r\nIf-None-Match: *\r\n", 1)
    };
    let replies = alice
        .batch(&[create(), create(), commit_message(&alice.sign(Draft::delete(alice.key("a")))), create()])
        .await;
    assert_eq!(Vec::from_iter(replies.iter().map(|reply| reply.status)), [200, 412, 200, 200]);
}

#[tokio::test]
async fn a_commit_that_would_lose_to_a_newer_one_is_a_conflict() {
    let alice = Server::start().await.user().await;
    let current = alice.write(record(&alice.key("a"))).await;
    for age in [0, 5] {
        let late = alice
            .signer
            .sign(&Draft::record(alice.key("a"), "late"), alice.server.now() - Duration::from_secs(age));
        assert_eq!(
            commit_with(&alice.server, &late, "if-match", &tag_of(&current)).await.expect(409).json()["code"],
            "outdated"
        );
    }
}

#[tokio::test]
async fn a_stranger_learns_nothing_from_a_condition() {
    let server = Server::start().await;
    let [alice, mallory] = server.users().await;
    let secret = alice.write(record(&alice.key("a")).policy(private())).await;
    for draft in [record(&alice.key("a")), record(&alice.key("missing")), Draft::delete(alice.key("a"))] {
        for (name, value) in
            [("if-match", &*tag_of(&secret)), ("if-match", "\"wrong\""), ("if-none-match", "*")]
        {
            commit_with(&server, &mallory.sign(draft.clone()), name, value).await.expect(403);
        }
    }
}

#[tokio::test]
async fn any_other_use_of_the_headers_is_refused() {
    let alice = Server::start().await.user().await;
    let post = alice.write(record(&alice.key("a"))).await;
    for (draft, name, value) in [
        (Draft::delete(alice.key("a*")), "if-match", "*"),
        (Draft::delete(post.ccfs.unwrap()), "if-match", "*"),
        (Draft::association(alice.key("a"), "like", 1), "if-none-match", "*"),
        (Draft::entity(DOMAIN), "if-match", "*"),
        (record(&alice.key("a")), "if-none-match", "\"abc\""),
        (record(&alice.key("a")), "if-match", ""),
    ] {
        commit_with(&alice.server, &alice.sign(draft), name, value).await.expect_error(400, "If-");
    }
}
