//! Recording what an answer rests on, and checking that again for another request.

use std::sync::atomic::Ordering::Relaxed;

use precast_policy::Verdict;

use super::{
    basis::{Basis, BasisSlot, Judgement, Judgements},
    control::{AccessControl, AccessRead},
    requester::Requester,
    view::AccessView,
};
use crate::{base::Result, engine::Revision};

impl AccessControl {
    /// As [`Self::read`], and leaves the answer's basis in `slot`.
    ///
    /// Wherever `read` goes by anything but the snapshot and verdicts, such as the requester's CCID, the clock or another
    /// host, it has to call [`AccessView::forget_basis`].
    pub(crate) async fn read_shareable<R: AccessRead>(&self, slot: &BasisSlot, read: R) -> Result<R::Answer> {
        self.read(Recorded(slot, read)).await
    }

    pub(crate) fn is_unchanged(&self, basis: &Basis, revision: Revision) -> bool {
        self.database.revisions.holds(&basis.dependencies, revision)
    }

    /// `revision` is the store's, from some time since the request came.
    pub(crate) async fn still_holds(
        &self,
        basis: &Basis,
        requester: &Requester,
        revision: Revision,
    ) -> Result<bool> {
        Ok(self.is_unchanged(basis, revision)
            && (basis.judgements.families.is_empty()
                || Box::pin(self.read_from_caches(revision, Recheck { control: self, basis, requester }))
                    .await?))
    }
}

struct Recorded<'a, R>(&'a BasisSlot, R);

impl<R: AccessRead> AccessRead for Recorded<'_, R> {
    type Answer = R::Answer;

    async fn run(&self, view: &mut AccessView<'_>) -> Result<R::Answer> {
        let Self(slot, read) = self;
        if slot.is_wanted() {
            view.record_reads();
            view.judgements = Some(Judgements::default());
        }
        let answer = read.run(view).await;
        let found = view.judgements.take().filter(|_| answer.is_ok()).zip(view.dependencies());
        slot.set(found.map(|(judgements, dependencies)| Basis { dependencies, judgements }));
        answer
    }
}

struct Recheck<'a> {
    control: &'a AccessControl,
    basis: &'a Basis,
    requester: &'a Requester,
}

impl AccessRead for Recheck<'_> {
    type Answer = bool;

    async fn run(&self, view: &mut AccessView<'_>) -> Result<bool> {
        let Judgements { families, refusals } = &self.basis.judgements;
        // A second try has a later snapshot, and its policies must not judge rows that have changed since.
        if !view.revision.is_some_and(|revision| self.control.is_unchanged(self.basis, revision)) {
            return Ok(false);
        }
        let cases = Vec::from_iter(families.iter().map(Judgement::case));
        let rulings = view.evaluate_each(self.requester, cases.iter().collect()).await?;
        let holds = families.iter().zip(rulings).all(|(judgement, ruling)| {
            ruling.is_general && judgement.is_permitted == (ruling.verdict == Verdict::Permitted)
        });
        if holds && *refusals > 0 && !view.is_waiting() {
            view.caches.refusals.fetch_add(*refusals, Relaxed);
        }
        Ok(holds)
    }
}
