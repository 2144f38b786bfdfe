//! Realtime (CIP-11), from the client's side.

use std::time::Duration;

use futures_util::{SinkExt, Stream, StreamExt, stream};
use http::{HeaderValue, Method, StatusCode, header};
use precast_protocol::{Event, endpoint};
use serde_json::{Value, json};
use tokio::time::timeout;
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{Message, handshake::client::generate_key, protocol::Role},
};

use crate::{Client, Error, Result, client::request};

/// After this much silence the server is pinged, and after as much again it counts as gone.
const SILENCE: Duration = Duration::from_secs(30);

/// The CIP has no acknowledgement, so a server that sends none is given this long.
const ACKNOWLEDGEMENT_WAIT: Duration = Duration::from_secs(2);

type Socket = WebSocketStream<reqwest::Upgraded>;

impl Client {
    /// The events whose source starts with one of `prefixes`, from now on. They show what a guest may see.
    ///
    /// The stream ends with an error when the connection does. What happens until the next one is missed, and
    /// can be read from the [`Log`](crate::Log).
    pub async fn subscribe(
        &self,
        prefixes: &[&str],
    ) -> Result<impl Stream<Item = Result<Event>> + Send + Unpin + use<>> {
        let mut socket = self.open_socket().await?;
        socket
            .send(Message::text(json!({ "type": "subscribe", "prefixes": prefixes }).to_string()))
            .await
            .map_err(lost)?;
        let first = timeout(ACKNOWLEDGEMENT_WAIT, next_message(&mut socket)).await.ok().transpose()?;
        let rest = stream::try_unfold(socket, async |mut socket| {
            Ok(Some((next_message(&mut socket).await?, socket)))
        });
        // §3.2: a message of an unknown type is ignored.
        let to_event =
            async |message: Result<Value>| message.map(|json| serde_json::from_value(json).ok()).transpose();
        Ok(stream::iter(first.map(Ok)).chain(rest).filter_map(to_event).boxed())
    }

    /// The handshake goes through the HTTP client, so that it has the same proxies and certificates.
    async fn open_socket(&self) -> Result<Socket> {
        let url = self.endpoint(endpoint::REALTIME, &[]).await?;
        let target = url.as_str().strip_prefix("ws").map_or(url.to_string(), |rest| format!("http{rest}"));
        let mut request = request(Method::GET, target, None, Default::default())?;
        request.headers_mut().extend([
            (header::CONNECTION, HeaderValue::from_static("upgrade")),
            (header::UPGRADE, HeaderValue::from_static("websocket")),
            (header::SEC_WEBSOCKET_VERSION, HeaderValue::from_static("13")),
            (header::SEC_WEBSOCKET_KEY, generate_key().try_into().map_err(Error::invalid)?),
        ]);
        let answer = self.0.transport.open(request).await?;
        if answer.status() != StatusCode::SWITCHING_PROTOCOLS {
            return Err(Error::from_response(&self.0.transport.read(answer).await?));
        }
        Ok(WebSocketStream::from_raw_socket(answer.upgrade().await.map_err(lost)?, Role::Client, None).await)
    }
}

async fn next_message(socket: &mut Socket) -> Result<Value> {
    let mut has_pinged = false;
    loop {
        match timeout(SILENCE, socket.next()).await {
            Ok(Some(Ok(Message::Text(text)))) => return Ok(serde_json::from_str(&text).unwrap_or_default()),
            Ok(None | Some(Ok(Message::Close(_)))) => return Err(lost("the server closed it")),
            Ok(Some(Ok(_))) => has_pinged = false,
            Ok(Some(Err(error))) => return Err(lost(error)),
            Err(_) if has_pinged => return Err(lost("the server is silent")),
            Err(_) => {
                socket.send(Message::Ping(Default::default())).await.map_err(lost)?;
                has_pinged = true;
            }
        }
    }
}

fn lost(cause: impl std::fmt::Display) -> Error {
    Error::Network(format!("the realtime connection is lost: {cause}"))
}
