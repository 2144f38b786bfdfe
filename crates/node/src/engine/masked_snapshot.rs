//! Shows the store as it will be once the pending removals are done.
//!
//! It wraps the snapshot itself, so that no read above it can forget to hide them.

use std::sync::Arc;

use async_trait::async_trait;
use precast_protocol::{Cdid, Order, Resource, Uri, key};
use precast_store::{
    Child, Count, Entry, KeyListing, Listing, Name, Reach, Role, Set, Snapshot, Status, TableId,
};

use super::pending_removals::{PendingRemoval, PendingRemovals, is_withdrawable};

/// A listing that meets hidden entries reads on in pages of this size.
const ENTRIES_PER_READ: usize = 256;

pub(super) struct MaskedSnapshot<'a> {
    inner: Box<dyn Snapshot + 'a>,
    pending: Arc<PendingRemovals>,
}

impl<'a> MaskedSnapshot<'a> {
    pub(super) fn new(inner: Box<dyn Snapshot + 'a>, pending: Arc<PendingRemovals>) -> Self {
        Self { inner, pending }
    }

    /// Gives the entry its future status, and says whether that is another.
    async fn mask(&mut self, entry: &mut Entry) -> precast_store::Result<bool> {
        let Some(status) = self.future_status(entry).await? else { return Ok(false) };
        if entry.status == Status::Current {
            entry.removed_at = Some(entry.received_at);
        }
        entry.status = status;
        Ok(true)
    }

    async fn future_status(&mut self, entry: &Entry) -> precast_store::Result<Option<Status>> {
        if !is_withdrawable(entry) {
            return Ok(None);
        }
        if let Some(removal) = self.pending.removal_of(entry) {
            return Ok(Some(removal.status()));
        }
        self.future_status_of_reference(entry).await
    }

    /// A Reference in a timeline goes with its target, if the requester may delete it. What is hidden must never show
    /// again, so that counts only where the global policy says so. Any other shows until the job has reached it.
    async fn future_status_of_reference(&mut self, row: &Entry) -> precast_store::Result<Option<Status>> {
        let Some((href, record)) = row.generated_href().zip(row.record()) else { return Ok(None) };
        let is_in_namespace = self.pending.covers_key(href);
        let name = match href.parse() {
            Ok(Uri { resource: Resource::Document(cdid), .. }) => Name::Cdid(cdid),
            _ if is_in_namespace => Name::Record(href),
            _ => return Ok(None),
        };
        let timeline = key::parent(&record.key).unwrap_or_default();
        let is_sent_here = |target: &Entry| {
            target.status == Status::Current && target.distributes().iter().any(|it| it == timeline)
        };
        let Some(target) = self.inner.entry(name).await?.filter(is_sent_here) else { return Ok(None) };
        let removes_row = |removal: &&PendingRemoval| {
            let requester = &removal.requester["ccid"];
            removal.removes_references && (requester == &row.author || requester == row.owner())
        };
        Ok(self.pending.removal_of(&target).filter(removes_row).map(PendingRemoval::status))
    }

    /// The entry that a name will stand for.
    async fn resolve(
        &mut self,
        name: Name<'_>,
        mut found: Option<Entry>,
    ) -> precast_store::Result<Option<Entry>> {
        // A removed timeline goes on protecting what was sent to it, so it has to be found as removed.
        if let Name::Deleted(key) = name
            && let Some(mut current) = self.inner.entry(Name::Record(key)).await?
            && self.mask(&mut current).await?
        {
            return Ok(Some(current));
        }
        let Some(entry) = &mut found else { return Ok(None) };
        let is_hidden = self.mask(entry).await? && !matches!(name, Name::Cdid(_));
        Ok(found.filter(|_| !is_hidden))
    }
}

impl PendingRemovals {
    fn removal_of(&self, entry: &Entry) -> Option<&PendingRemoval> {
        let of_target = match &entry.role {
            Role::Association(association) => self.by_target.get(&association.target),
            _ => None,
        };
        of_target.or_else(|| self.by_namespace.get(entry.owner()))
    }

    fn covers_key(&self, uri: &str) -> bool {
        self.by_namespace.contains_key(key::owner(uri))
    }

