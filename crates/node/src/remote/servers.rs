//! Other servers' discovery documents (CIP-0 §9.1). Nothing is exchanged with a server before its own has
//! shown it to be on our layer.

use std::sync::Arc;

use precast_client::Client;
use precast_protocol::{Discovery, Host};
use precast_store::{Effect, Shelf};
use serde_json::json;

use super::{Answer, Found, Want, fetch::host_failure, found};
use crate::{Error, Node, Result, outbound::Errand, view::View};

/// The Go reference server's has about two kilobytes.
const MAX_DISCOVERY_BYTES: usize = 65_536;
const MAX_LISTED_SERVERS: usize = 1024;
const MAX_STORED_BYTES: usize = 8192;

impl View<'_> {
    /// The server at `domain`, if it can be reached and is on our layer.
    pub(crate) fn server(&mut self, domain: &Host) -> Result<Arc<Discovery>> {
        Ok(found!(Server, self.required(Want::Server(domain.clone()))?))
    }

    /// The effects of making it a known server. Anyone can claim any CSID, so the first to do so keeps it.
    pub(crate) async fn meet_server(&mut self, domain: &Host) -> Result<Vec<Effect>> {
        let server = self.server(domain)?;
        let mut effects = vec![Effect::Note {
            shelf: Shelf::Server,
            name: domain.to_string(),
            text: Some(listed(&server)),
        }];
        let is_csid = server
            .csid
            .parse::<precast_protocol::Address>()
            .is_ok_and(|address| address.csid() == server.csid);
        if is_csid && self.snapshot.note(Shelf::Csid, &server.csid).await?.is_none() {
            effects.push(Effect::Note {
                shelf: Shelf::Csid,
                name: server.csid.clone(),
                text: Some(domain.to_string()),
            });
        }
        Ok(effects)
    }
}

impl Node {
    /// The discovery documents of the home servers of the entities that are held here, as a JSON array.
    pub async fn known_servers(&self) -> Result<Vec<u8>> {
        let notes = self.core.store.snapshot().await?.notes(Shelf::Server, "", MAX_LISTED_SERVERS).await?;
        Ok(format!("[{}]", notes.into_iter().map(|(_, text)| text).collect::<Vec<_>>().join(",")).into())
    }

    pub(crate) async fn client_of(&self, peer: &Host, errand: Errand) -> Result<Client> {
        self.check_peer_allowed(peer).await?;
        let want = Want::Server(peer.clone());
        // A delivery has waited out a backoff of its own.
        if errand == Errand::Delivery {
            self.core.memo.forget_failure(&want);
        }
        let discovery = found!(Server, self.look_up(want).await?);
        self.core.outbound.client(&discovery, errand).map_err(|error| Error::Invalid(error.to_string()))
    }

    pub(super) async fn fetch_server(&self, domain: &Host) -> Option<Answer> {
        let stored = async { self.core.store.snapshot().await?.note(Shelf::Server, domain.as_str()).await };
        let is_known = stored.await.ok()?.is_some();
        if !is_known {
            self.core.traffic.new_hosts.charge(&(), 1).ok()?;
        }
        let text = match self
            .core
            .outbound
            .get(&format!("https://{domain}{}", Discovery::PATH), MAX_DISCOVERY_BYTES)
            .await
        {
            Ok(text) => text,
            Err(failure) => return host_failure(domain.as_str(), failure).map(Err),
        };
        let discovery = self.check_discovery(domain, &text);
        if let (Ok(discovery), true) = (&discovery, is_known) {
            self.keep_copy(Shelf::Server, domain.as_str(), &listed(discovery)).await;
        }
        Some(discovery.map(|discovery| Found::Server(discovery.into())))
    }

    fn check_discovery(&self, domain: &Host, text: &str) -> Result<Discovery> {
        // A proxy's maintenance page looks like this too.
        let discovery: Discovery = serde_json::from_str(text)
            .map_err(|_| Error::Unavailable(format!("{domain} is not a Concrnt server")))?;
        let layer = &self.core.settings.layer;
        if !discovery.domain.eq_ignore_ascii_case(domain.as_str()) {
            Err(Error::Invalid(format!("the server at {domain} goes by another domain")))
        } else if discovery.layer != *layer {
            Err(Error::Invalid(format!("{domain} is not on this server's layer, {layer}")))
        } else {
            Ok(discovery)
        }
    }
}

/// What is stored of a server. One that says too much is known by its name alone.
fn listed(server: &Discovery) -> String {
    let whole = Some(json!(server).to_string()).filter(|text| text.len() <= MAX_STORED_BYTES);
    whole.unwrap_or_else(|| {
        json!(Discovery::new(server.domain.clone(), String::new(), server.layer.clone())).to_string()
    })
}
