//! Takes deleted and forgotten documents out of the store, once nobody can send them again (CIP-3 §3.4, CIP-4 §5).

use std::time::Duration;

use precast_protocol::{Order, Time, key, schema};
use precast_store::{Effect, Entry, Listing, Name, Position, Reach, Set, Status};

use super::{copies::remove_unused_copies, servers::forget_blocked_servers};
use crate::{
    access::is_subkey_record,
    base::{BACKDATE_WINDOW, Result},
    commit::forget_old_remote_deletes,
    engine::{ChangeFeed, Database, Read, View, WITHDRAWN_KEPT_FOR},
};

/// A document is dated at most 12 hours after its receipt, and so is a delete whose deliveries bundle it. With a day
/// to spare, only our own clock has to be consulted, and a delete goes together with what it deleted.
const KEPT_FOR: Duration = BACKDATE_WINDOW.saturating_add(Duration::from_hours(24));

/// Commits wait for one step, which takes some milliseconds.
const ENTRIES_PER_STEP: usize = 128;

/// Removes what is no longer needed.
pub(crate) struct GarbageCollector {
    database: Database,
    feed: ChangeFeed,
}

impl GarbageCollector {
    pub(crate) fn new(database: Database, feed: ChangeFeed) -> Self {
        Self { database, feed }
    }

    /// Collects all that is due, and says how many documents that were.
    pub(crate) async fn collect(&self) -> Result<usize> {
        self.feed.trim().await?;
        let documents = self.collect_documents().await?;
        remove_unused_copies(&self.database).await?;
        forget_blocked_servers(&self.database).await?;
        forget_old_remote_deletes(&self.database).await?;
        // Only an entry that leaves the log can leave a string unused.
        if documents > 0 {
            self.database.drop_unused_strings().await?;
        }
        Ok(documents)
    }

    async fn collect_documents(&self) -> Result<usize> {
        let until = Position::last_at(self.database.now() - KEPT_FOR);
        let (mut next, mut collected) =
            (Some(Listing { until, ..Listing::first(Set::Spent, Order::Asc, ENTRIES_PER_STEP) }), 0);
        while let Some(listing) = next {
            let effects;
            (effects, next) = self.database.read(Step(listing)).await?;
            collected += effects.len();
            if !effects.is_empty() {
                self.database.write(effects).await?;
            }
            tokio::task::yield_now().await;
        }
        Ok(collected)
    }
}

/// A spent entry never changes, so a snapshot is enough to decide on.
struct Step(Listing<'static>);

impl Read for Step {
    /// What to do, and the following step.
    type Answer = (Vec<Effect>, Option<Listing<'static>>);

    async fn run(&self, mut view: View<'_>) -> Result<Self::Answer> {
        let view = &mut view;
        let (entries, now) = (view.snapshot.list(&self.0).await?, view.now);
        let due: Vec<&Entry> = entries.iter().filter(|entry| spent_at(entry) + KEPT_FOR < now).collect();
        let names: Vec<Name<'_>> =
            due.iter().filter_map(|entry| entry.record()).map(|record| Name::Deleted(&record.key)).collect();
        let last_deleted = view.snapshot.entries(&names).await?;
        let mut effects = Vec::new();
        for entry in due {
            let is_last = last_deleted.iter().flatten().any(|last| last.received_at == entry.received_at);
            if entry.status == Status::Withdrawn
                && now <= kept_until(view, entry, is_last).await?
                && can_return(view, entry, is_last).await?
            {
                continue;
            }
            if !(is_last && needs_tombstone(view, entry).await?) {
                effects.push(Effect::Discard(entry.received_at));
            } else if !entry.is_tombstone() {
                effects.push(Effect::Blank(entry.received_at));
            }
        }
        Ok((effects, self.0.after(&entries)))
    }
}

fn spent_at(entry: &Entry) -> Time {
    entry.removed_at.unwrap_or(entry.received_at).max(entry.received_at)
}

/// Until when a withdrawn document is kept for its owner.
async fn kept_until(view: &mut View<'_>, withdrawn: &Entry, is_last: bool) -> Result<Time> {
    // An export can bring a subkey back at any later time, so its owner has to be able to revoke it for good. And
    // whoever has moved may not have exported yet.
    if (is_last && is_subkey_record(withdrawn)) || view.has_moved_away(withdrawn.owner()).await? {
        return Ok(Time::MAX);
    }
    // Whoever moves back needs time to import.
    let entity = view.snapshot.entry(Name::Entity(withdrawn.owner())).await?;
    let last_moved_at = entity.map_or(Time::MIN, |entity| entity.received_at);
    Ok(spent_at(withdrawn).max(last_moved_at) + WITHDRAWN_KEPT_FOR)
}

/// One that has a successor must not outlast that, or it would count as the last again.
async fn can_return(view: &mut View<'_>, withdrawn: &Entry, is_last: bool) -> Result<bool> {
    let latest = view.snapshot.entry(Name::Cdid(withdrawn.cdid)).await?;
    let held_a_key = withdrawn.record().is_some() && withdrawn.removed_at.is_some();
    Ok(latest.is_some_and(|latest| latest.received_at == withdrawn.received_at) && (is_last || !held_a_key))
}

/// Whether the last record at an emptied key has to leave a tombstone.
async fn needs_tombstone(view: &mut View<'_>, entry: &Entry) -> Result<bool> {
    let Some(record) = entry.record() else { return Ok(false) };
    // Anyone can make a row for another server's post again, at any later time.
    if let Some(href) = entry.generated_href() {
        return Ok(!view.manages(key::owner(href)).await?);
    }
    // A policy goes on governing what was sent there, and the key's retained versions, as do its destinations'.
    let guards_versions = !record.distributes.is_empty()
        && !view.snapshot.versions(&record.key, Reach::Key, 1).await?.is_empty();
    Ok(record.policy.is_some()
        || guards_versions
        || entry.schema == schema::REVOKED_SUBKEY
        || view.server.is_named(entry.owner()))
}
