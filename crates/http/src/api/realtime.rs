//! `GET /api/v2/realtime` (CIP-11). Every socket is a guest's.

use std::{sync::Arc, time::Duration};

use axum::{
    Extension,
    extract::{
        State,
        ws::{
            CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code,
            rejection::WebSocketUpgradeRejection,
        },
    },
    http::{HeaderMap, header::USER_AGENT},
};
use precast_node::{Node, SERVER_AGENT, Subscription};
use precast_protocol::endpoint;
use serde_json::{Value, json};
use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout};

use crate::{
    base::{
        body::MAX_REQUEST_BYTES,
        error::{ApiError, ApiResult},
    },
    routing::{endpoint::Endpoint, openapi::Operation},
    server::Shutdown,
};

const PATH: &str = "/api/v2/realtime";

/// A socket that has sent nothing, not even a pong, from one ping to the next is closed.
const PING_INTERVAL: Duration = Duration::from_secs(30);
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// Sockets are many and mostly idle, and the default is 128 KiB.
const READ_BUFFER_BYTES: usize = 1024;

pub(super) fn endpoint() -> Endpoint {
    let operation = Operation::new("realtime", "A WebSocket of events (CIP-11)")
        .also(101, "Upgraded.", json!({}))
        .fails_with(&[400]);
    Endpoint::new(PATH).advertised_as(endpoint::REALTIME, "").get(get, operation)
}

async fn get(
    State(node): State<Arc<Node>>,
    headers: HeaderMap,
    shutdown: Option<Extension<Shutdown>>,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> ApiResult {
    let upgrade =
        upgrade.map_err(|problem| ApiError::Invalid(format!("this route is a WebSocket: {problem}")))?;
    let Extension(shutdown) =
        shutdown.ok_or_else(|| ApiError::Invalid("this route needs HTTP/1.1".into()))?;
    let is_server =
        headers.get(USER_AGENT).is_some_and(|agent| agent.as_bytes().starts_with(SERVER_AGENT.as_bytes()));
    let subscription = node.realtime().subscribe(is_server)?;
    let upgrade = upgrade
        .read_buffer_size(READ_BUFFER_BYTES)
        .max_message_size(MAX_REQUEST_BYTES)
        .max_frame_size(MAX_REQUEST_BYTES);
    Ok(upgrade.on_upgrade(|socket| serve(node, socket, subscription, shutdown)))
}

async fn serve(
    node: Arc<Node>,
    mut socket: WebSocket,
    mut subscription: Subscription,
    mut shutdown: Shutdown,
) {
    let mut pings = interval_at(Instant::now() + PING_INTERVAL, PING_INTERVAL);
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut has_answered = true;
    loop {
        let outgoing = tokio::select! {
            event = subscription.next() => match event {
                Some(event) => Message::text(&*event),
                None => Message::Close(Some(CloseFrame { code: close_code::AGAIN, reason: "events were missed".into() })),
            },
            () = shutdown.begun() => {
                Message::Close(Some(CloseFrame { code: close_code::AWAY, reason: "the server is stopping".into() }))
            }
            incoming = socket.recv() => {
                let message = match incoming {
                    Some(Ok(message)) => message,
                    Some(Err(error)) => return tracing::debug!(error = error.to_string(), "realtime socket not read"),
                    None => return,
                };
                has_answered = true;
                let Some(reply) = handle_message(&node, &mut subscription, &message).await else { continue };
                reply
            }
            _ = pings.tick() => match std::mem::take(&mut has_answered) {
                true => Message::Ping(Default::default()),
                false => return,
            },
        };
        let is_last = matches!(outgoing, Message::Close(_));
        match timeout(WRITE_TIMEOUT, socket.send(outgoing)).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => {
                return tracing::debug!(error = error.to_string(), "realtime socket not written");
            }
            Err(_) => return tracing::debug!("realtime socket closed: its client does not read"),
        }
        if is_last {
            // Closing with input unread would reset the connection, and the frame could be lost.
            _ = timeout(CLOSE_TIMEOUT, async { while let Some(Ok(_)) = socket.recv().await {} }).await;
            return;
        }
    }
}

/// §3.1: anything but a new list is ignored. The official client says `listen`, and `unlisten` with what remains.
async fn handle_message(node: &Node, subscription: &mut Subscription, message: &Message) -> Option<Message> {
    let Message::Text(text) = message else { return None };
    let request: Value = serde_json::from_str(text).ok()?;
    if !matches!(request["type"].as_str()?, "subscribe" | "listen" | "unlisten") {
        return None;
    }
    let prefixes: Vec<&str> =
        request["prefixes"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    let subscribed = node.realtime().listen(subscription, &prefixes).await;
    let Ok(prefixes) = subscribed.inspect_err(|error| tracing::error!(%error, "not subscribed")) else {
        return Some(Message::Close(Some(CloseFrame {
            code: close_code::ERROR,
            reason: "the server failed".into(),
        })));
    };
    // The official client reads `source` in every frame.
    Some(Message::text(json!({ "type": "subscribed", "prefixes": prefixes, "source": "" }).to_string()))
}
