//! Events from other servers (CIP-11 §3.1.1).

use std::time::Duration;

use axum::{
    Router,
    extract::ws::{Message, WebSocketUpgrade},
    routing::get,
};
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::client::IntoClientRequest;

use crate::harness::*;

/// Writes below `timeline` until the socket hears of it, which shows that the relay stands.
async fn until_relayed(socket: &mut Socket, writer: &User, timeline: &str) {
    let key = format!("{timeline}/probe-{}", writer.server.tick().unix_millis());
    eventually(async || {
        writer.write(record(&key)).await;
        tokio::time::timeout(Duration::from_millis(100), next_about(socket, &key)).await.is_ok()
    })
    .await;
}

async fn next_about(socket: &mut Socket, text: &str) -> Value {
    loop {
        let event = socket.next().await;
        if event.to_string().contains(text) {
            return event;
        }
    }
}

#[tokio::test]
async fn subscribers_share_one_socket_to_a_peer_which_comes_back_after_an_outage() {
    let [a, b, _] = network().await;
    let ((alice, _), (bob, timeline)) = (a.resident().await, b.resident().await);
    a.meet(&bob).await;
    let mut sockets =
        [Socket::open(&a, &[&timeline]).await, Socket::open(&a, &[&timeline, &bob.key("other")]).await];
    until_relayed(&mut sockets[1], &bob, &bob.key("other")).await;

    // A row has its foreign target only if the target's own server shows that to a guest.
    for (post, is_shown) in
        [(record(&alice.key("open")), true), (record(&alice.key("locked")).policy(private()), false)]
    {
        let uri = alice.write(post.distribute(&timeline)).await.cckv.unwrap();
        for socket in &mut sockets {
            let event = next_about(socket, &uri).await;
            assert_eq!(
                event["documents"][event["uri"].as_str().unwrap()]["references"][&uri].is_object(),
                is_shown
            );
        }
    }
    assert_eq!(b.wire.take_requests().iter().filter(|it| it.ends_with("/realtime")).count(), 1);

    let [mut first, second] = sockets;
    drop(second);
    b.plug_in();
    until_relayed(&mut first, &bob, &timeline).await;
}

#[tokio::test]
async fn nothing_is_relayed_for_another_server() {
    let [a, b, _] = network().await;
    let ((alice, _), (bob, timeline)) = (a.resident().await, b.resident().await);
    a.meet(&bob).await;
    let mut request =
        format!("{}/api/v2/realtime", a.wire.url.replace("http", "ws")).into_client_request().unwrap();
    request.headers_mut().insert("user-agent", "precast-server/0".parse().unwrap());
    let mut server = tokio_tungstenite::connect_async(request).await.unwrap().0;
    server
        .send(json!({"type": "subscribe", "prefixes": [timeline, alice.root()]}).to_string().into())
        .await
        .unwrap();
    server.next().await;

    until_relayed(&mut Socket::open(&a, &[&timeline]).await, &bob, &timeline).await;
    alice.put(&["local"]).await;
    assert!(server.next().await.unwrap().unwrap().to_text().unwrap().contains(&alice.key("local")));
}

#[tokio::test]
async fn a_peer_is_believed_only_about_its_own_namespaces_and_an_echo_is_dropped() {
    let [a, b, _] = network().await;
    let discovery = b.guest().get("/.well-known/concrnt").await.text();
    let sources = [
        "cckv://a.test/t/forged",
        "cckv://b.test.evil/t",
        "cckv://b.test/t/1",
        "cckv://b.test/t/1",
        "cckv://b.test/t/2",
    ];
    let realtime = async move |upgrade: WebSocketUpgrade| {
        upgrade.on_upgrade(async move |mut socket| {
            socket.recv().await;
            socket.send(Message::text("garbage")).await.unwrap();
            for source in sources {
                let event = json!({"type": "deleted", "source": source, "uri": source, "timestamp": "2026-08-01T12:00:00Z"});
                socket.send(Message::text(event.to_string())).await.unwrap();
            }
            socket.recv().await;
        })
    };
    b.wire.plug(
        &listen(Router::new().route("/api/v2/realtime", get(realtime)).fallback(async move || discovery))
            .await,
    );
    let mut socket = Socket::open(&a, &["cckv://a.test/t", "cckv://b.test"]).await;
    assert_eq!([&socket.next().await["source"], &socket.next().await["source"]], [sources[2], sources[4]]);
}
