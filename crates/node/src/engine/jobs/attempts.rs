//! Records how attempts have ended.
//!
//! An attempt takes seconds, in which the operator may ask for a retry. So the queue's state is read again in the
//! transaction, and is not written from what the worker read before.

use precast_protocol::Time;
use precast_store::Effect;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use super::{
    handler::JobOutcome,
    job::{Job, JobKey, QueueState, backoff},
    kind::JobKind,
};
use crate::{
    base::Result,
    engine::{
        mutation::{Mutation, Plan},
        view::View,
    },
};

pub(super) struct Attempt<W> {
    /// The job's row as it was read.
    pub(super) key: String,
    pub(super) text: String,
    /// `None` if that does not parse.
    pub(super) job: Option<Job<W>>,
    pub(super) outcome: JobOutcome,
    pub(super) ended_at: Time,
}

pub(super) struct RecordAttempts<W> {
    pub(super) kind: JobKind<W>,
    pub(super) queue: String,
    /// The state's [`QueueState::retries`] before the attempts.
    pub(super) retries: u32,
    pub(super) attempts: Vec<Attempt<W>>,
}

impl<W: Serialize + DeserializeOwned + Clone + Send + Sync + 'static> Mutation for RecordAttempts<W> {
    type Output = ();

    async fn decide(&self, mut view: View<'_>) -> Result<Plan> {
        let pending = &self.kind.tables.pending;
        let mut state = self.kind.state(&mut *view.snapshot, &self.queue).await?;
        let (was_retried, mut effects) = (state.retries != self.retries, Vec::new());
        for attempt in &self.attempts {
            self.update_state(&mut state, attempt);
            if matches!(attempt.outcome, JobOutcome::HoldQueue(..)) {
                continue;
            }
            effects.push(pending.remove(&attempt.key));
            // A job that has been moved meanwhile must not be written a second time.
            if let Some(next_row) = self.next_row(attempt, was_retried)
                && pending.contains(&mut *view.snapshot, &attempt.key).await?
            {
                effects.push(next_row);
            }
        }
        if was_retried {
            state.paused_until_nanos = 0;
        }
        state.updated_at_nanos = view.now.unix_nanos();
        effects.push(self.kind.put_state(&self.queue, &state));
        Ok(Plan::apply(effects))
    }
}

impl<W: Serialize + DeserializeOwned + Clone> RecordAttempts<W> {
    fn update_state(&self, state: &mut QueueState, Attempt { outcome, ended_at, .. }: &Attempt<W>) {
        // In one batch, a part can succeed after an earlier one has paused the queue.
        let is_paused = state.paused_until_nanos > ended_at.unix_nanos();
        match outcome {
            JobOutcome::Done if is_paused => state.succeeded_at_nanos = Some(ended_at.unix_nanos()),
            JobOutcome::Retry(..) if is_paused => {}
            JobOutcome::Done => {
                (state.failures, state.error) = (0, None);
                state.succeeded_at_nanos = Some(ended_at.unix_nanos());
            }
            JobOutcome::Retry(..) => (state.failures, state.error) = (0, None),
            JobOutcome::PauseQueue(reason, asked) | JobOutcome::HoldQueue(reason, asked) => {
                if state.failures == 0 {
                    tracing::warn!(kind = self.kind.name, queue = self.queue, ?reason, "queue paused");
                }
                state.paused_until_nanos = (*ended_at + backoff(state.failures, *asked)).unix_nanos();
                state.is_pause_asked_for = asked.is_some();
                (state.failures, state.error) = (state.failures.saturating_add(1), Some(reason.clone()));
            }
            _ => {}
        }
    }

    /// Where the job goes now, if anywhere.
    fn next_row(&self, attempt: &Attempt<W>, was_retried: bool) -> Option<Effect> {
        let (kind, now) = (&self.kind, attempt.ended_at);
        let give_up = |text: &String| {
            kind.tables.given_up.put(&kind.row_key(&self.queue, now, JobKey::parse(&attempt.key).id), text)
        };
        let Some(mut job) = attempt.job.clone() else { return Some(give_up(&attempt.text)) };
        let (reason, asked) = match &attempt.outcome {
            JobOutcome::Done | JobOutcome::Obsolete | JobOutcome::Unfinished | JobOutcome::HoldQueue(..) => {
                return None;
            }
            JobOutcome::Moved(queue) => return Some(kind.enqueue(queue, &job, now)),
            JobOutcome::GiveUp(reason) => {
                job.error = Some(reason.clone());
                return Some(give_up(&json!(job).to_string()));
            }
            JobOutcome::Retry(reason, asked) => (reason, *asked),
            JobOutcome::PauseQueue(reason, _) => (reason, None),
        };
        let due = if was_retried { now } else { now + backoff(job.attempts, asked) };
        (job.attempts, job.error) = (job.attempts.saturating_add(1), Some(reason.clone()));
        Some(kind.enqueue(&self.queue, &job, due))
    }
}
