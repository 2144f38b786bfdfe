//! Listing, retrying and forgetting the jobs of one kind.

use std::{collections::BTreeSet, time::Duration};

use precast_protocol::Time;
use precast_store::{Effect, TableId};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use super::{
    job::{Job, JobKey, QueueState},
    kind::{JobKind, JobTables},
};
use crate::{
    base::Result,
    engine::{
        database::Database,
        mutation::{Mutation, Plan},
        table::Table,
        view::View,
    },
};

/// A job that was given up, and the state of a queue that nothing goes to, are kept this long.
const RETENTION: Duration = Duration::from_hours(30 * 24);

/// A job that the operator retries is tried for at least this long.
const SECOND_CHANCE: Duration = Duration::from_hours(1);

/// In each of these, `queue` is one queue's name or `None` for all, and a job is `None` if it does not parse.
impl<W: Serialize + DeserializeOwned + 'static> JobKind<W> {
    pub(crate) async fn for_each_pending(
        &self,
        database: &Database,
        queue: Option<&str>,
        visit: impl FnMut(JobKey<'_>, Option<Job<W>>),
    ) -> Result<()> {
        self.for_each(database, &self.tables.pending, queue, visit).await
    }

    /// Each queue's come oldest first.
    pub(crate) async fn for_each_given_up(
        &self,
        database: &Database,
        queue: Option<&str>,
        visit: impl FnMut(JobKey<'_>, Option<Job<W>>),
    ) -> Result<()> {
        self.for_each(database, &self.tables.given_up, queue, visit).await
    }

    async fn for_each(
        &self,
        database: &Database,
        table: &Table<String>,
        queue: Option<&str>,
        mut visit: impl FnMut(JobKey<'_>, Option<Job<W>>),
    ) -> Result<()> {
        let visit_row = |key: &str, text: String| {
            if let Some(key) = self.parse_key(key) {
                visit(key, serde_json::from_str(&text).ok());
            }
        };
        database.for_each_row(table, &self.prefix_of(queue), visit_row).await
    }

    pub(crate) async fn for_each_queue(
        &self,
        database: &Database,
        mut visit: impl FnMut(&str, QueueState),
    ) -> Result<()> {
        let prefix = self.prefix_of(None);
        let visit_row = |key: &str, text: String| visit(&key[prefix.len()..], QueueState::parse(&text));
        database.for_each_row(&self.tables.queues, &prefix, visit_row).await
    }

    /// Makes every job due now, and says how many given-up ones that has brought back.
    pub(crate) async fn retry(&self, database: &Database, queue: Option<&str>) -> Result<usize> {
        let mut queues = BTreeSet::new();
        self.for_each_pending(database, queue, |key, _| _ = queues.insert(key.queue.to_owned())).await?;
        self.for_each_queue(database, |name, _| _ = queues.insert(name.to_owned())).await?;
        // The states come first. A worker then either sees the retry, or has written its jobs before they are moved.
        let named = queues.iter().filter(|name| queue.is_none_or(|queue| queue == *name));
        let resumes =
            named.map(|name| ResumeQueue { table: self.tables.queues.id, key: self.prefixed(name) });
        for outcome in database.write_all(resumes.collect()).await {
            outcome?;
        }

        let now = database.now();
        let extend = |job: &mut Job<W>| {
            job.expires_at_nanos = job.expires_at_nanos.max((now + SECOND_CHANCE).unix_nanos());
            true
        };
        self.make_due(database, &self.tables.pending, queue, |time, job| time > now && extend(job)).await?;
        self.requeue_given_up(database, queue, extend).await
    }

    /// Brings back the given-up jobs for which `prepare` gives true, and says how many those were.
    pub(crate) async fn requeue_given_up(
        &self,
        database: &Database,
        queue: Option<&str>,
        prepare: impl Fn(&mut Job<W>) -> bool,
    ) -> Result<usize> {
        self.make_due(database, &self.tables.given_up, queue, |_, job| prepare(job)).await
    }

    async fn make_due(
        &self,
        database: &Database,
        table: &Table<String>,
        queue: Option<&str>,
        prepare: impl Fn(Time, &mut Job<W>) -> bool,
    ) -> Result<usize> {
        let now = database.now();
        let update = |row_key: &str, text: String| {
            let (Some(key), Ok(mut job)) = (self.parse_key(row_key), serde_json::from_str(&text)) else {
                return Vec::new();
            };
            if !prepare(key.time, &mut job) {
                return Vec::new();
            }
            vec![table.remove(row_key), self.enqueue(key.queue, &job, now)]
        };
        database.update_rows(table, &self.prefix_of(queue), update).await
    }

    pub(super) async fn forget_old(&self, database: &Database) -> Result<()> {
        let (JobTables { given_up, queues, .. }, oldest) = (&self.tables, database.now() - RETENTION);
        let old_job =
            |key: &str, _| Vec::from_iter((JobKey::parse(key).time < oldest).then(|| given_up.remove(key)));
        database.update_rows(given_up, &self.prefix_of(None), old_job).await?;
        let old_queue = |key: &str, text: String| {
            let is_old = QueueState::parse(&text).updated_at_nanos < oldest.unix_nanos();
            Vec::from_iter(is_old.then(|| queues.remove(key)))
        };
        database.update_rows(queues, &self.prefix_of(None), old_queue).await.map(drop)
    }
}

struct ResumeQueue {
    table: TableId,
    key: String,
}

impl Mutation for ResumeQueue {
    type Output = ();

    async fn decide(&self, mut view: View<'_>) -> Result<Plan> {
        let stored = view.snapshot.row(self.table, &self.key).await?;
        let mut state = stored.as_deref().map(QueueState::parse).unwrap_or_default();
        (state.paused_until_nanos, state.retries) = (0, state.retries.wrapping_add(1));
        let value = Some(json!(state).to_string());
        Ok(Plan::apply(vec![Effect::SetRow { table: self.table, key: self.key.clone(), value }]))
    }
}
