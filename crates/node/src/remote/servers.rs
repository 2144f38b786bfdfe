//! Other servers' discovery documents (CIP-0 §9.1). Nothing is exchanged with a server before its own has
//! shown it to be on our layer.

use std::sync::Arc;

use precast_client::Client;
use precast_protocol::{Discovery, Host};
use serde_json::json;

use super::{
    failures::host_failure,
    fetch_key::{Answer, FetchKey, Found, found},
    fetcher::Remote,
    lookups::Lookups,
    outbound::Purpose,
    storage::CopyKind,
};
use crate::base::{Error, Result};

/// The Go reference server's has about two kilobytes.
const MAX_DISCOVERY_BYTES: usize = 65_536;
const MAX_STORED_BYTES: usize = 8192;

impl Lookups {
    /// The server at `domain`, if it can be reached and is on our layer.
    pub(crate) fn server(&mut self, domain: &Host) -> Result<Arc<Discovery>> {
        Ok(found!(Server, self.require(FetchKey::Server(domain.clone()))?))
    }
}

impl Remote {
    pub(crate) async fn client_of(self: &Arc<Self>, peer: &Host, purpose: Purpose) -> Result<Client> {
        self.storage()?.check_peer_allowed(peer).await?;
        let key = FetchKey::Server(peer.clone());
        // A delivery has waited out a backoff of its own.
        if purpose == Purpose::Delivery {
            self.cache.forget_failure(&key);
        }
        let discovery = found!(Server, self.look_up(key).await?);
        self.outbound.client(&discovery, purpose).map_err(|error| Error::Invalid(error.to_string()))
    }

    /// Whether a peer gives its discovery document just now.
    pub(crate) async fn is_up(&self, peer: &Host) -> bool {
        let text = self.outbound.get(&discovery_url(peer), MAX_DISCOVERY_BYTES).await;
        text.is_ok_and(|text| self.check_discovery(peer, &text).is_ok())
    }

    pub(super) async fn fetch_server(&self, domain: &Host) -> Option<Answer> {
        let stored = async { self.storage()?.copy(CopyKind::Server, domain.as_str()).await };
        let is_known = stored.await.inspect_err(|error| error.log("server not asked")).ok()?.is_some();
        if !is_known {
            self.in_flight.new_hosts.charge(&(), 1).ok()?;
        }
        let text = match self.outbound.get(&discovery_url(domain), MAX_DISCOVERY_BYTES).await {
            Ok(text) => text,
            Err(failure) => return host_failure(domain.as_str(), failure).map(Err),
        };
        let discovery = self.check_discovery(domain, &text);
        if let (Ok(discovery), true) = (&discovery, is_known) {
            self.store_copy(CopyKind::Server, domain.as_str(), &stored_discovery(discovery)).await;
        }
        Some(discovery.map(|discovery| Found::Server(discovery.into())))
    }

    fn check_discovery(&self, domain: &Host, text: &str) -> Result<Discovery> {
        // A proxy's maintenance page looks like this too.
        let discovery: Discovery = serde_json::from_str(text)
            .map_err(|_| Error::Unavailable(format!("{domain} is not a Concrnt server")))?;
        let layer = &self.server.settings.layer;
        if !discovery.domain.eq_ignore_ascii_case(domain.as_str()) {
            Err(Error::Invalid(format!("the server at {domain} goes by another domain")))
        } else if discovery.layer != *layer {
            Err(Error::Invalid(format!("{domain} is not on this server's layer, {layer}")))
        } else {
            Ok(discovery)
        }
    }
}

fn discovery_url(domain: &Host) -> String {
    format!("https://{domain}{}", Discovery::PATH)
}

/// What is stored of a server. One that says too much is known by its name alone.
pub(crate) fn stored_discovery(server: &Discovery) -> String {
    let whole = Some(json!(server).to_string()).filter(|text| text.len() <= MAX_STORED_BYTES);
    whole.unwrap_or_else(|| {
        json!(Discovery::new(server.domain.clone(), String::new(), server.layer.clone())).to_string()
    })
}
