//! Acks on other servers, for `ConcrntCall` (CIP-12 §4.2.5).
//!
//! CIP-10 has no request for whether one entity acknowledges another. So one party's list is read, and that
//! one fetch then serves every requester and every row.

use std::{collections::HashSet, sync::Arc};

use futures_util::TryStreamExt;
use precast_client::Acks;
use precast_protocol::{Host, Item, key};
use precast_store::Side;
use tokio::time::{Instant, timeout_at};

use super::{
    failures::peer_failure,
    fetch_key::{AckList, Answer, FetchKey, Found, found},
    fetcher::Remote,
    lookups::Lookups,
    outbound::{LOOKUP_TIMEOUT, Purpose},
};

/// Twenty pages.
const MAX_PARTIES: usize = 2000;

impl Lookups {
    /// Whether the list has `party`, or with `None` anyone: `Some(None)` if that cannot be told, and `None` while
    /// the list is being asked for.
    pub(crate) fn has_foreign_ack(
        &mut self,
        peer: Host,
        list: AckList,
        party: Option<&str>,
    ) -> Option<Option<bool>> {
        let Ok(answer) = self.get(FetchKey::Acks(peer, list))? else { return Some(None) };
        let (parties, is_whole) = found!(Acks, answer);
        let has = party.map_or(!parties.is_empty(), |party| parties.contains(party));
        Some((has || is_whole).then_some(has))
    }
}

impl Remote {
    pub(super) async fn fetch_acks(self: &Arc<Self>, peer: &Host, list: &AckList) -> Option<Answer> {
        let deadline = Instant::now() + LOOKUP_TIMEOUT;
        let client = match self.client_of(peer, Purpose::Lookup).await {
            Ok(client) => client,
            Err(error) => return self.reason_not_asked(peer, error),
        };
        let acks = if list.side == Side::From { Acks::by(&list.holder) } else { Acks::to(&list.holder) };
        let mut items = client.list(list.schema.as_deref().into_iter().fold(acks, Acks::schema));
        let (mut parties, mut is_whole) = (HashSet::new(), false);
        for _ in 0..=MAX_PARTIES {
            match timeout_at(deadline, items.try_next()).await {
                Ok(Ok(Some(item))) => parties.extend(other_party(&item, list.side)),
                Ok(Ok(None)) => {
                    is_whole = true;
                    break;
                }
                Ok(Err(error)) if parties.is_empty() => return peer_failure(peer, error).map(Err),
                _ => break,
            }
        }
        Some(Ok(Found::Acks((Arc::new(parties), is_whole))))
    }
}

/// §8: the answer is trusted as it comes.
fn other_party(item: &Item, side: Side) -> Option<String> {
    let Item::Document(signed) = item else { return None };
    let document = signed.parse().ok()?;
    Some(if side == Side::From {
        key::owner(&document.associate?).to_owned()
    } else {
        document.author.to_string()
    })
}
