//! Reading associations (CIP-9 §4).

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use precast_policy::{Action, Verdict};
use precast_protocol::{Order, Time};
use precast_store::{Count, Filter, Listing, Name, Role, Set};

use super::{
    listing::{ByTime, Page, Window},
    reader::Reader,
};
use crate::{
    access::{AccessRead, AccessView, ActedOn, BasisSlot, Case, Gate, Requester},
    base::Result,
};

const ASSOCIATIONS_PER_READ: usize = 256;

/// Which associations are meant.
#[derive(Clone, Debug)]
pub struct Associations {
    /// The key of their target.
    pub target: String,
    /// Only those of this schema.
    pub schema: Option<String>,
    /// Only those of this variant, which may be the empty one.
    pub variant: Option<String>,
    /// Only those by this CCID.
    pub author: Option<String>,
}

/// Numbers by schema, or by variant.
pub type Counts = BTreeMap<String, u64>;

impl Reader {
    /// What `requester` may read of a page of associations.
    pub async fn associations(
        &self,
        requester: &Requester,
        which: &Associations,
        window: &Window<Time>,
        basis: &BasisSlot,
    ) -> Result<Page> {
        let filter = Filter { schema: which.schema.as_deref(), author: which.author.as_deref() };
        self.access
            .read_shareable(
                basis,
                ByTime {
                    cursors: &self.cursors,
                    requester,
                    set: Set::Associations(&which.target, which.variant.as_deref()),
                    filter,
                    window,
                },
            )
            .await
    }

    /// How many associations of `target` the requester may read: by schema, or within `schema` by variant.
    pub async fn association_counts(
        &self,
        requester: &Requester,
        target: &str,
        schema: Option<&str>,
        basis: &BasisSlot,
    ) -> Result<Counts> {
        self.access.read_shareable(basis, Counting { requester, target, schema }).await
    }
}

/// What [`Reader::association_counts`] gives with no schema, within a read that is under way.
pub(crate) async fn count_associations(
    view: &mut AccessView<'_>,
    requester: &Requester,
    target: &str,
) -> Result<Counts> {
    Counting { requester, target, schema: None }.run(view).await
}

struct Counting<'a> {
    requester: &'a Requester,
    target: &'a str,
    schema: Option<&'a str>,
}

impl AccessRead for Counting<'_> {
    type Answer = Counts;

    async fn run(&self, view: &mut AccessView<'_>) -> Result<Counts> {
        let mut counts = Counts::new();
        for group in self.readable_groups(view).await? {
            match self.schema {
                None => *counts.entry(group.schema).or_default() += group.count,
                Some(schema) if schema == group.schema => {
                    *counts.entry(group.variant).or_default() += group.count
                }
                Some(_) => {}
            }
        }
        Ok(counts)
    }
}

impl Counting<'_> {
    async fn readable_groups(&self, view: &mut AccessView<'_>) -> Result<Vec<Count>> {
        let groups = view.visible_counts(Set::Associations(self.target, None)).await?;
        if groups.is_empty() {
            return Ok(groups);
        }
        // They all share one stack, so unless it looks at `self`, one verdict holds for them all.
        let (target, looks_at_self) =
            (view.snapshot.entry(Name::Record(self.target)).await?, AtomicBool::new(false));
        let own = target.as_ref().and_then(|target| target.record());
        let probe = Case {
            action: Action::AssociationRead,
            uri: self.target,
            own,
            acted: ActedOn::Probe(&looks_at_self),
        };
        match view.authorize(self.requester, &[probe]).await?.remove(0) {
            _ if looks_at_self.load(Relaxed) => Box::pin(self.count_one_by_one(view)).await,
            Verdict::Permitted => Ok(groups),
            Verdict::Refused(_) => Ok(Vec::new()),
        }
    }

    async fn count_one_by_one(&self, view: &mut AccessView<'_>) -> Result<Vec<Count>> {
        let mut groups: BTreeMap<(String, String), u64> = BTreeMap::new();
        let first = Listing::first(Set::Associations(self.target, None), Order::Asc, ASSOCIATIONS_PER_READ);
        let mut next = Some(Listing { filter: Filter { schema: self.schema, author: None }, ..first });
        while let Some(listing) = next {
            let entries = view.snapshot.list(&listing).await?;
            next = listing.after(&entries);
            let admitted = Gate { view, requester: self.requester }
                .admit(entries.into_iter().map(Some).collect())
                .await?;
            for entry in admitted.iter().flatten().map(|readable| readable.entry()) {
                if let Role::Association(association) = &entry.role {
                    *groups.entry((entry.schema.clone(), association.variant.clone())).or_default() += 1;
                }
            }
            tokio::task::yield_now().await;
        }
        Ok(groups.into_iter().map(|((schema, variant), count)| Count { schema, variant, count }).collect())
    }
}
