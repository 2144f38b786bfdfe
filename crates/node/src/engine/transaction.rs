//! The writer's open transaction. It notes what is applied, and adds that to the change feed when it commits.

use std::{collections::BTreeSet, time::Instant};

use precast_protocol::{Cdid, Time};
use precast_store::{Effect, Status, TableId, Transaction};

use super::{
    announcement::Announcement,
    author_stats::stats_effects,
    changes::{Change, feed_effects, namespace_id},
    mutation::{Outcome, Plan},
    retirements::{self, Retirement},
    wakeups::Wakeups,
};
use crate::base::{Clock, ThisServer};

pub(super) struct OpenTransaction<'a> {
    pub(super) transaction: Box<dyn Transaction + 'a>,
    pub(super) server: &'a ThisServer,
    pub(super) clock: &'a Clock,
    /// When the mutation at hand was decided.
    pub(super) now: Time,
    /// No further mutation is begun after this.
    pub(super) deadline: Instant,
    changes: Vec<Change>,
    retired: Vec<(Cdid, Status)>,
    visibility_changes: Vec<Retirement>,
    namespaces: BTreeSet<u32>,
    events: Vec<Announcement>,
    written_rows: Vec<(TableId, String)>,
}

impl<'a> OpenTransaction<'a> {
    pub(super) fn new(
        transaction: Box<dyn Transaction + 'a>,
        server: &'a ThisServer,
        clock: &'a Clock,
        deadline: Instant,
    ) -> Self {
        let (changes, retired, visibility_changes, namespaces, events, written_rows) = Default::default();
        Self {
            transaction,
            server,
            clock,
            now: clock.now(),
            deadline,
            changes,
            retired,
            visibility_changes,
            namespaces,
            events,
            written_rows,
        }
    }

    /// How many documents it has logged or retired.
    pub(super) fn change_count(&self) -> usize {
        self.changes.len()
    }

    /// `None` if the plan was preparatory.
    pub(super) async fn apply<T>(&mut self, plan: Plan<T>) -> precast_store::Result<Option<Outcome<T>>> {
        let Plan { mut effects, events, visibility_changes, output, is_preparatory } = plan;
        let stats =
            stats_effects(&mut *self.transaction.snapshot()?, self.server, &effects, self.now).await?;
        effects.extend(stats);
        self.transaction.apply(&effects, self.now).await?;
        self.visibility_changes.extend(visibility_changes);
        self.events.extend(events);
        self.changes.extend(effects.iter().filter_map(Change::made_by));
        for effect in &effects {
            match effect {
                Effect::Log(entry) => _ = self.namespaces.insert(namespace_id(entry.owner())),
                Effect::Retire(cdid, status) => self.retired.push((*cdid, *status)),
                Effect::SetRow { table, key, value: Some(_) } => {
                    self.written_rows.push((*table, key.clone()))
                }
                _ => {}
            }
        }
        Ok((!is_preparatory).then_some(Outcome { is_applied: !effects.is_empty(), output }))
    }

    /// Returns once it is on disk, and has then woken whatever waits for it.
    pub(super) async fn commit(mut self, wakeups: &Wakeups) -> precast_store::Result<()> {
        let now = self.clock.now();
        let recorded =
            retirements::record(&mut *self.transaction, &self.retired, &self.visibility_changes, now);
        self.namespaces.extend(recorded.await?);
        if !wakeups.may_have_listeners() {
            self.events.clear();
        }
        let feed = feed_effects(&self.changes, self.namespaces, self.events, now);
        self.transaction.apply(&feed, now).await?;
        self.transaction.commit().await?;

        wakeups.rows_written(&self.written_rows);
        if !feed.is_empty() {
            wakeups.changes.send_replace(());
        }
        Ok(())
    }
}
