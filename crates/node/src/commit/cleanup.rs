//! Carries out large removals in bounded steps: a whole namespace, when its owner closes the account or moves away,
//! and the associations of a deleted record.

use std::time::{Duration, Instant};

use precast_protocol::{Order, Time};
use precast_store::{Effect, Listing, Position, Set};

use super::{
    cleanup_job::{CLEANUPS, Cleanup, defer_removal},
    decision::{Decision, Remarks},
    removal::{ASSOCIATIONS_PER_STEP, Removal},
};
use crate::{
    access::{AccessControl, AccessView, Requester},
    base::Result,
    engine::{
        Job, JobHandler, JobKind, JobOutcome, Mutation, PENDING_REMOVALS, PendingRemoval, Plan, RemovalScope,
        View, is_withdrawable,
    },
};

/// A step looks at this many entries of a namespace, and ends early once it has removed this many documents.
const ENTRIES_PER_STEP: usize = 128;
const DOCUMENTS_PER_STEP: usize = 128;

/// Well within the lease on the job's queue.
const TIME_PER_ATTEMPT: Duration = Duration::from_secs(1);

/// Readers see all of it go at once, so no record is left without the ancestor that protects it.
pub(crate) async fn withdraw_namespace(
    view: &mut AccessView<'_>,
    ccid: &str,
    requester: &Requester,
) -> Result<Decision> {
    let mut pending = PendingRemoval {
        scope: RemovalScope::Namespace(ccid.to_owned()),
        is_withdrawal: true,
        // The posts of someone who has moved live on at the new server, and so stay in timelines.
        removes_references: view.names_us(ccid).await?,
        requester: requester.facts().clone(),
        next_nanos: 0,
    };
    let (mut decision, is_done) = take_step(view, &mut pending).await?;
    if !is_done {
        decision.effects.extend(defer_removal(&pending, view.now));
    }
    Ok(decision)
}

/// Deletes and locks at the new home never reach this server, so it must stop showing its copy (CIP-3 §3.1).
pub(crate) async fn withdraw_if_moved(view: &mut AccessView<'_>, ccid: &str) -> Result<Vec<Effect>> {
    if !view.has_moved_away(ccid).await? {
        return Ok(Vec::new());
    }
    // The requester matters only for References in timelines, and those stay.
    Ok(withdraw_namespace(view, ccid, &Requester::guest()).await?.effects)
}

/// For a write into a namespace that may still be being withdrawn. See [`finish_first`].
pub(crate) async fn finish_withdrawal_first(
    view: &mut AccessView<'_>,
    ccid: &str,
) -> Result<Option<Decision>> {
    finish_first(view, &RemovalScope::Namespace(ccid.to_owned())).await
}

/// The next step of a removal, if one is pending. A write that the removal would take along gives this as its
/// decision, and is decided again afterwards.
pub(super) async fn finish_first(
    view: &mut AccessView<'_>,
    scope: &RemovalScope,
) -> Result<Option<Decision>> {
    let key = scope.row_key();
    let Some(mut pending) = PENDING_REMOVALS.get(&mut *view.snapshot, &key).await? else { return Ok(None) };
    let (mut decision, is_done) = Box::pin(take_step(view, &mut pending)).await?;
    decision.effects.push(if is_done {
        PENDING_REMOVALS.remove(&key)
    } else {
        PENDING_REMOVALS.put(&key, &pending)
    });
    decision.is_preparatory = true;
    Ok(Some(decision))
}

/// Moves `pending` on, and says whether this step is the last.
async fn take_step(view: &mut AccessView<'_>, pending: &mut PendingRemoval) -> Result<(Decision, bool)> {
    let requester = Requester::from_facts(pending.requester.clone());
    let mut removal = Removal::continuing(pending, &requester);
    let listing = match &pending.scope {
        RemovalScope::Namespace(ccid) => Listing {
            since: Position::first_at(Time::from_unix_nanos(pending.next_nanos)),
            ..Listing::first(Set::Log(Some(ccid)), Order::Asc, ENTRIES_PER_STEP)
        },
        RemovalScope::Associations(key) => {
            Listing::first(Set::Associations(key, None), Order::Asc, ASSOCIATIONS_PER_STEP)
        }
    };
    let entries = view.snapshot.list(&listing).await?;
    let (mut is_done, mut next_nanos) = (entries.len() < listing.limit, pending.next_nanos);
    for entry in &entries {
        if removal.document_count() >= DOCUMENTS_PER_STEP {
            is_done = false;
            break;
        }
        match &pending.scope {
            RemovalScope::Associations(_) => removal.remove_orphan(view, entry).await?,
            RemovalScope::Namespace(_) if is_withdrawable(entry) => {
                removal.remove(view, std::slice::from_ref(entry)).await?
            }
            RemovalScope::Namespace(_) => {}
        }
        next_nanos = (entry.received_at + Duration::from_micros(1)).unix_nanos();
    }
    let mut decision = removal.finish();
    if !pending.removes_references {
        decision.events.clear();
    }
    pending.next_nanos = next_nanos;
    Ok((decision, is_done))
}

/// Runs the cleanup jobs.
pub(crate) struct CleanupWorker(pub(crate) AccessControl);

impl CleanupWorker {
    /// Says whether there was a step to take.
    pub(crate) async fn step(&self, scope: &RemovalScope) -> Result<bool> {
        let step = CleanupStep { access: self.0.clone(), scope: scope.clone() };
        Ok(self.0.database.write(step).await?.is_applied)
    }
}

impl JobHandler for CleanupWorker {
    type Work = Cleanup;

    const KIND: JobKind<Cleanup> = CLEANUPS;

    async fn run(&self, _: &str, job: &Job<Cleanup>) -> Result<JobOutcome> {
        let began = Instant::now();
        while self.step(&job.work.scope).await? {
            if began.elapsed() > TIME_PER_ATTEMPT {
                return Ok(JobOutcome::Unfinished);
            }
        }
        Ok(JobOutcome::Done)
    }
}

struct CleanupStep {
    access: AccessControl,
    scope: RemovalScope,
}

impl Mutation for CleanupStep {
    type Output = Remarks;

    async fn decide(&self, view: View<'_>) -> Result<Plan<Remarks>> {
        let step = finish_first(&mut self.access.view(view), &self.scope).await?.unwrap_or_default();
        Ok(Plan { is_preparatory: false, ..step.into_plan() })
    }
}
