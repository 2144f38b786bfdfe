//! CIP-11, over real sockets.

use futures_util::SinkExt;
use precast_protocol::{Cdid, Draft};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;

use crate::harness::*;

fn brief(events: &[Value]) -> Vec<[&str; 3]> {
    events.iter().map(|event| ["type", "source", "uri"].map(|name| event[name].as_str().unwrap())).collect()
}

#[tokio::test]
async fn a_timelines_subscriber_hears_of_posts_likes_and_deletes() {
    let server = Server::start().await;
    let [alice, bob] = server.users().await;
    let (timeline, post) = (alice.key("timeline"), alice.key("post"));
    let row = format!("{timeline}/{}", Cdid::hash_based(&post));
    let mut socket = Socket::open(&server, &[&timeline]).await;

    let stored = alice.write(record(&post).distribute(&timeline)).await;
    let events = socket.events().await;
    assert_eq!(brief(&events), [["created", &row, &row]]);
    assert_eq!(events[0]["documents"][&row]["references"][&post], json!(stored));
    assert_eq!(events[0]["timestamp"], stored.parse().unwrap().created_at.to_string());

    let like = bob.write(Draft::association(&post, "like", json!({}))).await;
    bob.write(Draft::association(&post, "like", json!({}))).await;
    let (events, ccfs) = (socket.events().await, like.ccfs.clone().unwrap());
    assert_eq!(brief(&events), [["associated", &timeline, &post]]);
    assert_eq!((&events[0]["association"], &events[0]["documents"]), (&json!(ccfs), &json!({&ccfs: like})));

    bob.delete(&ccfs).await.expect(200);
    alice.delete(&post).await.expect(200);
    let events = socket.events().await;
    assert_eq!(
        brief(&events),
        [["unassociated", &timeline, &post], ["deleted", &row, &row], ["deleted", &timeline, &post]]
    );
    assert_eq!(events[0]["association"], ccfs);
}

#[tokio::test]
async fn prefixes_are_plain_text_and_each_list_replaces_the_last() {
    let server = Server::start().await;
    let alice = server.user().await;
    let [item, it, itz, star, other] = ["item", "it", "itaz", "*", "other"].map(|path| alice.key(path));
    let mut socket = Socket::open(&server, &[]).await;
    for noise in [r#"{"type": "h"}"#, r#"{"type": "dance"}"#, "not JSON"] {
        socket.stream.send(Message::text(noise)).await.unwrap();
    }
    assert_eq!(socket.say("listen", &["", "cckv://", &item, &it, &itz, &star]).await.len(), 4);
    alice.put(&["item2", "itb", "i", "other"]).await;
    assert_eq!(
        brief(&socket.events().await).iter().map(|event| event[2]).collect::<Vec<_>>(),
        [alice.key("item2"), alice.key("itb")]
    );

    socket.say("unlisten", &[&other]).await;
    alice.put(&["item2", "other"]).await;
    assert_eq!(brief(&socket.events().await), [["created", &other, &other]]);
    alice.get("/api/v2/realtime").await.expect_error(400, "WebSocket");
}

#[tokio::test]
async fn a_reader_that_falls_behind_is_cut_off_and_harms_nobody() {
    let server = Server::start().await;
    let alice = server.user().await;
    let mut slow = server.node.realtime().subscribe(false).unwrap();
    server.node.realtime().listen(&mut slow, &[alice.root().as_str()]).await.unwrap();
    let mut socket = Socket::open(&server, &[&alice.root()]).await;
    // A like is announced in each of its target's timelines, so a few commits make megabytes of events.
    alice
        .write((0..50).fold(record(&alice.key("a")), |post, timeline| {
            post.distribute(alice.key(&format!("t{timeline}")))
        }))
        .await;
    assert_eq!(socket.events().await.len(), 51);
    for number in 0..3 {
        alice.write(Draft::association(alice.key("a"), "like", number.to_string().repeat(30_000))).await;
        assert_eq!(socket.events().await.len(), 51);
    }
    let mut queued_bytes = 0;
    while let Some(event) = slow.next().await {
        queued_bytes += event.len();
    }
    assert!((4_000_000..=4 << 20).contains(&queued_bytes));
}

#[tokio::test]
async fn a_silent_socket_is_pinged_and_then_closed() {
    use futures_util::StreamExt;
    let server = Server::start().await;
    let mut socket = Socket::open(&server, &[]).await;
    tokio::time::pause();
    tokio::time::sleep(std::time::Duration::from_secs(100)).await;
    tokio::time::resume();
    assert!(matches!(socket.stream.next().await, Some(Ok(Message::Ping(_)))));
    assert!(!matches!(socket.stream.next().await, Some(Ok(Message::Ping(_) | Message::Text(_)))));
}
