//! Entity Documents on other servers (CIP-0 §8.5). One that is fetched is committed here, and read from the store.

use std::sync::Arc;

use precast_protocol::{Host, Kind, SignedDocument};

use super::{
    failures::not_asked,
    fetch_key::{Answer, FetchKey, Found, Question},
    fetcher::Remote,
    lookups::Lookups,
};
use crate::base::{Error, Result};

fn entity_at(server: &Host, ccid: &str) -> FetchKey {
    FetchKey::At(server.clone(), format!("cckv://{ccid}"), Question::Entity)
}

impl Lookups {
    /// Has `hint` asked for an entity's document. The next round's snapshot holds it, if it is newer than ours.
    pub(crate) fn seek_entity(&mut self, ccid: &str, hint: &Host) -> Result<()> {
        if *hint == self.remote.server.settings.domain {
            return Ok(());
        }
        // Not straight from the cache, since that can be ahead of this snapshot.
        self.get_from_earlier_round(entity_at(hint, ccid)).unwrap_or_else(|| Err(not_asked())).map(drop)
    }

    /// The same in the background.
    pub(crate) fn prefetch_entity(&mut self, ccid: &str, server: &Host) {
        if *server != self.remote.server.settings.domain {
            self.prefetch(entity_at(server, ccid));
        }
    }
}

impl Remote {
    /// Asks a peer afresh about an entity that it says it does not hold.
    pub(crate) async fn ask_about_move(self: &Arc<Self>, peer: &Host, ccid: &str) {
        self.cache.forget(&entity_at(peer, ccid));
        if let Err(error) = self.look_up(entity_at(peer, ccid)).await {
            tracing::debug!(%peer, ccid, reason = ?error.to_string(), "new home not found");
        }
    }

    pub(super) async fn store_entity(&self, uri: &str, signed: &SignedDocument) -> Answer {
        if signed.parse()?.kind != Kind::Entity {
            return Err(Error::Invalid(format!("{uri} is no Entity Document there")));
        }
        let stored = self.storage()?.store_entity(signed).await;
        Error::tolerate(stored).inspect_err(|error| error.log("entity not stored"))??;
        Ok(Found::Entity)
    }
}