    /// Whether all of a set is hidden, so that it need not be read.
    fn covers_set(&self, set: Set<'_>) -> bool {
        match set {
            Set::Prefix(uri) | Set::Children(uri) => uri.starts_with(key::SCHEME) && self.covers_key(uri),
            Set::Associations(target, _) => self.covers_key(target) || self.by_target.contains_key(target),
            Set::Acks(_, holder) => self.by_namespace.contains_key(holder),
            Set::ChildrenOfAny(_) | Set::Removed(_) | Set::Log(_) | Set::Spent => false,
        }
    }
}

#[async_trait]
impl Snapshot for MaskedSnapshot<'_> {
    async fn generation(&mut self) -> precast_store::Result<Option<u64>> {
        self.inner.generation().await
    }

    async fn entries(&mut self, names: &[Name<'_>]) -> precast_store::Result<Vec<Option<Entry>>> {
        let mut entries = Vec::with_capacity(names.len());
        for (&name, found) in names.iter().zip(self.inner.entries(names).await?) {
            entries.push(self.resolve(name, found).await?);
        }
        Ok(entries)
    }

    async fn list(&mut self, listing: &Listing<'_>) -> precast_store::Result<Vec<Entry>> {
        let lists_removed = matches!(listing.set, Set::Log(_) | Set::Spent | Set::Removed(_));
        let (mut shown, mut next) =
            (Vec::new(), Some(*listing).filter(|_| !self.pending.covers_set(listing.set)));
        while let Some(page) = next.filter(|_| shown.len() < listing.limit) {
            let entries = self.inner.list(&page).await?;
            next = page.after(&entries).map(|following| Listing { limit: ENTRIES_PER_READ, ..following });
            for mut entry in entries {
                if !self.mask(&mut entry).await? || lists_removed {
                    shown.push(entry);
                }
            }
            tokio::task::consume_budget().await;
        }
        shown.truncate(listing.limit);
        Ok(shown)
    }

    async fn counts(&mut self, set: Set<'_>) -> precast_store::Result<Vec<Count>> {
        if self.pending.covers_set(set) { Ok(Vec::new()) } else { self.inner.counts(set).await }
    }

    async fn list_keys(&mut self, listing: &KeyListing<'_>) -> precast_store::Result<Vec<Child>> {
        let (mut shown, mut last_key) = (Vec::new(), None::<String>);
        if self.pending.covers_set(Set::Children(listing.parent)) {
            return Ok(shown);
        }
        while shown.len() < listing.limit {
            let page = match (last_key.as_deref(), listing.order) {
                (None, _) => *listing,
                (since, Order::Asc) => KeyListing { since, limit: ENTRIES_PER_READ, ..*listing },
                (until, Order::Desc) => KeyListing { until, limit: ENTRIES_PER_READ, ..*listing },
            };
            let children = self.inner.list_keys(&page).await?;
            let is_last_page = children.len() < page.limit;
            for mut child in children {
                // Bounds are inclusive, so a page starts with the last child of the one before.
                let is_repeat = last_key.replace(child.key.clone()).as_ref() == Some(&child.key);
                let is_hidden = match &mut child.entry {
                    Some(entry) => self.mask(entry).await?,
                    None => self.pending.covers_key(&child.key),
                };
                if !is_repeat && !is_hidden {
                    shown.push(child);
                }
            }
            if is_last_page {
                break;
            }
        }
        shown.truncate(listing.limit);
        Ok(shown)
    }

    async fn versions(&mut self, key: &str, reach: Reach, limit: usize) -> precast_store::Result<Vec<Cdid>> {
        if self.pending.covers_key(key) {
            Ok(Vec::new())
        } else {
            self.inner.versions(key, reach, limit).await
        }
    }

    async fn has_other_author_below(&mut self, key: &str, author: &str) -> precast_store::Result<bool> {
        self.inner.has_other_author_below(key, author).await
    }

    async fn row(&mut self, table: TableId, key: &str) -> precast_store::Result<Option<String>> {
        self.inner.row(table, key).await
    }

    async fn rows(
        &mut self,
        table: TableId,
        after: &str,
        limit: usize,
    ) -> precast_store::Result<Vec<(String, String)>> {
        self.inner.rows(table, after, limit).await
    }

    async fn last_key(&mut self, table: TableId) -> precast_store::Result<Option<String>> {
        self.inner.last_key(table).await
    }

    async fn row_count(&mut self, table: TableId) -> precast_store::Result<u64> {
        self.inner.row_count(table).await
    }
}
