//! `timeline.recent`: several feeds merged, which is how the official client reads a home timeline.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
    time::Duration,
};

use futures_util::future::join_all;
use precast_protocol::{FeedEntry, Host, Order, Time, Uri, key};
use precast_store::{Listing, Position, Set};
use tokio::time::Instant;

use super::{chunkline::feed_identity, reader::Reader};
use crate::{
    access::{AccessRead, AccessView, Hidden},
    base::{CLOCK_LEEWAY, Error, Result},
    engine::Home,
    remote::{FeedRange, Lookups},
};

/// A feed is answered within three seconds, with whatever has come by then.
const MAX_WAIT: Duration = Duration::from_millis(2500);
const MAX_WAIT_FOR_HINTS: Duration = Duration::from_secs(1);

/// Further peers, and a peer's further timelines, are left out.
const MAX_PEERS: usize = 64;
const MAX_TIMELINES_PER_PEER: usize = 256;

/// A time, an href and the timeline that has it.
type Row = (Time, String, String);

impl Reader {
    /// The newest `limit` entries of the timelines within the inclusive bounds, each document once. The
    /// timelines have no final `/`.
    ///
    /// Without `until` it starts at the present, so that a post dated ahead does not sit at the top.
    pub async fn recent(
        &self,
        timelines: &[Uri],
        since: Option<Time>,
        until: Option<Time>,
        limit: usize,
    ) -> Result<Vec<FeedEntry>> {
        let deadline = Instant::now() + MAX_WAIT;
        let mut range = FeedRange {
            since: since.unwrap_or(Time::MIN),
            until: until.unwrap_or(self.database.now() + CLOCK_LEEWAY),
            limit,
        };
        let lookups = Lookups::within(&self.database.remote, MAX_WAIT_FOR_HINTS);
        let (mut rows, by_peer, hidden) = self.access.read_with(lookups, LocalPart(timelines, range)).await?;

        range.since = rows.get(limit - 1).map_or(range.since, |(time, ..)| *time);
        let mut reads = Vec::new();
        for (peer, timelines) in by_peer.iter().take(MAX_PEERS) {
            let timelines = &timelines[..timelines.len().min(MAX_TIMELINES_PER_PEER)];
            reads.push(self.database.remote.read_feeds(peer, timelines, range, deadline));
        }
        let is_hidden = |time: Time, href: &str| {
            hidden
                .as_ref()
                .is_some_and(|hidden| hidden.has_row(href, time) || hidden.has_author(key::owner(href)))
        };
        let from_peers =
            join_all(reads).await.into_iter().flatten().filter(|(time, href, _)| !is_hidden(*time, href));
        rows.extend(from_peers.map(|(time, href, source)| (time, href, source.to_owned())));
        rows.sort_by_key(|(time, ..)| std::cmp::Reverse(*time));

        let mut seen = HashSet::new();
        let entries =
            rows.iter().filter(|(_, href, _)| seen.insert(href)).take(limit).map(|(time, href, source)| {
                let mut entry = FeedEntry::new(href.clone(), *time);
                entry.source = Some(source.clone());
                entry
            });
        Ok(entries.collect())
    }
}

async fn recent_here(
    view: &mut AccessView<'_>,
    timelines: &[String],
    FeedRange { since, until, limit }: FeedRange,
) -> Result<Vec<Row>> {
    let mut next = Some(Listing {
        since: Position::first_at(since),
        until: Position::last_at(until),
        ..Listing::first(Set::ChildrenOfAny(timelines), Order::Desc, limit)
    });
    let (mut feed, mut seen) = (Vec::with_capacity(limit), HashSet::new());
    while let Some(listing) = next.filter(|_| feed.len() < limit) {
        let entries = view.list_visible(&listing).await?;
        for entry in entries.iter().filter(|entry| seen.insert(feed_identity(entry))).take(limit - feed.len())
        {
            let source = entry.record().and_then(|record| key::parent(&record.key)).unwrap_or_default();
            feed.push((entry.effective_at, feed_identity(entry), source.to_owned()));
        }
        // Repeats took up room, and each read visits every timeline, so the next one reaches further.
        next = listing
            .after(&entries)
            .map(|following| Listing { limit: (listing.limit * 2).min(1024), ..following });
    }
    Ok(feed)
}

struct LocalPart<'a>(&'a [Uri], FeedRange);

impl AccessRead for LocalPart<'_> {
    /// The rows of the timelines that are here, each peer's timelines, and what is to be left out of those.
    type Answer = (Vec<Row>, BTreeMap<Host, Vec<String>>, Option<Arc<Hidden>>);

    async fn run(&self, view: &mut AccessView<'_>) -> Result<Self::Answer> {
        let keys: Vec<String> = self.0.iter().map(|uri| uri.to_string_without_hint()).collect();
        view.load_entities(&keys.iter().map(|key| key::owner(key)).collect::<Vec<_>>()).await?;
        let (mut local, mut by_peer, mut seen) =
            (Vec::new(), BTreeMap::<Host, Vec<String>>::new(), BTreeSet::new());
        for (uri, key) in self.0.iter().zip(&keys) {
            match view.home(key::owner(key), uri.hint.as_ref()).await? {
                Home::Here if seen.insert(key) => local.push(key.clone()),
                Home::Peer(peer) if seen.insert(key) => by_peer.entry(peer).or_default().push(key.clone()),
                _ => {}
            }
        }
        let hidden = view.hidden().await?;
        for peer in Vec::from_iter(by_peer.keys().cloned()) {
            let is_blocked = Error::tolerate(view.check_allowed(peer.as_str()).await)?.is_err();
            if is_blocked || hidden.as_ref().is_some_and(|hidden| hidden.has_server(peer.as_str())) {
                by_peer.remove(&peer);
            }
        }
        Ok((recent_here(view, &local, self.1).await?, by_peer, hidden))
    }
}
