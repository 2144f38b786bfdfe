//! The job that a pending removal leaves behind.

use precast_protocol::Time;
use precast_store::Effect;
use serde::{Deserialize, Serialize};

use crate::engine::{Job, JobKind, PENDING_REMOVALS, PendingRemoval, RemovalScope};

pub(crate) const CLEANUPS: JobKind<Cleanup> = JobKind::new("cleanup");

/// All share one queue, so that other writes wait for one step at most.
const QUEUE: &str = "all";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Cleanup {
    pub(super) scope: RemovalScope,
}

/// The effects that hide what is left of a removal, and have a job remove it.
pub(super) fn defer_removal(pending: &PendingRemoval, now: Time) -> [Effect; 2] {
    let key = pending.scope.row_key();
    let job = Job::new(key.clone(), Cleanup { scope: pending.scope.clone() }, Time::MAX);
    [PENDING_REMOVALS.put(&key, pending), CLEANUPS.enqueue(QUEUE, &job, now)]
}
