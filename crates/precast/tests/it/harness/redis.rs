//! A real Redis, behind an address that stays while it is away.

use std::{
    process::{Child, Command, Stdio},
    time::Duration,
};

use futures_util::StreamExt;
use redis::aio::PubSub;
use serde_json::Value;

use super::{Wire, eventually};

pub(crate) struct Redis {
    child: Child,
    address: String,
    wire: Wire,
    subscriber: PubSub,
}

impl Redis {
    /// With a subscriber that listens as a bridge does.
    pub(crate) async fn start() -> Self {
        let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut command = Command::new("redis-server");
        command.args(["--bind", "127.0.0.1", "--save", "", "--port", &address.port().to_string()]);
        let child = command.stdout(Stdio::null()).spawn().expect("redis-server is on PATH");
        let client = redis::Client::open(format!("redis://{address}")).unwrap();
        eventually(async || client.get_async_pubsub().await.is_ok()).await;
        let mut subscriber = client.get_async_pubsub().await.unwrap();
        subscriber.psubscribe("cc-event:*").await.unwrap();
        let redis = Self { child, address: address.to_string(), wire: Wire::new().await, subscriber };
        redis.plug_in();
        redis
    }

    pub(crate) fn url(&self) -> String {
        self.wire.url.replace("http:", "redis:")
    }

    pub(crate) fn plug_in(&self) {
        self.wire.plug(&self.address);
    }

    pub(crate) fn unplug(&self) {
        self.wire.unplug();
    }

    pub(crate) fn signal(&self, name: &str) {
        let status = Command::new("kill").args(["-s", name, &self.child.id().to_string()]).status();
        assert!(status.unwrap().success());
    }

    /// The events that come before the one on this channel.
    pub(crate) async fn events_until(&mut self, source: &str) -> Vec<Value> {
        let (mut messages, mut events) = (self.subscriber.on_message(), Vec::new());
        loop {
            let message =
                tokio::time::timeout(Duration::from_secs(60), messages.next()).await.unwrap().unwrap();
            let event: Value = serde_json::from_slice(message.get_payload_bytes()).unwrap();
            assert_eq!(message.get_channel_name().strip_prefix("cc-event:"), event["source"].as_str());
            if event["source"] == source {
                return events;
            }
            events.push(event);
        }
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
