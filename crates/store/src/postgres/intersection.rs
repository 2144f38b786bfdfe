//! Listings of records by both schema and author.
//!
//! Such queries are rare, and indexes for the pair would make a quarter of every post's index rows. So the indexes for
//! each filter take turns, each going on from where the other has stopped. That costs a small multiple of the rarer filter.

use precast_protocol::Order;

use super::{listings, session::Session};
use crate::{Child, Entry, Filter, KeyListing, Listing, Result, Set};

/// A turn reads twice as many rows as the one before, up to this many.
const MAX_ROWS_PER_TURN: usize = 1024;

pub(super) async fn by_time(session: &Session, listing: &Listing<'_>) -> Result<Vec<Entry>> {
    let is_of_records = matches!(listing.set, Set::Prefix(_) | Set::Children(_) | Set::ChildrenOfAny(_));
    let Some(halves) = halves(listing.filter).filter(|_| is_of_records) else {
        return listings::by_time(session, listing).await;
    };
    let (mut found, mut turn) = (Vec::new(), *listing);
    for filter in halves.into_iter().cycle() {
        turn.filter = filter;
        let entries = listings::by_time(session, &turn).await?;
        let rest = turn.after(&entries);
        found.extend(entries.into_iter().filter(|entry| passes(entry, listing.filter)));
        let Some(rest) = rest.filter(|_| found.len() < listing.limit) else { break };
        turn = Listing { limit: (2 * rest.limit).min(MAX_ROWS_PER_TURN), ..rest };
    }
    found.truncate(listing.limit);
    Ok(found)
}

pub(super) async fn by_key(session: &Session, listing: &KeyListing<'_>) -> Result<Vec<Child>> {
    let Some(halves) = halves(listing.filter) else { return listings::by_key(session, listing).await };
    let (mut found, mut next_key, mut limit) = (Vec::new(), None::<String>, listing.limit + 1);
    for filter in halves.into_iter().cycle() {
        let mut turn = KeyListing { filter, limit, ..*listing };
        let leading = if turn.order == Order::Asc { &mut turn.since } else { &mut turn.until };
        *leading = next_key.as_deref().or(*leading);
        let mut children = listings::by_key(session, &turn).await?;
        // Bounds are inclusive, so the last child is left to the next turn.
        next_key = children.drain(children.len().min(limit - 1)..).next().map(|last| last.key);
        children.retain(|child| child.entry.as_ref().is_some_and(|entry| passes(entry, listing.filter)));
        found.extend(children);
        if next_key.is_none() || found.len() >= listing.limit {
            break;
        }
        limit = (2 * limit).min(MAX_ROWS_PER_TURN);
    }
    found.truncate(listing.limit);
    Ok(found)
}

/// `None` unless it has both.
fn halves(filter: Filter<'_>) -> Option<[Filter<'_>; 2]> {
    filter
        .schema
        .and(filter.author)
        .map(|_| [Filter { author: None, ..filter }, Filter { schema: None, ..filter }])
}

fn passes(entry: &Entry, filter: Filter<'_>) -> bool {
    filter == Filter { schema: Some(&entry.schema), author: Some(&entry.author) }
}
