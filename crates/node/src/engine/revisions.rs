//! Tells whether something that was read from the store still holds.
//!
//! Every snapshot has a revision, and can say which scopes have changed since an earlier one. This process notes the
//! revision of each scope's last change. So checking a cached value takes a look at that note for each of its scopes,
//! and a write empties no cache that it has nothing to do with.

use std::sync::atomic::{
    AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};

use precast_store::{Scope, Snapshot};

use super::shared_tables::{HIDDEN_ID, PENDING_REMOVALS_ID};
use crate::base::Result;

/// These change what any read gives, so nothing has to name them as its dependencies.
const SCOPES_OF_EVERYTHING: [Scope; 2] = [Scope::table(HIDDEN_ID), Scope::table(PENDING_REMOVALS_ID)];

/// A state of the store, up to which this process knows of every change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Revision(u64);

/// What a value was read from.
pub(crate) struct Dependencies {
    revision: Revision,
    scopes: Box<[Scope]>,
}

impl Dependencies {
    pub(crate) fn new(revision: Revision, scopes: impl IntoIterator<Item = Scope>) -> Self {
        let mut scopes = Vec::from_iter(scopes);
        scopes.sort_unstable();
        scopes.dedup();
        Self { revision, scopes: scopes.into() }
    }

    pub(crate) fn weight_bytes(&self) -> usize {
        size_of_val(&*self.scopes)
    }
}

pub(crate) struct RevisionTracker {
    /// Every change up to this revision has been noted.
    latest: AtomicU64,
    everything_changed_at: AtomicU64,
    changed_at: Box<[AtomicU64]>,
}

impl RevisionTracker {
    pub(super) fn new() -> Self {
        let changed_at = (0..Scope::COUNT).map(|_| AtomicU64::new(0)).collect();
        Self { latest: 0.into(), everything_changed_at: 0.into(), changed_at }
    }

    pub(crate) fn latest(&self) -> Revision {
        Revision(self.latest.load(Acquire))
    }

    /// The store's revision `number`, unless there is catching up to do. `before` is the latest from before it was read.
    pub(super) fn known(&self, before: Revision, number: u64) -> Option<Revision> {
        Some(Revision(number)).filter(|revision| (before..=self.latest()).contains(revision))
    }

    /// Notes what has changed up to a snapshot. `before` is the latest revision from before that was opened. A snapshot
    /// that is older still is of a database that has been restored, and can use no cache.
    pub(super) async fn catch_up(
        &self,
        before: Revision,
        snapshot: &mut dyn Snapshot,
    ) -> Result<Option<Revision>> {
        let Revision(latest) = self.latest();
        let Some(number) = snapshot.revision().filter(|number| *number >= before.0) else { return Ok(None) };
        if number > latest {
            self.note(number, snapshot.changed_since(latest).await?.as_deref());
        }
        Ok(Some(Revision(number)))
    }

    /// Whether reading again at `revision` would give the same. That may be earlier than the first read, or later.
    pub(crate) fn holds(&self, dependencies: &Dependencies, revision: Revision) -> bool {
        let Revision(earlier) = revision.min(dependencies.revision);
        let mut changes = dependencies.scopes.iter().map(|scope| &self.changed_at[scope.index()]);
        self.everything_changed_at.load(Relaxed) <= earlier && changes.all(|at| at.load(Relaxed) <= earlier)
    }

    fn note(&self, number: u64, scopes: Option<&[Scope]>) {
        match scopes.filter(|scopes| !SCOPES_OF_EVERYTHING.iter().any(|scope| scopes.contains(scope))) {
            Some(scopes) => {
                scopes.iter().for_each(|scope| _ = self.changed_at[scope.index()].fetch_max(number, Relaxed))
            }
            None => _ = self.everything_changed_at.fetch_max(number, Relaxed),
        }
        self.latest.fetch_max(number, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_holds_between_the_changes_of_its_own_scopes() {
        let (tracker, own, other) = (RevisionTracker::new(), Scope::key("own"), Scope::key("other"));
        for (number, scope) in [(1, other), (2, own), (3, other), (4, other)] {
            tracker.note(number, Some(&[scope]));
        }
        let holds = |read_at, asked_at| {
            tracker.holds(&Dependencies::new(Revision(read_at), [own]), Revision(asked_at))
        };
        assert_eq!([holds(2, 4), holds(4, 2), holds(1, 4), holds(4, 1)], [true, true, false, false]);

        tracker.note(5, Some(&[Scope::table(HIDDEN_ID)]));
        assert_eq!([holds(4, 5), holds(5, 5)], [false, true]);
        tracker.note(6, None);
        assert!(!holds(5, 6));
    }

    #[test]
    fn a_store_that_has_gone_back_has_no_known_revision() {
        let tracker = RevisionTracker::new();
        tracker.note(5, None);
        assert_eq!(
            [3, 4, 5, 6].map(|number| tracker.known(Revision(4), number).is_some()),
            [false, true, true, false]
        );
    }
}
