//! Takes documents away together with what hangs on them: their associations, and the References that
//! distribution made to either (CIP-4 §6.1).

use std::collections::HashSet;

use precast_policy::Verdict;
use precast_protocol::{Cdid, Order, Time};
use precast_store::{Effect, Entry, Listing, Name, Role, Set, Status};

use super::{cleanup_job::defer_removal, decision::Decision};
use crate::{
    access::{AccessView, Permission, Requester},
    base::Result,
    engine::{Announcement, PendingRemoval, RemovalScope, View},
};

/// A record's associations go in its own transaction up to this many, and beyond that in steps.
pub(super) const ASSOCIATIONS_PER_STEP: usize = 64;

/// Every reader holds the pending removals in memory, so one range delete may add only this many.
const MAX_DEFERRED_RECORDS: usize = 256;

pub(super) struct Removal<'a> {
    requester: &'a Requester,
    status: Status,
    /// Whether References in timelines go too.
    removes_references: bool,
    /// A namespace that is being withdrawn. Its associations are reached through its log.
    withdrawn_namespace: Option<&'a str>,
    /// How many more records may leave their associations to a job.
    pub(super) deferrals_left: usize,
    /// A range can hold a timeline and the posts that are in it.
    taken: HashSet<Cdid>,
    decision: Decision,
}

impl<'a> Removal<'a> {
    pub(super) fn new(requester: &'a Requester, status: Status) -> Self {
        Self {
            requester,
            status,
            removes_references: true,
            withdrawn_namespace: None,
            deferrals_left: MAX_DEFERRED_RECORDS,
            taken: HashSet::new(),
            decision: Decision::default(),
        }
    }

    /// For one step of a pending removal.
    pub(super) fn continuing(pending: &'a PendingRemoval, requester: &'a Requester) -> Self {
        let withdrawn_namespace = match &pending.scope {
            RemovalScope::Namespace(ccid) => Some(ccid.as_str()),
            RemovalScope::Associations(_) => None,
        };
        Self {
            removes_references: pending.removes_references,
            withdrawn_namespace,
            ..Self::new(requester, pending.status())
        }
    }

    pub(super) fn document_count(&self) -> usize {
        self.taken.len()
    }

    /// The caller has made sure that the requester may remove these.
    pub(super) async fn remove(&mut self, view: &mut AccessView<'_>, entries: &[Entry]) -> Result<()> {
        for entry in entries {
            if let Role::Association(association) = &entry.role
                && !self.taken.contains(&entry.cdid)
                // In a withdrawal its target goes too, and subscribers are told of that.
                && self.withdrawn_namespace.is_none()
                && let Some(target) = view.snapshot.entry(Name::Record(&association.target)).await?
            {
                self.decision.events.extend(Announcement::unassociated(entry, &target, view.now));
            }
            self.take(view, entry).await?;
            self.remove_references_to(view, entry, |_| true).await?;
        }
        Ok(())
    }

    /// Removes the generated References to `target` from the destinations that `is_removed_from` picks. One that the
    /// requester may not delete stays.
    pub(super) async fn remove_references_to(
        &mut self,
        view: &mut AccessView<'_>,
        target: &Entry,
        is_removed_from: impl Fn(&String) -> bool,
    ) -> Result<()> {
        // An earlier version shares its rows with the current one.
        if !self.removes_references || target.distributes().is_empty() || target.status != Status::Current {
            return Ok(());
        }
        let destinations = target
            .distributes()
            .iter()
            .filter(|destination| is_removed_from(destination))
            .map(String::as_str)
            .collect();
        let rows = references_to(view, &target.href(), target.cdid, destinations).await?;
        self.remove_references(view, &rows).await
    }

    /// Removes those of a timeline's rows that the requester may delete.
    pub(super) async fn remove_references(
        &mut self,
        view: &mut AccessView<'_>,
        rows: &[Entry],
    ) -> Result<()> {
        let verdicts = view
            .authorize_stored(self.requester, Permission::Delete, &rows.iter().collect::<Vec<_>>())
            .await?;
        for (row, _) in rows.iter().zip(verdicts).filter(|(_, verdict)| *verdict == Verdict::Permitted) {
            Box::pin(self.take(view, row)).await?;
        }
        Ok(())
    }

    /// A record that is written at the same key later starts with no associations.
    async fn take(&mut self, view: &mut AccessView<'_>, entry: &Entry) -> Result<()> {
        let empties_key = self.retire(view, entry) && entry.status == Status::Current;
        let Some(record) = entry.record().filter(|_| empties_key) else { return Ok(()) };
        if self.withdrawn_namespace == Some(entry.owner()) {
            return Ok(());
        }
        let mut next =
            Some(Listing::first(Set::Associations(&record.key, None), Order::Asc, ASSOCIATIONS_PER_STEP));
        while let Some(listing) = next {
            let associations = view.snapshot.list(&listing).await?;
            next = listing.after(&associations);
            if next.is_some() && self.deferrals_left > 0 {
                self.defer_associations(&record.key, view.now);
                break;
            }
            for association in &associations {
                self.remove_orphan(view, association).await?;
            }
        }
        Ok(())
    }

    /// Removes an association whose target is gone.
    pub(super) async fn remove_orphan(
        &mut self,
        view: &mut AccessView<'_>,
        association: &Entry,
    ) -> Result<()> {
        if self.retire(view, association) {
            self.remove_references_to(view, association, |_| true).await?;
        }
        Ok(())
    }

    fn defer_associations(&mut self, key: &str, now: Time) {
        self.deferrals_left -= 1;
        let pending = PendingRemoval {
            scope: RemovalScope::Associations(key.to_owned()),
            is_withdrawal: self.status == Status::Withdrawn,
            removes_references: self.removes_references,
            requester: self.requester.facts().clone(),
            next_nanos: 0,
        };
        self.decision.effects.extend(defer_removal(&pending, now));
    }

    /// False if it is gone already.
    fn retire(&mut self, view: &View<'_>, entry: &Entry) -> bool {
        let is_new = self.taken.insert(entry.cdid);
        if is_new {
            self.decision.effects.push(Effect::Retire(entry.cdid, self.status));
            self.decision.events.extend(Announcement::deleted(entry, view.now));
        }
        is_new
    }

    pub(super) fn finish(self) -> Decision {
        self.decision
    }
}

/// The generated References to a document in these timelines.
pub(crate) async fn references_to(
    view: &mut AccessView<'_>,
    href: &str,
    cdid: Cdid,
    destinations: Vec<&str>,
) -> Result<Vec<Entry>> {
    // An import from the older protocol keys its rows by the post's own CDID.
    let names = [Cdid::hash_based(href), cdid.to_string()];
    let keys: Vec<String> = destinations
        .iter()
        .flat_map(|destination| names.iter().map(move |name| format!("{destination}/{name}")))
        .collect();
    let found = view.snapshot.entries(&keys.iter().map(|key| Name::Record(key)).collect::<Vec<_>>()).await?;
    Ok(found.into_iter().flatten().filter(|row| row.generated_href() == Some(href)).collect())
}
