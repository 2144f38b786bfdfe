//! What every listing shares: bounds, `limit + 1`, cursors, and the gate (CIP-5 §3.2 and §3.3).

use precast_protocol::{Order, Time};
use precast_store::{Filter, KeyListing, Listing, Position, Set};

use crate::{
    access::{AccessRead, AccessView, Gate, ListedKey, Readable, Requester, write_member},
    base::{Cursor, CursorCipher, Result},
};

/// Which page of a listing is meant. Both bounds are inclusive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window<Bound> {
    /// The lowest sort key.
    pub since: Option<Bound>,
    /// The highest sort key.
    pub until: Option<Bound>,
    /// Where to start among the rows that are exactly at the leading bound.
    pub cursor: Option<Cursor>,
    /// Which end comes first.
    pub order: Order,
    /// The most rows on the page.
    pub limit: usize,
}

/// A page, ready to send.
#[derive(Debug)]
pub struct Page {
    /// The envelope of `items`, `prev` and `next`.
    pub json: Vec<u8>,
    /// Where the following page starts, if there is one.
    pub next: Option<Next>,
}

/// The first row of the following page.
#[derive(Debug)]
pub struct Next {
    /// Its sort key, which is the envelope's `next`.
    pub bound: String,
    /// Its place among rows with that sort key, where there can be several.
    pub cursor: Option<Cursor>,
}

enum Item<'a> {
    Document(&'a Readable),
    Logged(&'a Readable),
    Key(&'a str),
}

/// One page of any set that is listed by time.
pub(super) struct ByTime<'a> {
    pub(super) cursors: &'a CursorCipher,
    pub(super) requester: &'a Requester,
    pub(super) set: Set<'a>,
    pub(super) filter: Filter<'a>,
    pub(super) window: &'a Window<Time>,
}

impl AccessRead for ByTime<'_> {
    type Answer = Page;

    async fn run(&self, view: &mut AccessView<'_>) -> Result<Page> {
        let Self { cursors, requester, set, filter, window } = *self;
        let mut gate = Gate { view, requester };
        let mut since = Position::first_at(window.since.unwrap_or(Time::MIN));
        let mut until = Position::last_at(window.until.unwrap_or(Time::MAX));
        if let Some(cursor) = window.cursor {
            let leading = if window.order == Order::Asc { &mut since } else { &mut until };
            leading.cdid = cursors.open(cursor);
        }
        let listing = Listing { set, filter, since, until, order: window.order, limit: window.limit + 1 };
        let mut entries = gate.view.snapshot.list(&listing).await?;

        // §3.3: the cursors come from the rows as they are before authorisation.
        let following = entries.get(window.limit).map(|entry| set.position(entry));
        let next =
            following.map(|at| Next { bound: at.time.to_string(), cursor: Some(cursors.seal(at.cdid)) });
        let prev = entries.first().map(|entry| set.position(entry).time.to_string());
        entries.truncate(window.limit);

        if let Set::Log(_) = set {
            let rows = gate.admit_logged(entries).await?;
            return Ok(envelope(&rows.iter().flatten().map(Item::Logged).collect::<Vec<_>>(), prev, next));
        }
        let mut rows = gate.admit(entries.into_iter().map(Some).collect()).await?;
        gate.attach_targets(&mut rows).await?;
        Ok(envelope(&rows.iter().flatten().map(Item::Document).collect::<Vec<_>>(), prev, next))
    }
}

pub(super) async fn page_by_key(
    gate: &mut Gate<'_, '_>,
    parent: &str,
    filter: Filter<'_>,
    window: &Window<String>,
) -> Result<Page> {
    let (since, until, limit) = (window.since.as_deref(), window.until.as_deref(), window.limit);
    let listing = KeyListing { parent, filter, since, until, order: window.order, limit: limit + 1 };
    let mut children = gate.view.snapshot.list_keys(&listing).await?;

    let next = children.get(limit).map(|child| Next { bound: child.key.clone(), cursor: None });
    let prev = children.first().map(|child| child.key.clone());
    children.truncate(limit);

    let listed = gate.admit_children(children).await?;
    let items = listed.iter().map(|listed| match listed {
        ListedKey::Bare(key) => Item::Key(key),
        ListedKey::Record(row) => Item::Document(row),
    });
    Ok(envelope(&items.collect::<Vec<_>>(), prev, next))
}

fn envelope(items: &[Item<'_>], prev: Option<String>, next: Option<Next>) -> Page {
    let size = |item: &Item<'_>| match item {
        Item::Document(row) | Item::Logged(row) => row.size(),
        Item::Key(key) => key.len() + 16,
    };
    let mut json = Vec::with_capacity(items.iter().map(size).sum::<usize>() + 384);
    json.extend_from_slice(b"{\"items\":[");
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            json.push(b',');
        }
        match item {
            Item::Document(row) => row.write(&mut json),
            Item::Logged(row) => row.write_logged(&mut json),
            Item::Key(key) => {
                write_member(&mut json, "{\"cckv\":", Some(key));
                json.push(b'}');
            }
        }
    }
    write_member(&mut json, "],\"prev\":", prev.as_deref());
    write_member(&mut json, ",\"next\":", next.as_ref().map(|next| next.bound.as_str()));
    json.push(b'}');
    Page { json, next }
}
