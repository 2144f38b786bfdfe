//! Works through what is due in one queue.

use std::time::{Duration, Instant};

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

/// Outcomes are recorded after this many jobs or this long. After a kill those jobs run again.
const JOBS_PER_WRITE: usize = 32;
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
    if !database.store.lease(&lease).await? {
        return Ok(Some(database.now() + LEASE_RETRY_INTERVAL));
    }
    let ran = run_due_jobs(database, handler, queue).await;
    database.store.release(&lease).await?;
    ran.map(|()| Some(Time::MIN))
}

async fn run_due_jobs<H: JobHandler>(database: &Database, handler: &H, queue: &str) -> Result<()> {
    let (state, rows) = {
        let mut snapshot = database.raw_snapshot().await?;
        (
            H::KIND.state(&mut *snapshot, queue).await?,
            H::KIND.first_rows(&mut *snapshot, queue, JOBS_PER_WRITE).await?,
        )
    };
    let (began, mut attempts) = (Instant::now(), Vec::new());
    for (key, text) in rows {
        if state.due(&key) > database.now() || began.elapsed() > TIME_PER_WRITE {
            break;
        }
        let span = tracing::info_span!("job", kind = H::KIND.name, queue, id = ?JobKey::parse(&key).id);
        let (job, outcome) = attempt(database, handler, queue, &text).instrument(span).await?;
        let is_last = matches!(outcome, JobOutcome::PauseQueue(..) | JobOutcome::Unfinished);
        if !matches!(outcome, JobOutcome::Unfinished) {
            attempts.push(Attempt { key, text, job, outcome, ended_at: database.now() });
        }
        if is_last {
            break;
        }
    }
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

/// Fails only if the store is away. The job is `None` if it does not parse.
async fn attempt<H: JobHandler>(
    database: &Database,
    handler: &H,
    queue: &str,
    text: &str,
) -> Result<(Option<Job<H::Work>>, JobOutcome)> {
    let job: Job<H::Work> = match serde_json::from_str(text) {
        Ok(job) => job,
        Err(error) => {
            tracing::error!(%error, "job given up, since it does not parse");
            return Ok((None, JobOutcome::GiveUp(error.to_string())));
        }
    };
    let outcome = match Error::catch_panic(handler.run(queue, &job)).await {
        Ok(JobOutcome::Retry(reason, _)) if job.has_expired(database.now()) => JobOutcome::GiveUp(reason),
        Ok(outcome) => outcome,
        Err(error @ Error::StoreAway(_)) => return Err(error),
        Err(error) => {
            error.log("job failed");
            let reason = error.to_string();
            if job.has_expired(database.now()) {
                JobOutcome::GiveUp(reason)
            } else {
                JobOutcome::Retry(reason, None)
            }
        }
    };
    match &outcome {
        JobOutcome::GiveUp(reason) => tracing::info!(?reason, "job given up"),
        JobOutcome::Retry(reason, _) | JobOutcome::PauseQueue(reason, _) => {
            tracing::debug!(?reason, "job postponed")
        }
        _ => {}
    }
    Ok((Some(job), outcome))
}
