//! `timeline.recent`: several feeds merged, which is how the official client reads a home timeline.

use std::collections::HashSet;

use precast_protocol::{FeedEntry, Order, Time, key};
use precast_store::{Listing, Position, Set};

use crate::{Node, Result, auth::LEEWAY, chunkline::identity};

impl Node {
    /// The newest `limit` entries of the timelines within the inclusive bounds, each document once.
    ///
    /// Without `until` it starts at the present, so that a post dated ahead does not sit at the top.
    pub async fn recent(
        &self,
        timelines: &[String],
        since: Option<Time>,
        until: Option<Time>,
        limit: usize,
    ) -> Result<Vec<FeedEntry>> {
        let mut snapshot = self.core.store.snapshot().await?;
        let mut next = Some(Listing {
            since: Position::first_at(since.unwrap_or(Time::MIN)),
            until: Position::last_at(until.unwrap_or(self.core.clock.now() + LEEWAY)),
            ..Listing::first(Set::ChildrenOfAny(timelines), Order::Desc, limit)
        });
        let (mut feed, mut seen) = (Vec::with_capacity(limit), HashSet::new());
        while let Some(listing) = next.filter(|_| feed.len() < limit) {
            let entries = snapshot.list(&listing).await?;
            for entry in entries.iter().filter(|entry| seen.insert(identity(entry))).take(limit - feed.len())
            {
                let mut item = FeedEntry::new(identity(entry), entry.effective_at);
                item.source = entry.record().and_then(|record| key::parent(&record.key)).map(str::to_owned);
                feed.push(item);
            }
            // Repeats took up room, and each read visits every timeline, so the next one reaches further.
            next = listing
                .after(&entries)
                .map(|following| Listing { limit: (listing.limit * 2).min(1024), ..following });
        }
        Ok(feed)
    }
}
