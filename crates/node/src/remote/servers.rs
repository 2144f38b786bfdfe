//! Other servers' discovery documents (CIP-0 §9.1).

use std::{sync::Arc, time::Duration};

use moka::future::Cache;
use precast_protocol::{Discovery, Host};

use precast_store::Shelf;

use super::{Found, Want};
use crate::{Node, outbound::Failure, view::View};

/// The Go reference server's has about two kilobytes.
const MAX_DISCOVERY_BYTES: usize = 65_536;
const MAX_CACHED_SERVERS: u64 = 1024;
const MAX_LISTED_SERVERS: usize = 1024;
const CACHED_FOR: Duration = Duration::from_mins(1);

/// A server on our layer, or why it does not count as one.
pub(super) type Answer = Result<Arc<Discovery>, String>;

pub(crate) struct Servers(Cache<Host, Answer>);

impl Default for Servers {
    fn default() -> Self {
        Self(Cache::builder().max_capacity(MAX_CACHED_SERVERS).time_to_live(CACHED_FOR).build())
    }
}

impl View<'_> {
    /// The server at `domain`, if it can be reached and is on our layer.
    pub(crate) fn server(&mut self, domain: &Host) -> Answer {
        match self.lookups.get(Want::Server(domain.clone())) {
            Some(Found::Server(answer)) => answer.clone(),
            _ => Err(format!("{domain} could not be asked just now; try again")),
        }
    }
}

impl Node {
    /// The discovery documents of the home servers of the entities that are held here, as a JSON array.
    pub async fn known_servers(&self) -> crate::Result<Vec<u8>> {
        let notes = self.core.store.snapshot().await?.notes(Shelf::Server, "", MAX_LISTED_SERVERS).await?;
        Ok(format!("[{}]", notes.into_iter().map(|(_, text)| text).collect::<Vec<_>>().join(",")).into())
    }

    pub(super) async fn load_server(&self, domain: &Host) -> Option<Answer> {
        let fetch = async {
            match self
                .core
                .outbound
                .get(&format!("https://{domain}{}", Discovery::PATH), MAX_DISCOVERY_BYTES)
                .await
            {
                Ok(text) => Some(self.check_discovery(domain, &text)),
                Err(Failure::Busy) => None,
                Err(failure) => Some(Err(format!("{domain} cannot be reached: {failure}"))),
            }
        };
        self.core.servers.0.optionally_get_with_by_ref(domain, fetch).await
    }

    fn check_discovery(&self, domain: &Host, text: &str) -> Answer {
        let discovery: Discovery =
            serde_json::from_str(text).map_err(|_| format!("{domain} is not a Concrnt server"))?;
        let layer = &self.core.settings.layer;
        if !discovery.domain.eq_ignore_ascii_case(domain.as_str()) {
            Err(format!("the server at {domain} goes by another domain"))
        } else if discovery.layer != *layer {
            Err(format!("{domain} is not on this server's layer, {layer}"))
        } else {
            Ok(Arc::new(discovery))
        }
    }
}
