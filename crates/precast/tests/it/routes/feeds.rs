//! CIP-8, and `timeline.recent`.

use std::time::Duration;

use precast_protocol::Draft;
use serde_json::{Value, json};

use crate::harness::*;

/// 2026-08-01T11:00:00Z starts this chunk.
const CHUNK: i64 = 2_975_970;

async fn post_at(user: &User, name: &str, clock: &str, timelines: &[&str]) {
    let document = json!({"key": user.key(name), "createdAt": format!("2026-08-01T{clock}Z"), "distributes": timelines, "policy": private()});
    user.server.commit(&user.sign_json(document)).await.expect(200);
}

fn names(feed: &Value) -> String {
    feed.as_array()
        .unwrap()
        .iter()
        .map(|entry| entry["href"].as_str().unwrap().rsplit('/').next().unwrap())
        .collect()
}

#[tokio::test]
async fn a_guest_reads_a_feed_from_its_manifest() {
    let server = Server::start().await;
    let (alice, guest) = (server.user().await, server.guest());
    let timeline = alice.key("time line");
    let manifest = async |uri: &str| {
        let request = guest
            .request("GET", &format!("/api/v2/resolve?uri={}", encode(uri)))
            .header("accept", "text/html, Application/Chunkline+JSON;q=0.9");
        server.send(request.body("").unwrap()).await
    };
    manifest(&timeline).await.expect(404);
    alice.write(record(&timeline).policy(private())).await;
    assert!(manifest(&timeline).await.text().contains("\"first_chunk\":null"));
    for (name, clock) in [("a", "11:00:00"), ("b", "11:09:59.999999999"), ("c", "11:30:00")] {
        post_at(&alice, name, clock, &[&timeline]).await;
    }

    let reply = manifest(&timeline).await.expect(200);
    assert_eq!(reply.header("content-type"), Some("application/chunkline+json"));
    assert!(reply.headers.get_all("vary").iter().any(|vary| vary.to_str().unwrap().contains("accept")));
    let manifest: Value = serde_json::from_slice(&reply.body).unwrap();
    assert_eq!(
        (&manifest["version"], &manifest["chunk_size"], &manifest["first_chunk"]),
        (&json!("1.0"), &json!(600), &json!(CHUNK))
    );
    let node = async |name: &str, chunk: &str| {
        guest.get(&manifest["descending"][name].as_str().unwrap().replace("{chunk}", chunk)).await
    };
    for (chunk, latest, entries) in [
        (CHUNK, CHUNK, "ba"),
        (CHUNK + 2, CHUNK, "ba"),
        (CHUNK + 3, CHUNK + 3, "cba"),
        (i64::MAX, CHUNK + 3, "cba"),
    ] {
        assert_eq!(node("iterator", &chunk.to_string()).await.text(), latest.to_string());
        assert_eq!(names(&node("body", &chunk.to_string()).await.json()), entries);
    }
    let entry = json!({"timestamp": "2026-08-01T11:30:00Z", "href": alice.key("c"), "content_type": "application/concrnt.document+json"});
    assert_eq!(node("body", &(CHUNK + 3).to_string()).await.json()[0], entry);
    node("iterator", &(CHUNK - 1).to_string()).await.expect(404);
    node("body", "1.5").await.expect_error(400, "chunk");

    let removed = async || guest.get(manifest["removed"].as_str().unwrap()).await.json();
    for name in ["a", "b"] {
        alice.delete(&alice.key(name)).await.expect(200);
    }
    post_at(&alice, "b", "11:40:00", &[&timeline]).await;
    assert_eq!(removed().await, json!([alice.key("a")]));
    server.advance(Duration::from_hours(49));
    assert_eq!(removed().await, json!([]));
}

#[tokio::test]
async fn recent_merges_timelines_with_each_post_once() {
    let server = Server::start().await;
    let alice = server.user().await;
    let [one, two, three] = ["1", "2", "3"].map(|name| alice.key(name));
    for (index, name) in ('a'..='t').enumerate() {
        let timelines = &[vec![&*one, &two, &three], vec![&*two], vec![&*one, &three]][index % 3];
        post_at(&alice, &name.to_string(), &format!("11:00:{index:02}.0005"), timelines).await;
    }
    post_at(&alice, "z", "20:00:00", &[&one]).await;
    let recent = async |more: &str| {
        server
            .guest()
            .get(&format!("/api/v2/timeline/recent?uris={one},{two}/,nonsense,{three},{one}{more}"))
            .await
    };
    let millis = time("2026-08-01T11:00:04Z").unix_millis();
    assert_eq!(names(&recent("").await.json()), "tsrqponmlkjihgfe");
    assert_eq!(names(&recent(&format!("&until={millis}&limit=8")).await.json()), "dcba");
    assert_eq!(names(&recent(&format!("&since={millis}&until={}&limit=999", millis + 1)).await.json()), "e");
    assert_eq!(recent("&limit=0").await.json()[0]["source"], two);
    recent("&until=2026-08-01").await.expect_error(400, "until");
    assert_eq!(alice.get("/api/v2/timeline/recent?uris=").await.json(), json!([]));

    // Where a user's own Reference points is its content, and stays behind its policy.
    alice
        .write(Draft::reference(format!("{one}/link"), "https://example.org/secret").policy(private()))
        .await;
    assert_eq!(names(&recent("&limit=1").await.json()), "link");
}
