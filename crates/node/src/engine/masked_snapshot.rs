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

    /// Gives each entry its future status, and says for which that is another.
    async fn mask(&mut self, mut entries: Vec<&mut Entry>) -> precast_store::Result<Vec<bool>> {
        let target_names = Vec::from_iter(entries.iter().map(|entry| self.pending.target_to_check(entry)));
        let names = Vec::from_iter(target_names.iter().flatten().copied());
        let mut targets =
            if names.is_empty() { Vec::new() } else { self.inner.entries(&names).await? }.into_iter();
        let targets =
            Vec::from_iter(target_names.iter().map(|name| name.and_then(|_| targets.next().flatten())));

        let mask = |(entry, target): (&mut &mut Entry, Option<Entry>)| {
            let with_target = || self.pending.removal_of_reference(entry, &target?);
            let removal = self.pending.removal_of(entry).or_else(with_target);
            let Some(removal) = removal.filter(|_| is_withdrawable(entry)) else { return false };
            if entry.status == Status::Current {
                entry.removed_at = Some(entry.received_at);
            }
            entry.status = removal.status();
            true
        };
        Ok(entries.iter_mut().zip(targets).map(mask).collect())
    }
}

impl PendingRemovals {
    /// The target of a Reference in a timeline, if that may be about to go.
    fn target_to_check<'e>(&self, row: &'e Entry) -> Option<Name<'e>> {
        let href = row.generated_href()?;
        match href.parse() {
            Ok(Uri { resource: Resource::Document(cdid), .. }) => Some(Name::Cdid(cdid)),
            _ => self.covers_key(href).then_some(Name::Record(href)),
        }
    }

    /// A Reference goes with its target, if the requester may delete it. What is hidden must never show again, so that
    /// counts only where the global policy says so. Any other shows until the job has reached it.
    fn removal_of_reference(&self, row: &Entry, target: &Entry) -> Option<&PendingRemoval> {
        let (removal, timeline) = (self.removal_of(target)?, key::parent(&row.record()?.key)?);
        let is_sent_here =
            target.status == Status::Current && target.distributes().iter().any(|it| it == timeline);
        let requester = &removal.requester["ccid"];
        let may_delete = requester == &row.author || requester == row.owner();
        (removal.removes_references && is_sent_here && may_delete).then_some(removal)
    }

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
    async fn entries(&mut self, names: &[Name<'_>]) -> precast_store::Result<Vec<Option<Entry>>> {
        // A removed timeline goes on protecting what was sent to it, so it has to be found as removed.
        let mut asked = names.to_vec();
        asked.extend(
            names.iter().filter_map(|&name| {
                if let Name::Deleted(key) = name { Some(Name::Record(key)) } else { None }
            }),
        );
        let mut found = self.inner.entries(&asked).await?;
        let mut masked = self.mask(found.iter_mut().flatten().collect()).await?.into_iter();
        let mut found = Vec::from_iter(
            found.into_iter().map(|entry| entry.map(|entry| (entry, masked.next() == Some(true)))),
        );
        let mut current = found.split_off(names.len()).into_iter();

        let resolve = |(name, found): (&Name<'_>, Option<(Entry, bool)>)| match name {
            Name::Cdid(_) => found,
            Name::Deleted(_) => current.next().flatten().filter(|(_, is_masked)| *is_masked).or(found),
            _ => found.filter(|(_, is_masked)| !is_masked),
        };
        Ok(names.iter().zip(found).map(resolve).map(|found| found.map(|(entry, _)| entry)).collect())
    }

    async fn list(&mut self, listing: &Listing<'_>) -> precast_store::Result<Vec<Entry>> {
        let lists_removed = matches!(listing.set, Set::Log(_) | Set::Spent | Set::Removed(_));
        let (mut shown, mut next) =
            (Vec::new(), Some(*listing).filter(|_| !self.pending.covers_set(listing.set)));
        while let Some(page) = next.filter(|_| shown.len() < listing.limit) {
            let mut entries = self.inner.list(&page).await?;
            next = page.after(&entries).map(|following| Listing { limit: ENTRIES_PER_READ, ..following });
            let mut masked = self.mask(entries.iter_mut().collect()).await?.into_iter();
            entries.retain(|_| masked.next() == Some(false) || lists_removed);
            shown.extend(entries);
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
            let mut children = self.inner.list_keys(&page).await?;
            let is_last_page = children.len() < page.limit;
            let entries = children.iter_mut().filter_map(|child| child.entry.as_mut());
            let mut masked = self.mask(entries.collect()).await?.into_iter();
            for child in children {
                // Bounds are inclusive, so a page starts with the last child of the one before.
                let is_repeat = last_key.replace(child.key.clone()).as_ref() == Some(&child.key);
                let is_hidden = match child.entry {
                    Some(_) => masked.next() == Some(true),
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

    async fn rows_at(
        &mut self,
        table: TableId,
        keys: &[String],
    ) -> precast_store::Result<Vec<Option<String>>> {
        self.inner.rows_at(table, keys).await
    }

    async fn last_key(&mut self, table: TableId) -> precast_store::Result<Option<String>> {
        self.inner.last_key(table).await
    }

    async fn row_count(&mut self, table: TableId) -> precast_store::Result<u64> {
        self.inner.row_count(table).await
    }
}
