//! What each author has stored, for quotas and for the operator.
//!
//! The writer derives it from the effects, so no way of writing can leave it out. A store of the first release, or one
//! that has been taken over, is counted from its log in steps. Until that is done, the writer leaves the entries that
//! those steps have not reached to them.

use std::collections::{BTreeMap, BTreeSet};

use precast_protocol::{Order, Time};
use precast_store::{Effect, Listing, Position, Set, Snapshot};
use serde::{Deserialize, Serialize};

use super::{
    footprint::{Footprint, FootprintChange, footprint_changes},
    mutation::{Mutation, Plan},
    table::Table,
    view::View,
};
use crate::base::{Result, ThisServer};

/// By CCID. The row [`COUNTED_UNTIL`] is a number.
pub(crate) const AUTHOR_STATS: Table<AuthorStats> = Table::json(32, "author stats");
/// The receipt time of the last entry that has been counted, or the greatest number once all have.
const COUNTED_UNTIL: &str = "#counted until";

/// The CCID of everyone who has had this server as their home, the latest to join first.
pub(crate) const BY_JOINING: Table<String> = Table::text(33, "users by joining");
/// The keys are `<author> <CDID>`, for each current association or ack in somebody else's namespace. Records have an index
/// by author already.
pub(crate) const WRITTEN_ELSEWHERE: Table<String> = Table::text(34, "written elsewhere");

/// Commits wait for one step, which takes some milliseconds.
const ENTRIES_PER_STEP: usize = 512;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct AuthorStats {
    /// In current and retained documents.
    pub(crate) held_bytes: u64,
    /// In replaced and deleted ones, until they are collected.
    pub(crate) spent_bytes: u64,
    /// What was held before quotas applied to this store.
    pub(crate) inherited_bytes: u64,
    pub(crate) posts: u64,
    pub(crate) joined_at_nanos: Option<i64>,
    pub(crate) active_at_nanos: i64,
}

struct Tally {
    counted_until_nanos: i64,
    by_author: BTreeMap<String, AuthorStats>,
    index_effects: Vec<Effect>,
}

impl Tally {
    async fn read(snapshot: &mut dyn Snapshot, authors: BTreeSet<&str>) -> precast_store::Result<Self> {
        let keys = Vec::from_iter(authors.into_iter().chain([COUNTED_UNTIL]).map(str::to_owned));
        let mut rows = snapshot.rows_at(AUTHOR_STATS.id, &keys).await?;
        let counted_until_nanos = rows.pop().flatten().and_then(|text| text.parse().ok()).unwrap_or(0);
        // A damaged row must not stop its author's writes.
        let parse =
            |row: Option<String>| row.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
        let by_author = keys.into_iter().zip(rows.into_iter().map(parse)).collect();
        Ok(Self { counted_until_nanos, by_author, index_effects: Vec::new() })
    }

    fn add(&mut self, server: &ThisServer, change: &FootprintChange, now: Time) {
        let entry = change.entry();
        let stats = self.by_author.entry(entry.author.clone()).or_default();
        for (footprint, sign) in [(&change.before, -1), (&change.after, 1)] {
            let Some(footprint) = footprint else { continue };
            let bytes = if footprint.is_spent { &mut stats.spent_bytes } else { &mut stats.held_bytes };
            *bytes = bytes.saturating_add_signed(sign * footprint.bytes as i64);
            if footprint.is_post {
                stats.posts = stats.posts.saturating_add_signed(sign);
            }
            if footprint.is_elsewhere {
                let key = format!("{} {}", entry.author, entry.cdid);
                let effect = if sign > 0 {
                    WRITTEN_ELSEWHERE.put(&key, &String::new())
                } else {
                    WRITTEN_ELSEWHERE.remove(&key)
                };
                self.index_effects.push(effect);
            }
        }

        let Some(signed_at) = entry.signed_at.filter(|_| change.before.is_none()) else { return };
        let signed_at_nanos = signed_at.min(entry.received_at.unwrap_or(now)).unix_nanos();
        stats.active_at_nanos = stats.active_at_nanos.max(signed_at_nanos);
        if stats.joined_at_nanos.is_none() && entry.home.as_deref() == Some(server.settings.domain.as_str()) {
            stats.joined_at_nanos = Some(signed_at_nanos);
            let key = format!("{:019} {}", i64::MAX - signed_at_nanos, entry.author);
            self.index_effects.push(BY_JOINING.put(&key, &entry.author));
        }
    }

    fn into_effects(self) -> Vec<Effect> {
        let rows = self.by_author.iter().map(|(author, stats)| AUTHOR_STATS.put(author, stats));
        rows.chain(self.index_effects).collect()
    }
}

impl AuthorStats {
    /// `None` while the store is still being counted.
    pub(crate) async fn if_counted(snapshot: &mut dyn Snapshot, author: &str) -> Result<Option<Self>> {
        let mut tally = Tally::read(snapshot, [author].into()).await?;
        Ok(tally.by_author.remove(author).filter(|_| tally.counted_until_nanos == i64::MAX))
    }
}

/// The effects that go with those of a plan, which have not been applied yet.
pub(super) async fn stats_effects(
    snapshot: &mut dyn Snapshot,
    server: &ThisServer,
    effects: &[Effect],
    now: Time,
) -> precast_store::Result<Vec<Effect>> {
    let mut changes = footprint_changes(snapshot, effects).await?;
    if changes.is_empty() {
        return Ok(Vec::new());
    }
    let mut tally =
        Tally::read(snapshot, changes.iter().map(|change| &*change.entry().author).collect()).await?;
    changes.retain(|change| {
        change.entry().received_at.map_or(i64::MAX, Time::unix_nanos) <= tally.counted_until_nanos
    });
    changes.iter().for_each(|change| tally.add(server, change, now));
    Ok(if changes.is_empty() { Vec::new() } else { tally.into_effects() })
}

/// Counts the next entries of the log. Its output says whether all have been counted.
pub(crate) struct CountLog;

impl Mutation for CountLog {
    type Output = bool;

    async fn decide(&self, mut view: View<'_>) -> Result<Plan<bool>> {
        let snapshot = &mut *view.snapshot;
        let counted_until_nanos = Tally::read(snapshot, BTreeSet::new()).await?.counted_until_nanos;
        if counted_until_nanos == i64::MAX {
            return Ok(Plan { output: true, ..Plan::default() });
        }
        let since = Position::first_at(Time::from_unix_nanos(counted_until_nanos + 1000));
        let listing = Listing { since, ..Listing::first(Set::Log(None), Order::Asc, ENTRIES_PER_STEP) };
        let entries = snapshot.list(&listing).await?;
        let mut tally = Tally::read(snapshot, entries.iter().map(|entry| &*entry.author).collect()).await?;
        for entry in &entries {
            tally.add(
                view.server,
                &FootprintChange { before: None, after: Some(Footprint::of(entry)) },
                view.now,
            );
        }
        tally.by_author.values_mut().for_each(|stats| stats.inherited_bytes = stats.held_bytes);

        let last = entries.last().filter(|_| entries.len() == ENTRIES_PER_STEP);
        let reached = last.map_or(i64::MAX, |last| last.received_at.unix_nanos()).to_string();
        let mut effects = tally.into_effects();
        effects.push(Effect::SetRow {
            table: AUTHOR_STATS.id,
            key: COUNTED_UNTIL.into(),
            value: Some(reached),
        });
        Ok(Plan { output: last.is_none(), ..Plan::apply(effects) })
    }
}
