//! Realtime (CIP-11), from the client's side.

use std::time::Duration;

use futures_util::{SinkExt, Stream, StreamExt, stream};
use http::{HeaderValue, Method, StatusCode, header};
use precast_protocol::{Event, endpoint};
use serde_json::json;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Message,
        handshake::client::generate_key,
        protocol::{Role, WebSocketConfig},
    },
};

use crate::{Client, Error, Result, client::request};

/// After this much silence the server is pinged, and after as much again it counts as gone.
const SILENCE: Duration = Duration::from_secs(30);

/// The CIP has no acknowledgement, so a server that sends none is given this long.
const ACKNOWLEDGEMENT_WAIT: Duration = Duration::from_secs(2);

/// A connection to a server's realtime endpoint.
#[derive(Debug)]
pub struct Realtime {
    socket: WebSocketStream<reqwest::Upgraded>,
    heard_at: Instant,
    has_pinged: bool,
}

impl Client {
    /// The events whose source starts with one of `prefixes`, from now on. They show what a guest may see.
    ///
    /// The stream ends with an error when the connection does. What happens until the next one is missed, and
    /// can be read from the [`Log`](crate::Log).
    pub async fn subscribe(
        &self,
        prefixes: &[&str],
    ) -> Result<impl Stream<Item = Result<Event>> + Send + Unpin + use<>> {
        let mut realtime = self.realtime().await?;
        realtime.listen(prefixes).await?;
        let first = timeout(ACKNOWLEDGEMENT_WAIT, realtime.next_message()).await.ok().transpose()?.flatten();
        let rest =
            stream::try_unfold(realtime, async |mut realtime| Ok(Some((realtime.next().await?, realtime))));
        Ok(stream::iter(first.map(Ok)).chain(rest).boxed())
    }

    /// A connection whose prefixes can change, and that has none yet.
    pub async fn realtime(&self) -> Result<Realtime> {
        // The handshake goes through the HTTP client, so that it has the same proxies and certificates.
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
        let max_bytes = Some(self.0.transport.max_response_bytes);
        let limits = WebSocketConfig::default().max_message_size(max_bytes).max_frame_size(max_bytes);
        let socket = WebSocketStream::from_raw_socket(
            answer.upgrade().await.map_err(lost)?,
            Role::Client,
            Some(limits),
        )
        .await;
        Ok(Realtime { socket, heard_at: Instant::now(), has_pinged: false })
    }
}

impl Realtime {
    /// Replaces the list of prefixes (§3.1).
    pub async fn listen(&mut self, prefixes: &[&str]) -> Result<()> {
        self.send(Message::text(json!({ "type": "subscribe", "prefixes": prefixes }).to_string())).await
    }

    /// The next event. Cancelling this loses none. After an error the connection is of no more use.
    pub async fn next(&mut self) -> Result<Event> {
        loop {
            if let Some(event) = self.next_message().await? {
                return Ok(event);
            }
        }
    }

    /// §3.2: a message of an unknown type is ignored.
    async fn next_message(&mut self) -> Result<Option<Event>> {
        loop {
            let patience = if self.has_pinged { 2 * SILENCE } else { SILENCE };
            let Ok(message) = timeout_at(self.heard_at + patience, self.socket.next()).await else {
                if std::mem::replace(&mut self.has_pinged, true) {
                    return Err(lost("the server is silent"));
                }
                self.send(Message::Ping(Default::default())).await?;
                continue;
            };
            (self.heard_at, self.has_pinged) = (Instant::now(), false);
            match message.transpose().map_err(lost)? {
                Some(Message::Text(text)) => return Ok(serde_json::from_str(&text).ok()),
                None | Some(Message::Close(_)) => return Err(lost("the server closed it")),
                Some(_) => {}
            }
        }
    }

    async fn send(&mut self, message: Message) -> Result<()> {
        timeout(SILENCE, self.socket.send(message)).await.map_err(lost)?.map_err(lost)
    }
}

fn lost(cause: impl std::fmt::Display) -> Error {
    Error::Network(format!("the realtime connection is lost: {cause}"))
}
