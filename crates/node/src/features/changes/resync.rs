//! Notices a write that may show or hide records which the client has been through already.

use precast_protocol::{Order, Time};
use precast_store::{Entry, Listing, Name, Role};
use serde_json::Value;

use super::token::Token;
use crate::{
    access::{AccessView, Requester},
    base::{Error, Result},
    engine::{EDITS, Retirement},
    read::KeyRange,
};

const MAX_ROWS_PER_READ: usize = 256;

pub(super) struct ResyncCheck<'a> {
    pub(super) requester: &'a Requester,
    pub(super) range: &'a KeyRange,
    /// What was received later is still to be judged, by the policies of today.
    pub(super) judged_until: Time,
}

/// What a record adds to the rules for reading those below it.
#[derive(Default, PartialEq)]
struct ReadRules<'a> {
    entries: Vec<Value>,
    timelines: Vec<&'a str>,
}

impl ResyncCheck<'_> {
    /// For acks, and for records that have taken an empty key. An edit is checked with the version that it has retired.
    pub(super) async fn check_logged(
        &self,
        view: &mut AccessView<'_>,
        entries: &[Entry],
        token: &mut Token,
    ) -> Result<()> {
        let is_party = |entry: &Entry| matches!(&entry.role, Role::Ack(ack) if self.requester.is(&ack.to) || self.requester.is(&entry.author));
        if token.depends_on_acks && entries.iter().any(is_party) {
            return Err(Error::Resync("a policy here depends on an ack that has changed"));
        }
        for entry in entries {
            let Some(record) = entry.record() else { continue };
            let Some(below) = self.range.below(&record.key) else { continue };
            token.add_timelines(&record.distributes);
            let rules = read_rules(view, record.policy.as_deref(), &record.distributes).await?;
            if rules != ReadRules::default()
                && !EDITS.contains(&mut *view.snapshot, &entry.cdid.to_string()).await?
            {
                self.check_nothing_judged(view, &below).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn check_retired(
        &self,
        view: &mut AccessView<'_>,
        retirements: &[Retirement],
    ) -> Result<()> {
        let above = Vec::from_iter(
            retirements.iter().filter_map(|retired| Some((retired, self.range.below(&retired.key)?))),
        );
        let names = Vec::from_iter(above.iter().map(|(retired, _)| Name::Record(&retired.key)));
        for ((retired, below), current) in above.iter().zip(view.snapshot.entries(&names).await?) {
            let current = current.as_ref().and_then(Entry::record);
            let (policy, timelines) =
                current.map_or((None, &[][..]), |it| (it.policy.as_deref(), &it.distributes));
            if (policy, timelines) != (retired.policy.as_deref(), &retired.distributes)
                && read_rules(view, policy, timelines).await?
                    != read_rules(view, retired.policy.as_deref(), &retired.distributes).await?
            {
                self.check_nothing_judged(view, below).await?;
            }
        }
        Ok(())
    }

    /// It stops at the first old record, so it reads no more than has changed.
    async fn check_nothing_judged(&self, view: &mut AccessView<'_>, range: &KeyRange) -> Result<()> {
        let mut next = Some(Listing::first(range.set(), Order::Asc, 1));
        while let Some(listing) = next {
            let entries = view.snapshot.list(&listing).await?;
            if entries.iter().any(|entry| entry.received_at <= self.judged_until) {
                return Err(Error::Resync("a policy above some of these records has changed"));
            }
            next = listing.after(&entries).map(|rest| Listing { limit: MAX_ROWS_PER_READ, ..rest });
            tokio::task::consume_budget().await;
        }
        Ok(())
    }
}

async fn read_rules<'a>(
    view: &mut AccessView<'_>,
    policy: Option<&str>,
    timelines: &'a [String],
) -> Result<ReadRules<'a>> {
    let mut rules = ReadRules { entries: view.entries_governing_below(policy)?, timelines: Vec::new() };
    for timeline in timelines {
        if view.timeline_governs_reads(timeline).await? {
            rules.timelines.push(timeline);
        }
    }
    Ok(rules)
}
