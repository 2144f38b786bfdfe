//! Declaring a kind of job, and queueing one.

use std::{marker::PhantomData, time::Duration};

use precast_protocol::Time;
use precast_store::{Effect, Snapshot};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use super::job::{Job, JobKey, QueueState};
use crate::{base::Result, engine::table::Table};

/// A peer may be able to send and not to receive, and any key can claim it as its home.
const MIN_RESUME_INTERVAL: Duration = Duration::from_secs(30);

/// The rows are text, so that one that does not parse can still be moved.
pub(crate) struct JobTables {
    pub(crate) pending: Table<String>,
    pub(crate) given_up: Table<String>,
    pub(crate) queues: Table<String>,
}

/// Every kind that has no tables of its own shares these.
pub(crate) const JOBS: JobTables = JobTables {
    pending: Table::text(14, "jobs"),
    given_up: Table::text(15, "jobs given up"),
    queues: Table::text(16, "job queues"),
};

/// Jobs whose work is described by a `W`. Declare it as a `const` beside its [`JobHandler`](super::JobHandler).
pub(crate) struct JobKind<W> {
    pub(super) name: &'static str,
    pub(crate) tables: JobTables,
    has_own_tables: bool,
    work: PhantomData<fn() -> W>,
}

impl<W: Serialize + DeserializeOwned> JobKind<W> {
    /// The name is one word, and is stored.
    pub(crate) const fn new(name: &'static str) -> Self {
        Self { name, tables: JOBS, has_own_tables: false, work: PhantomData }
    }

    pub(crate) const fn with_tables(name: &'static str, tables: JobTables) -> Self {
        Self { name, tables, has_own_tables: true, work: PhantomData }
    }

    /// The effect that queues a job. A queue's name has no space.
    pub(crate) fn enqueue(&self, queue: &str, job: &Job<W>, due: Time) -> Effect {
        self.tables.pending.put(&self.row_key(queue, due, &job.id), &json!(job).to_string())
    }

    /// The effect that takes a job back, if it has not been tried yet.
    pub(crate) fn dequeue(&self, queue: &str, id: &str, due: Time) -> Effect {
        self.tables.pending.remove(&self.row_key(queue, due, id))
    }

    /// The queue that an effect adds a job of this kind to.
    pub(crate) fn queue_filled_by<'a>(&self, effect: &'a Effect) -> Option<&'a str> {
        Some(self.parse_key(self.tables.pending.key_put_by(effect)?)?.queue)
    }

    pub(super) fn row_key(&self, queue: &str, time: Time, id: &str) -> String {
        self.prefixed(&JobKey { queue, time, id }.encode())
    }

    /// `None` if the row is another kind's.
    pub(super) fn parse_key<'a>(&self, key: &'a str) -> Option<JobKey<'a>> {
        let key = if self.has_own_tables { key } else { key.strip_prefix(self.name)?.strip_prefix('/')? };
        Some(JobKey::parse(key))
    }

    /// In the shared tables every key starts with the kind's name.
    pub(super) fn prefixed(&self, key: &str) -> String {
        if self.has_own_tables { key.to_owned() } else { format!("{}/{key}", self.name) }
    }

    /// What the row keys of one queue start with, or those of all.
    pub(super) fn prefix_of(&self, queue: Option<&str>) -> String {
        self.prefixed(&queue.map(|queue| format!("{queue} ")).unwrap_or_default())
    }

    pub(crate) async fn state(&self, snapshot: &mut dyn Snapshot, queue: &str) -> Result<QueueState> {
        let text = self.tables.queues.get(snapshot, &self.prefixed(queue)).await?;
        Ok(text.as_deref().map(QueueState::parse).unwrap_or_default())
    }

    pub(super) fn put_state(&self, queue: &str, state: &QueueState) -> Effect {
        self.tables.queues.put(&self.prefixed(queue), &json!(state).to_string())
    }

    /// The effect that ends a queue's pause, if it has one, since the other side has shown that it is there.
    pub(crate) async fn end_pause(
        &self,
        snapshot: &mut dyn Snapshot,
        queue: &str,
        now: Time,
    ) -> Result<Option<Effect>> {
        let mut state = self.state(snapshot, queue).await?;
        let is_paused = state.paused_until_nanos > now.unix_nanos() && !state.is_pause_asked_for;
        if !is_paused || now < Time::from_unix_nanos(state.resumed_at_nanos) + MIN_RESUME_INTERVAL {
            return Ok(None);
        }
        (state.paused_until_nanos, state.resumed_at_nanos) = (0, now.unix_nanos());
        Ok(Some(self.put_state(queue, &state)))
    }

    /// The first rows of a queue.
    pub(crate) async fn first_rows(
        &self,
        snapshot: &mut dyn Snapshot,
        queue: &str,
        limit: usize,
    ) -> Result<Vec<(String, String)>> {
        let prefix = self.prefix_of(Some(queue));
        let mut rows = self.tables.pending.page(snapshot, &prefix, limit).await?;
        rows.retain(|(key, _)| key.starts_with(&prefix));
        Ok(rows)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn kinds_that_share_the_tables_see_only_their_own_jobs() {
        let [push, pushes] = ["push", "pushes"].map(JobKind::<Value>::new);
        let effect =
            pushes.enqueue("q", &Job::new("1".into(), json!({}), Time::MAX), Time::from_unix_nanos(1));
        assert_eq!((push.queue_filled_by(&effect), pushes.queue_filled_by(&effect)), (None, Some("q")));
    }
}
