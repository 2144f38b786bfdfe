//! Acks on other servers, for the profiles of their users and for `ConcrntCall` (CIP-12 §4.2.5).
//!
//! CIP-10 has no request for whether one entity acknowledges another. So one party's list is read, and that
//! one fetch then serves every requester and every row.

use std::{collections::HashSet, sync::Arc};

use futures_util::TryStreamExt;
use precast_client::{Acks, Counts, Request};
use precast_protocol::{Host, Item, Page, Time, key};
use precast_store::Side;
use tokio::time::{Instant, timeout_at};

use super::{
    failures::peer_failure,
    fetch_key::{AckList, AckWindow, Answer, FetchKey, Found, Question, found},
    fetcher::Remote,
    lookups::Lookups,
    outbound::{LOOKUP_TIMEOUT, Purpose},
};

use crate::base::Error;

/// Twenty pages.
const MAX_PARTIES: usize = 2000;

impl AckList {
    pub(super) fn listing(&self) -> Acks {
        let acks = if self.side == Side::From { Acks::by(&self.holder) } else { Acks::to(&self.holder) };
        self.schema.as_deref().into_iter().fold(acks, Acks::schema)
    }
}

impl AckWindow {
    pub(super) fn request(&self, list: &AckList) -> Request<Page> {
        let acks = self.since.into_iter().fold(list.listing(), Acks::since);
        Request::page(
            self.until.into_iter().fold(acks, Acks::until).order(self.order).limit(self.limit as u32),
        )
    }
}

/// A server is trusted with its own users' lists, but what is passed on has to be a page of documents.
pub(super) fn read_page(_: &str, mut page: Page) -> Answer {
    page.items.retain(|item| matches!(item, Item::Document(signed) if signed.parse().is_ok()));
    let next = page.next.as_deref().map(str::parse).transpose()?;
    Ok(Found::AckPage((serde_json::to_vec(&page).map_err(Error::internal)?.into(), next)))
}

impl Lookups {
    /// The JSON of a page as `peer` shows it to a guest, and its `next`. `None` if that cannot be had.
    pub(crate) fn foreign_ack_page(
        &mut self,
        peer: Host,
        list: AckList,
        window: AckWindow,
    ) -> Option<(Arc<[u8]>, Option<Time>)> {
        Some(found!(
            AckPage,
            self.get(FetchKey::At(peer, String::new(), Question::AckPage((list, window).into())))?.ok()?
        ))
    }

    pub(crate) fn foreign_ack_counts(&mut self, peer: Host, list: AckList) -> Option<Arc<Counts>> {
        Some(found!(
            AckCounts,
            self.get(FetchKey::At(peer, String::new(), Question::AckCounts(list.into())))?.ok()?
        ))
    }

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
        let mut items = client.list(list.listing());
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
    let signed = item.document()?;
    let document = signed.parse().ok()?;
    Some(if side == Side::From {
        key::owner(&document.associate?).to_owned()
    } else {
        document.author.to_string()
    })
}
