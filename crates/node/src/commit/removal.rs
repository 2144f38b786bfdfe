//! Takes documents away together with what hangs on them: their associations, and the References that
//! distribution made to either (CIP-4 §6.1).

use std::collections::HashSet;

use precast_policy::Verdict;
use precast_protocol::{Cdid, Order};
use precast_store::{Effect, Entry, Listing, Name, Role, Set, Standing};

use crate::{Requester, Result, access::Access, realtime::Announcement, view::View, writer::Decision};

const ASSOCIATIONS_PER_READ: usize = 256;

pub(crate) struct Removal<'a> {
    requester: &'a Requester,
    standing: Standing,
    /// Whether References in timelines go too.
    pub(crate) sweeps: bool,
    /// A range can hold a timeline and the posts that are in it.
    taken: HashSet<Cdid>,
    decision: Decision,
}

impl<'a> Removal<'a> {
    pub(crate) fn new(requester: &'a Requester, standing: Standing) -> Self {
        Self { requester, standing, sweeps: true, taken: HashSet::new(), decision: Decision::default() }
    }

    /// The caller has made sure that the requester may remove these.
    pub(crate) async fn remove(&mut self, view: &mut View<'_>, entries: &[Entry]) -> Result<()> {
        for entry in entries {
            if let Role::Association(association) = &entry.role
                && !self.taken.contains(&entry.cdid)
                && let Some(target) = view.snapshot.entry(Name::Record(&association.target)).await?
            {
                self.decision.events.extend(Announcement::unassociated(entry, &target, view.now));
            }
            self.take(view, entry).await?;
            self.sweep(view, entry, |_| true).await?;
        }
        Ok(())
    }

    /// Removes the generated References to `target` from the destinations that `is_swept` picks. One that the
    /// requester may not delete stays.
    pub(super) async fn sweep(
        &mut self,
        view: &mut View<'_>,
        target: &Entry,
        is_swept: impl Fn(&String) -> bool,
    ) -> Result<()> {
        // An earlier version shares its rows with the current one.
        if !self.sweeps || target.distributes().is_empty() || target.standing != Standing::Current {
            return Ok(());
        }
        let destinations = target
            .distributes()
            .iter()
            .filter(|destination| is_swept(destination))
            .map(String::as_str)
            .collect();
        let rows = rows_for(view, &target.href(), target.cdid, destinations).await?;
        self.take_rows(view, &rows).await
    }

    /// Removes those of a timeline's rows that the requester may delete.
    pub(super) async fn take_rows(&mut self, view: &mut View<'_>, rows: &[Entry]) -> Result<()> {
        let verdicts =
            view.judge_stored(self.requester, Access::Delete, &rows.iter().collect::<Vec<_>>()).await?;
        for (row, _) in rows.iter().zip(verdicts).filter(|(_, verdict)| *verdict == Verdict::Permitted) {
            Box::pin(self.take(view, row)).await?;
        }
        Ok(())
    }

    /// A record that is written at the same key later starts with no associations.
    async fn take(&mut self, view: &mut View<'_>, entry: &Entry) -> Result<()> {
        let empties_key = self.retire(view, entry) && entry.standing == Standing::Current;
        let Some(record) = entry.record().filter(|_| empties_key) else { return Ok(()) };
        let mut next =
            Some(Listing::first(Set::Associations(&record.key, None), Order::Asc, ASSOCIATIONS_PER_READ));
        while let Some(listing) = next {
            let associations = view.snapshot.list(&listing).await?;
            for association in &associations {
                if self.retire(view, association) {
                    self.sweep(view, association, |_| true).await?;
                }
            }
            next = listing.after(&associations);
        }
        Ok(())
    }

    /// False if it is gone already.
    fn retire(&mut self, view: &View<'_>, entry: &Entry) -> bool {
        let is_new = self.taken.insert(entry.cdid);
        if is_new {
            self.decision.effects.push(Effect::Retire(entry.cdid, self.standing));
            self.decision.events.extend(Announcement::deleted(entry, view.now));
        }
        is_new
    }

    pub(crate) fn finish(self) -> Decision {
        self.decision
    }
}

/// The generated References to a document in these timelines.
pub(super) async fn rows_for(
    view: &mut View<'_>,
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
