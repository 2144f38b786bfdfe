//! Servers that reach each other over loopback, and share a clock.

use std::ops::Deref;

use serde_json::json;

use super::{Config, Server, User, Wire, encode, eventually, published, record};

pub(crate) const DOMAINS: [&str; 3] = ["a.test", "b.test", "c.test"];

pub(crate) struct Site {
    pub(crate) server: Server,
    pub(crate) config: Config,
    /// How the others reach it.
    pub(crate) wire: Wire,
    url: String,
}

pub(crate) async fn network() -> [Site; 3] {
    network_with(Config::default()).await
}

pub(crate) async fn network_with(mut config: Config) -> [Site; 3] {
    let wires = [Wire::new().await, Wire::new().await, Wire::new().await];
    config.routes.extend(DOMAINS.into_iter().zip(wires.iter().map(|wire| wire.url.clone())));
    let mut sites: Vec<Site> = Vec::new();
    for (domain, wire) in DOMAINS.into_iter().zip(wires) {
        let config = Config { domain, ..config.clone() };
        let server = match sites.first() {
            Some(first) => first.beside(config.clone()).await,
            None => Server::with(config.clone()).await,
        };
        let site = Site { url: server.listen().await, server, config, wire };
        site.plug_in();
        sites.push(site);
    }
    sites.try_into().ok().unwrap()
}

impl Site {
    pub(crate) fn plug_in(&self) {
        self.wire.plug(&self.url);
    }

    /// A user who signs with a subkey, and has a timeline that anyone may post to.
    pub(crate) async fn resident(&self) -> (User, String) {
        let (user, _) = self.user().await.subkey("keys/1").await;
        let timeline = user.key("timeline");
        user.write(record(&timeline).policy(published("t/write-public", json!({})))).await;
        (user, timeline)
    }

    /// Learns of another server's user from a hint, as when the official client shows one.
    pub(crate) async fn meet(&self, user: &User) {
        self.guest()
            .get(&format!(
                "/api/v2/resolve?uri={}",
                encode(&format!("{}@{}", user.root(), user.server.domain()))
            ))
            .await
            .expect(200);
    }

    /// Waits until it owes nothing.
    pub(crate) async fn delivered(&self) {
        eventually(async || self.node.peers().list().await.unwrap().iter().all(|peer| peer.backlog == 0))
            .await;
    }
}

impl Deref for Site {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}
