//! Removes for good what was taken down too long ago to be undone.

use precast_protocol::Order;
use precast_store::{Entry, Listing, Name, Record, Set, Status};

use super::takedowns::Takedowns;
use crate::{
    access::{AccessControl, COLLECTED_KEYS, COLLECTED_TAKEDOWNS, HIDDEN, Hiding},
    base::Result,
    commit::{policy_holder, purge},
    engine::{Mutation, Plan, View},
};

impl Takedowns {
    pub(crate) async fn collect(&self) -> Result<()> {
        let (database, mut due) = (&self.0.database, Vec::new());
        let now = database.now();
        let note = |key: &str, hiding: Hiding| {
            due.extend((hiding.is_due(now) && !hiding.is_foreign()).then(|| key.to_owned()));
        };
        database.for_each_row(&HIDDEN, "document ", note).await?;
        for key in due {
            while database
                .write(CollectVersion { access: self.0.clone(), key: key.clone() })
                .await?
                .is_applied
            {}
        }
        Ok(())
    }
}

/// Collects the oldest version that a take-down still has.
struct CollectVersion {
    access: AccessControl,
    key: String,
}

impl Mutation for CollectVersion {
    type Output = ();

    async fn decide(&self, view: View<'_>) -> Result<Plan> {
        let mut view = self.access.view(view);
        let hiding =
            HIDDEN.get(&mut *view.snapshot, &self.key).await?.filter(|hiding| hiding.is_due(view.now));
        let Some(mut hiding) = hiding.filter(|hiding| !hiding.cdids.is_empty()) else {
            return Ok(Plan::default());
        };
        let cdid = hiding.cdids.remove(0);
        // One that has been deleted or withdrawn meanwhile is collected like any such.
        let entry = view.snapshot.entry(Name::Cdid(cdid.parse()?)).await?.filter(Entry::is_held);

        let mut plan = Plan::apply(vec![COLLECTED_TAKEDOWNS.put(&cdid, &hiding.reason)]);
        // An import of an old version can make a take-down that covers less than the first did.
        let earlier = COLLECTED_KEYS.get(&mut *view.snapshot, &self.key).await?;
        if earlier.is_none_or(|earlier| earlier.dated_until_nanos < hiding.dated_until_nanos) {
            plan.effects.push(COLLECTED_KEYS.put(&self.key, &Hiding { cdids: Vec::new(), ..hiding.clone() }));
        }
        if let Some(entry) = entry {
            let holder = match entry.record().filter(|_| entry.status == Status::Current) {
                Some(record) if protects_others(&mut view, record).await? => {
                    Some(policy_holder(&entry, record)?)
                }
                _ => None,
            };
            hiding.cdids.extend(holder.as_ref().map(|holder| holder.cdid.to_string()));
            match holder {
                Some(holder) if holder.cdid == entry.cdid && hiding.is_collected => {
                    return Ok(Plan::default());
                }
                Some(holder) if holder.cdid == entry.cdid => {}
                holder => {
                    let removal = purge(&mut view, &entry, holder).await?;
                    plan.effects.extend(removal.effects);
                }
            }
            hiding.is_collected = hiding.cdids.len() == 1 && entry.status == Status::Current;
        }
        plan.effects.extend(if hiding.cdids.is_empty() { hiding.subject.unhide() } else { hiding.store() });
        Ok(plan)
    }
}

/// Its own policy, and those of its timelines, govern what is below it (CIP-12 §5.3).
async fn protects_others(view: &mut View<'_>, record: &Record) -> Result<bool> {
    let below = format!("{}/", record.key);
    let any_below = Listing::first(Set::Prefix(&below), Order::Asc, 1);
    Ok(record.policy.is_some()
        || (!record.distributes.is_empty() && !view.snapshot.list(&any_below).await?.is_empty()))
}
