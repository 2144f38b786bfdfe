//! Works through what is due in one queue.

use std::time::{Duration, Instant};

use futures_util::FutureExt;
use precast_protocol::Time;
use tracing::Instrument;

use super::{
    attempts::{Attempt, RecordAttempts},
    handler::{JobHandler, JobOutcome},
    job::{Job, JobKey},
};
use crate::{
    base::{Error, Result},
    engine::database::Database,
};

/// Outcomes are recorded after this long at the latest.
const TIME_PER_WRITE: Duration = Duration::from_secs(1);

const LEASE_RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// Runs some of what is due, and says when the queue next needs a turn.
pub(super) async fn take_turn<H: JobHandler>(
    database: &Database,
    handler: &H,
    queue: &str,
) -> Result<Option<Time>> {
    let due = {
        let mut snapshot = database.raw_snapshot().await?;
        let Some((key, _)) = H::KIND.first_rows(&mut *snapshot, queue, 1).await?.pop() else {
            return Ok(None);
        };
        H::KIND.state(&mut *snapshot, queue).await?.due(&key)
    };
    if due > database.now() {
        return Ok(Some(due));
    }
    // Two replicas at once could let a job overtake an earlier one.
    let lease = H::KIND.prefixed(queue);
    if !database.lease(&lease).await? {
        return Ok(Some(database.now() + LEASE_RETRY_INTERVAL));
    }
    let ran = run_due_jobs(database, handler, queue).await;
    database.release(&lease).await?;
    ran.map(|()| Some(Time::MIN))
}

async fn run_due_jobs<H: JobHandler>(database: &Database, handler: &H, queue: &str) -> Result<()> {
    let (state, rows) = {
        let mut snapshot = database.raw_snapshot().await?;
        (
            H::KIND.state(&mut *snapshot, queue).await?,
            H::KIND.first_rows(&mut *snapshot, queue, H::JOBS_PER_WRITE).await?,
        )
    };
    let due = rows.into_iter().take_while(|(key, _)| state.due(key) <= database.now());
    let attempts = attempt_some(database, handler, queue, due.collect(), state.failures > 0).await?;
    if attempts.is_empty() {
        return Ok(());
    }
    let reason_given_up = |attempt: &Attempt<H::Work>| match &attempt.outcome {
        JobOutcome::GiveUp(reason) => Some(reason.clone()),
        _ => None,
    };
    let reasons: Vec<String> = attempts.iter().filter_map(reason_given_up).collect();
    database
        .write(RecordAttempts { kind: H::KIND, queue: queue.to_owned(), retries: state.retries, attempts })
        .await?;
    if reasons.is_empty() { Ok(()) } else { handler.after_giving_up(queue, &reasons).await }
}

/// Fails only if the store is away. After a pause, one job shows whether the others are worth running.
async fn attempt_some<H: JobHandler>(
    database: &Database,
    handler: &H,
    queue: &str,
    due: Vec<(String, String)>,
    was_paused: bool,
) -> Result<Vec<Attempt<H::Work>>> {
    let span_of =
        |key: &str| tracing::info_span!("job", kind = H::KIND.name, queue, id = ?JobKey::parse(key).id);
    let (mut rows, mut jobs, mut attempts) = (Vec::new(), Vec::new(), Vec::new());
    for (key, text) in due {
        match serde_json::from_str::<Job<H::Work>>(&text) {
            Ok(job) => {
                rows.push((key, text));
                jobs.push(job);
            }
            Err(error) => {
                span_of(&key).in_scope(|| tracing::error!(%error, "job given up, since it does not parse"));
                let outcome = JobOutcome::GiveUp(error.to_string());
                attempts.push(Attempt { key, text, job: None, outcome, ended_at: database.now() });
            }
        }
    }

    let (began, mut next, mut is_over, mut is_paused) = (Instant::now(), 0, false, false);
    while next < jobs.len() && !is_over && !is_paused && began.elapsed() <= TIME_PER_WRITE {
        let offered = if was_paused && next == 0 { &jobs[..1] } else { &jobs[next..] };
        let ran =
            Error::catch_panic(handler.run_first(queue, offered).map(Ok)).instrument(span_of(&rows[next].0));
        for result in ran.await.unwrap_or_else(|error| vec![Err(error)]) {
            let ((key, text), job) = (std::mem::take(&mut rows[next]), &jobs[next]);
            let outcome = span_of(&key).in_scope(|| settle(job, result, database.now()))?;
            next += 1;
            // Jobs that have run together pause their queue once.
            if matches!(outcome, JobOutcome::Unfinished) || (is_paused && outcome.stops_queue()) {
                is_over = true;
                continue;
            }
            is_paused |= outcome.stops_queue();
            attempts.push(Attempt { key, text, job: Some(job.clone()), outcome, ended_at: database.now() });
        }
    }
    Ok(attempts)
}

/// What a handler's result means for its job. Fails only if the store is away.
fn settle<W>(job: &Job<W>, result: Result<JobOutcome>, now: Time) -> Result<JobOutcome> {
    let outcome = match result {
        Ok(outcome) => outcome,
        Err(error @ Error::StoreAway(_)) => return Err(error),
        Err(error) => {
            error.log("job failed");
            JobOutcome::Retry(error.to_string(), None)
        }
    };
    let outcome = match outcome {
        JobOutcome::Retry(reason, _) if job.has_expired(now) => JobOutcome::GiveUp(reason),
        outcome => outcome,
    };
    match &outcome {
        JobOutcome::GiveUp(reason) => tracing::info!(?reason, "job given up"),
        JobOutcome::Retry(reason, _)
        | JobOutcome::PauseQueue(reason, _)
        | JobOutcome::HoldQueue(reason, _) => {
            tracing::debug!(?reason, "job postponed")
        }
        _ => {}
    }
    Ok(outcome)
}
