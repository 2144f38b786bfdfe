//! `timeline.recent` over other servers' timelines (CIP-8).

use std::time::Duration;

use precast_protocol::Time;
use serde_json::{Value, json};

use crate::harness::*;

async fn recent(reader: &User, timelines: &[&str], more: &str) -> Vec<Value> {
    let feed =
        reader.get(&format!("/api/v2/timeline/recent?uris={}{more}", encode(&timelines.join(",")))).await;
    serde_json::from_value(feed.expect(200).json()).unwrap()
}

fn hrefs(feed: &[Value]) -> Vec<&str> {
    feed.iter().map(|entry| entry["href"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn local_and_remote_timelines_merge_page_by_page_however_sparse_they_are() {
    let [a, b, c] = network().await;
    let residents = [a.resident().await, b.resident().await, c.resident().await];
    let mut posts = Vec::new();
    for number in 0..120 {
        let (author, timeline) = &residents[[1, 1, 0, 1, 2][number % 5]];
        a.advance(Duration::from_secs([1, 2000, 30, 700][number % 4]));
        posts.insert(
            0,
            author
                .write(record(&author.key(&format!("posts/{number}"))).distribute(timeline))
                .await
                .cckv
                .unwrap(),
        );
    }
    a.meet(&residents[1].0).await;
    let hinted = residents[2].1.replace("/timeline", "@c.test/timeline");
    let timelines =
        [&residents[0].1[..], &residents[1].1, &hinted, "cckv://b.test/nothing", "cckv://nowhere.test/t"];

    let (mut seen, mut until) = (Vec::new(), String::new());
    while let page = recent(&a.guest(), &timelines, &until).await
        && let Some(last) = page.last()
    {
        until =
            format!("&until={}", last["timestamp"].as_str().unwrap().parse::<Time>().unwrap().unix_millis());
        assert!(
            page.iter().all(|it| it["source"].as_str().unwrap()[..49] == it["href"].as_str().unwrap()[..49])
        );
        seen.extend(page);
    }
    assert_eq!(hrefs(&seen), posts);
}

#[tokio::test]
async fn chunks_are_cached_the_removed_list_applies_and_an_outage_shows_what_was_there() {
    let [a, b, _] = network().await;
    let ((bob, timeline), guest) = (b.resident().await, a.guest());
    let [first, second] = [bob.key("1"), bob.key("2")];
    for post in [&first, &second] {
        bob.write(record(post).distribute(&timeline)).await;
    }
    a.meet(&bob).await;
    let until = format!("&until={}", a.tick().unix_millis());
    a.advance(Duration::from_mins(15));
    assert_eq!(hrefs(&recent(&guest, &[&timeline], &until).await), [&second, &first]);
    eventually(async || b.wire.take_requests().is_empty()).await;
    assert_eq!(hrefs(&recent(&guest, &[&timeline], &until).await), [&second, &first]);
    assert!(
        b.wire
            .take_requests()
            .iter()
            .all(|request| !request.contains("chunkline") && !request.contains("batch"))
    );

    bob.delete(&second).await.expect(200);
    a.advance(Duration::from_secs(3));
    assert_eq!(hrefs(&recent(&guest, &[&timeline], &until).await), [&first]);
    assert_eq!(b.wire.take_requests(), [format!("GET /api/v2/chunkline/removed?uri={}", encode(&timeline))]);

    b.wire.unplug();
    a.advance(Duration::from_hours(1));
    assert_eq!(hrefs(&recent(&guest, &[&timeline], &until).await), [&first]);
}

#[tokio::test]
async fn a_host_of_static_files_is_read_by_single_requests() {
    let files = Mock::start().await;
    let server =
        Server::with(Config { routes: vec![("files.test", files.url.clone())], ..Config::default() }).await;
    let endpoints = json!({"net.concrnt.core.resolve": "/{owner}/{key}/index"});
    files.set(
        "/.well-known/concrnt",
        json!({"version": "2.0", "domain": "files.test", "csid": "", "layer": LAYER, "endpoints": endpoints}),
    );
    files.set(
        "/files.test/news/index",
        json!({"chunk_size": 86_400, "descending": {"iterator": "itr/{chunk}", "body": "body/{chunk}"}}),
    );
    let today = server.now().unix_seconds() / 86_400;
    let entry = |day: i64, href: &str| json!({"timestamp": Time::from_unix_nanos(day * 86_400_000_000_000).to_string(), "href": href});
    for (path, body) in [
        (format!("body/{today}"), Value::Null),
        (format!("itr/{}", today - 1), json!(today - 30)),
        (
            format!("body/{}", today - 30),
            json!([entry(today - 30, "newer"), {"timestamp": "never", "href": "odd"}]),
        ),
        (format!("itr/{}", today - 31), json!(today - 90)),
        (format!("body/{}", today - 90), json!([entry(today - 90, "older")])),
        // An iterator that leads back up must not make a circle.
        (format!("itr/{}", today - 91), json!(today)),
    ] {
        files.set(&format!("/files.test/news/{path}"), body);
    }
    assert_eq!(hrefs(&recent(&server.guest(), &["cckv://files.test/news"], "").await), ["newer", "older"]);
    assert_eq!(files.requests().len(), 8);
}
