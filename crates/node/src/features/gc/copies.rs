//! Removes the stored copies of policies that no document uses any more.
//!
//! Finding those takes a pass over the log, so it is done only for a table that is at least half full.

use std::{collections::HashSet, time::Duration};

use precast_policy::Attachment;
use precast_protocol::{Order, Time};
use precast_store::{Entry, Listing, Position, Set, Snapshot};

use crate::{
    base::Result,
    engine::{
        Database, MAX_POLICY_COPIES, MAX_TIMELINE_POLICY_COPIES, Mutation, POLICY_COPIES, Plan,
        TIMELINE_POLICY_COPIES, Table, View,
    },
};

const ENTRIES_PER_READ: usize = 500;
const ROWS_PER_WRITE: usize = 1000;

pub(super) async fn remove_unused_copies(database: &Database) -> Result<()> {
    // Timelines come first, since their copies name policies.
    for (kind, max_rows) in
        [(Copies::Timelines, MAX_TIMELINE_POLICY_COPIES), (Copies::Policies, MAX_POLICY_COPIES)]
    {
        let count = kind.table().count(&mut *database.raw_snapshot().await?).await?;
        if count >= max_rows / 2 {
            remove_unused(database, kind).await?;
        }
    }
    Ok(())
}

async fn remove_unused(database: &Database, kind: Copies) -> Result<()> {
    let mut unused = HashSet::new();
    database.for_each_row(&kind.table(), "", |key, _| _ = unused.insert(key.to_owned())).await?;
    let mut since = Time::MIN;
    loop {
        let next = kind.keep_used(&mut *database.raw_snapshot().await?, since, &mut unused).await?;
        let Some(next) = next else { break };
        since = next;
        tokio::task::yield_now().await;
    }
    if let Copies::Policies = kind {
        database
            .for_each_row(&TIMELINE_POLICY_COPIES, "", |_, policy| keep_named_urls(&policy, &mut unused))
            .await?;
    }
    for keys in Vec::from_iter(unused).chunks(ROWS_PER_WRITE) {
        database.write(RemoveCopies { kind, keys: keys.iter().cloned().collect(), since }).await?;
    }
    Ok(())
}

#[derive(Clone, Copy)]
enum Copies {
    Policies,
    Timelines,
}

impl Copies {
    fn table(self) -> Table<String> {
        match self {
            Self::Policies => POLICY_COPIES,
            Self::Timelines => TIMELINE_POLICY_COPIES,
        }
    }

    /// Takes out of `unused` what one page of the log uses, and gives where the next page starts, if there was one.
    ///
    /// Deleted records count too: a deleted timeline goes on protecting its posts, and a closed account can return.
    async fn keep_used(
        self,
        snapshot: &mut dyn Snapshot,
        since: Time,
        unused: &mut HashSet<String>,
    ) -> Result<Option<Time>> {
        let page = Listing {
            since: Position::first_at(since),
            ..Listing::first(Set::Log(None), Order::Asc, ENTRIES_PER_READ)
        };
        let entries = snapshot.list(&page).await?;
        for record in entries.iter().filter_map(Entry::record) {
            match self {
                Self::Policies => record.policy.iter().for_each(|policy| keep_named_urls(policy, unused)),
                Self::Timelines => record.distributes.iter().for_each(|timeline| _ = unused.remove(timeline)),
            }
        }
        Ok(entries.last().map(|last| last.received_at + Duration::from_micros(1)))
    }
}

fn keep_named_urls(policy: &str, unused: &mut HashSet<String>) {
    for attachment in Attachment::parse_all(policy).unwrap_or_default() {
        unused.remove(attachment.url());
    }
}

/// Spares what has come into use since the log was read.
struct RemoveCopies {
    kind: Copies,
    keys: HashSet<String>,
    since: Time,
}

impl Mutation for RemoveCopies {
    type Output = ();

    async fn decide(&self, mut view: View<'_>) -> Result<Plan> {
        let (mut unused, mut next) = (self.keys.clone(), Some(self.since));
        while let Some(since) = next {
            next = self.kind.keep_used(&mut *view.snapshot, since, &mut unused).await?;
        }
        Ok(Plan::apply(unused.iter().map(|key| self.kind.table().remove(key)).collect()))
    }
}
