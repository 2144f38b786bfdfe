//! A key's children as a feed that is cut into spans of time (CIP-8).
//!
//! Feeds hold only URIs and times, and have no read check: other servers fetch them as guests on behalf of
//! approved readers.

use std::{collections::BTreeSet, time::Duration};

use precast_protocol::{Cdid, FeedEntry, Order, Time};
use precast_store::{Entry, Filter, KeyListing, Listing, Name, Position, Set};

use super::reader::Reader;
use crate::{
    base::{Error, Result},
    remote::Lookups,
};

/// The span of one chunk, as on the Go reference server.
pub const CHUNK_SECONDS: i64 = 600;

/// §4.2 has no paging. This is 80 entries a second for the whole span.
const MAX_ENTRIES_PER_CHUNK: usize = 50_000;
/// As on the Go reference server. A reader of a quiet feed would otherwise need a round trip for each entry.
const MIN_ENTRIES_PER_BODY: usize = 32;
const ENTRIES_PER_READ: usize = 500;

/// §7.1: as long as the Go reference server caches a chunk.
const REMOVED_LISTED_FOR: Duration = Duration::from_hours(48);
const MAX_REMOVED: usize = 2000;

/// §8: a distributed document has one identity in all its feeds. A Reference that a user signed keeps its own
/// key, since where it points is its content, which policy protects.
pub(crate) fn feed_identity(entry: &Entry) -> String {
    entry.generated_href().map_or_else(|| entry.href(), str::to_owned)
}

fn chunk_of(entry: &Entry) -> i64 {
    entry.effective_at.unix_seconds().div_euclid(CHUNK_SECONDS)
}

/// Newest first, from the end of `chunk`.
fn up_to(timeline: &str, chunk: i64, limit: usize) -> Listing<'_> {
    let until = Position::last_at(start_of(chunk.saturating_add(1)) - Duration::from_nanos(1));
    Listing { until, ..Listing::first(Set::Children(timeline), Order::Desc, limit) }
}

fn start_of(chunk: i64) -> Time {
    Time::from_unix_nanos(chunk.saturating_mul(CHUNK_SECONDS * 1_000_000_000))
}

impl Reader {
    /// The chunk of a feed's oldest entry, or `None` if it has none. Fails if the key does not exist.
    pub async fn first_chunk(&self, timeline: &str) -> Result<Option<i64>> {
        let mut lookups = Lookups::new(&self.database.remote);
        let mut view = self.access.view_now(&mut lookups).await?;
        let oldest = view.list_visible(&Listing::first(Set::Children(timeline), Order::Asc, 1)).await?;
        let any_key = KeyListing {
            parent: timeline,
            filter: Filter::default(),
            since: None,
            until: None,
            order: Order::Asc,
            limit: 1,
        };
        if oldest.is_empty()
            && view.snapshot.entry(Name::Record(timeline)).await?.is_none()
            && view.snapshot.list_keys(&any_key).await?.is_empty()
        {
            return Err(Error::NotFound(format!("this server holds nothing at {timeline}")));
        }
        Ok(oldest.first().map(chunk_of))
    }

    /// The latest chunk up to `chunk` that has an entry (§4.1).
    pub async fn latest_chunk(&self, timeline: &str, chunk: i64) -> Result<i64> {
        let mut lookups = Lookups::new(&self.database.remote);
        let mut view = self.access.view_now(&mut lookups).await?;
        let newest = view.list_visible(&up_to(timeline, chunk, 1)).await?;
        newest
            .first()
            .map(chunk_of)
            .ok_or_else(|| Error::NotFound(format!("{timeline} has no entry up to chunk {chunk}")))
    }

    /// The entries of one chunk, newest first, filled up with those before it (§4.2).
    pub async fn chunk(&self, timeline: &str, chunk: i64) -> Result<Vec<FeedEntry>> {
        let mut lookups = Lookups::new(&self.database.remote);
        let mut view = self.access.view_now(&mut lookups).await?;
        let mut feed = Vec::new();
        let mut next = Some(Listing {
            since: Position::first_at(start_of(chunk)),
            ..up_to(timeline, chunk, ENTRIES_PER_READ)
        });
        while let Some(listing) = next.filter(|_| feed.len() < MAX_ENTRIES_PER_CHUNK) {
            let entries = view.list_visible(&listing).await?;
            feed.extend(entries.iter().map(|entry| FeedEntry::new(feed_identity(entry), entry.effective_at)));
            next = listing.after(&entries);
            tokio::task::consume_budget().await;
        }
        if feed.len() < MIN_ENTRIES_PER_BODY {
            let older = view
                .list_visible(&up_to(timeline, chunk.saturating_sub(1), MIN_ENTRIES_PER_BODY - feed.len()))
                .await?;
            feed.extend(older.iter().map(|entry| FeedEntry::new(feed_identity(entry), entry.effective_at)));
        }
        Ok(feed)
    }

    /// The entries that have left a feed lately, and have not come back (§7.1).
    pub async fn removed(&self, timeline: &str) -> Result<BTreeSet<String>> {
        let mut lookups = Lookups::new(&self.database.remote);
        let mut view = self.access.view_now(&mut lookups).await?;
        let since = Position::first_at(self.database.now() - REMOVED_LISTED_FOR);
        let removed = view
            .snapshot
            .list(&Listing { since, ..Listing::first(Set::Removed(timeline), Order::Desc, MAX_REMOVED) })
            .await?;
        let names: Vec<Name<'_>> =
            removed.iter().filter_map(Entry::record).map(|record| Name::Record(&record.key)).collect();
        let successors = view.snapshot.entries(&names).await?;
        let gone = removed.iter().zip(successors).filter(|(_, successor)| successor.is_none());
        let mut hrefs = BTreeSet::from_iter(gone.map(|(entry, _)| feed_identity(entry)));
        let hidden = view.hidden().await?;
        for (href, _) in
            hidden.iter().flat_map(|it| it.taken_out_of(timeline)).filter(|(_, at)| *at >= since.time)
        {
            let row =
                view.snapshot.entry(Name::Record(&format!("{timeline}/{}", Cdid::hash_based(href)))).await?;
            if let Some(row) = row
                && view.is_hidden(&row).await?
            {
                hrefs.insert(href.clone());
            }
        }
        Ok(hrefs)
    }
}
