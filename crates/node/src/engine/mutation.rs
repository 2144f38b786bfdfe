//! The one interface for writing.

use precast_store::{Effect, Snapshot};

use super::{announcement::Announcement, retirements::Retirement, view::View};
use crate::base::Result;

/// Anything that writes. [`Database::write`](super::Database::write) runs it.
pub(crate) trait Mutation: Send + Sync + 'static {
    /// What its caller gets once the plan is on disk.
    type Output: Send + 'static;

    /// Says what is to change, given the open transaction.
    ///
    /// All other writes wait for this, so anything costly is done beforehand. It may be called several times, and its
    /// plan may be thrown away, so it must change nothing itself.
    async fn decide(&self, view: View<'_>) -> Result<Plan<Self::Output>>;

    /// Reads what [`Self::decide`] is likely to, so that a store with round trips can fetch that for many mutations at once.
    ///
    /// It is called a few times, and `preview` gives only what the earlier calls have asked for. Leaving something out
    /// costs a round trip, and changes no result.
    async fn prefetch(&self, _preview: &mut dyn Snapshot) -> Result<()> {
        Ok(())
    }
}

/// What a mutation changes. It is applied whole or not at all.
#[derive(Default)]
pub(crate) struct Plan<T = ()> {
    pub(crate) effects: Vec<Effect>,
    /// What realtime subscribers are told.
    pub(crate) events: Vec<Announcement>,
    /// The records that stay as they are, and have become hidden or visible.
    pub(crate) visibility_changes: Vec<Retirement>,
    pub(crate) output: T,
    /// The plan only clears the way, as a step of a pending removal does. Other writes get a turn, and then the mutation is decided again.
    pub(crate) is_preparatory: bool,
}

impl<T: Default> Plan<T> {
    pub(crate) fn apply(effects: Vec<Effect>) -> Self {
        Self { effects, ..Self::default() }
    }
}

/// What a mutation did, now that it is on disk.
pub(crate) struct Outcome<T = ()> {
    /// False if it had no effects.
    pub(crate) is_applied: bool,
    pub(crate) output: T,
}

/// Effects that depend on nothing in the store.
impl Mutation for Vec<Effect> {
    type Output = ();

    async fn decide(&self, _: View<'_>) -> Result<Plan> {
        Ok(Plan::apply(self.clone()))
    }
}
