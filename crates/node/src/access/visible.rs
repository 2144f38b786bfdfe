//! Lists and counts without what is hidden, for the reads that no policy governs.

use std::sync::Arc;

use precast_protocol::Order;
use precast_store::{Count, Entry, Listing, Set};

use super::{
    hidden::{Hidden, HiddenCounts},
    view::AccessView,
};
use crate::base::Result;

const ENTRIES_PER_READ: usize = 256;

impl AccessView<'_> {
    /// `None` if nothing is hidden, as on most servers.
    pub(crate) async fn hidden(&mut self) -> Result<Option<Arc<Hidden>>> {
        self.caches.hidden.get(self).await
    }

    pub(crate) async fn is_hidden(&mut self, entry: &Entry) -> Result<bool> {
        let Some(hidden) = self.hidden().await? else { return Ok(false) };
        Ok(hidden.test(self, &[entry]).await?[0])
    }

    /// The first entries of a listing that are not hidden.
    pub(crate) async fn list_visible(&mut self, listing: &Listing<'_>) -> Result<Vec<Entry>> {
        let Some(hidden) = self.hidden().await? else { return Ok(self.snapshot.list(listing).await?) };
        let (mut visible, mut next) = (Vec::new(), Some(*listing));
        while let Some(page) = next.filter(|_| visible.len() < listing.limit) {
            let entries = self.snapshot.list(&page).await?;
            next =
                page.after(&entries).map(|rest| Listing { limit: rest.limit.max(ENTRIES_PER_READ), ..rest });
            let verdicts = hidden.test(self, &Vec::from_iter(&entries)).await?;
            visible.extend(
                entries.into_iter().zip(verdicts).filter(|(_, is_hidden)| !is_hidden).map(|(entry, _)| entry),
            );
            tokio::task::consume_budget().await;
        }
        visible.truncate(listing.limit);
        Ok(visible)
    }

    /// The groups of a set of associations or acks.
    pub(crate) async fn visible_counts(&mut self, set: Set<'_>) -> Result<Vec<Count>> {
        let mut groups = self.snapshot.counts(set).await?;
        let may_hide = |hidden: &Arc<Hidden>| match set {
            _ if groups.is_empty() => false,
            Set::Associations(key, _) => hidden.may_hide_associations_of(key),
            _ => hidden.has_authors(),
        };
        let Some(hidden) = self.hidden().await?.filter(may_hide) else { return Ok(groups) };

        let is_large = groups.iter().map(|group| group.count).sum::<u64>() > ENTRIES_PER_READ as u64;
        let key = is_large.then(|| format!("{} {set:?}", hidden.version));
        let cache = &self.caches.hidden_counts.0;
        let hidden_counts = match key.as_ref().and_then(|key| cache.get(key)) {
            Some(cached) => {
                self.forget_basis();
                cached
            }
            None => {
                let counted = Arc::new(Box::pin(self.count_hidden(&hidden, set)).await?);
                key.into_iter().for_each(|key| cache.insert(key, counted.clone()));
                counted
            }
        };
        for group in &mut groups {
            let hidden_count = hidden_counts.get(&(group.schema.clone(), group.variant.clone()));
            group.count = group.count.saturating_sub(hidden_count.copied().unwrap_or(0));
        }
        groups.retain(|group| group.count > 0);
        Ok(groups)
    }

    async fn count_hidden(&mut self, hidden: &Hidden, set: Set<'_>) -> Result<HiddenCounts> {
        let (mut counts, mut next) =
            (HiddenCounts::new(), Some(Listing::first(set, Order::Asc, ENTRIES_PER_READ)));
        while let Some(listing) = next {
            let entries = self.snapshot.list(&listing).await?;
            next = listing.after(&entries);
            let verdicts = hidden.test(self, &Vec::from_iter(&entries)).await?;
            for (entry, _) in entries.into_iter().zip(verdicts).filter(|(_, is_hidden)| *is_hidden) {
                let variant = match entry.role {
                    precast_store::Role::Association(association) => association.variant,
                    _ => String::new(),
                };
                *counts.entry((entry.schema, variant)).or_default() += 1;
            }
            tokio::task::consume_budget().await;
        }
        Ok(counts)
    }
}
