use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, tungstenite::Message};

use super::{User, record};

/// A realtime connection, which also listens to a key that marks where a test's events end.
pub(crate) struct Socket {
    pub(crate) stream: WebSocketStream<MaybeTlsStream<TcpStream>>,
    marker: User,
}

impl Socket {
    pub(crate) async fn open(server: &super::Server, prefixes: &[&str]) -> Self {
        let url = format!("{}/api/v2/realtime", server.listen().await.replace("http", "ws"));
        let mut socket = Self {
            stream: tokio_tungstenite::connect_async(url).await.unwrap().0,
            marker: server.user().await,
        };
        socket.say("subscribe", prefixes).await;
        socket
    }

    /// Sends a list, and gives what the server made of it.
    pub(crate) async fn say(&mut self, verb: &str, prefixes: &[&str]) -> Vec<String> {
        let root = self.marker.root();
        let prefixes = [prefixes, &[&root]].concat();
        self.stream
            .send(Message::text(json!({"type": verb, "prefixes": prefixes}).to_string()))
            .await
            .unwrap();
        let kept: Vec<String> = serde_json::from_value(self.next().await["prefixes"].take()).unwrap();
        kept.into_iter().filter(|prefix| *prefix != root).collect()
    }

    pub(crate) async fn next(&mut self) -> Value {
        loop {
            // A slow test gets the server's pings too.
            if let Message::Text(text) = self.stream.next().await.unwrap().unwrap() {
                return serde_json::from_str(&text).unwrap();
            }
        }
    }

    /// The events of everything that has been committed so far.
    pub(crate) async fn events(&mut self) -> Vec<Value> {
        self.marker.write(record(&self.marker.key("end"))).await;
        let mut events = Vec::new();
        loop {
            match self.next().await {
                event if event["uri"] == self.marker.key("end") => return events,
                event => events.push(event),
            }
        }
    }
}
