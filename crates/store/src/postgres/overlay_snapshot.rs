//! Reads within the writer's transaction: from the overlay where that can answer, and else from the database.

use async_trait::async_trait;
use precast_protocol::Cdid;

use super::{buffer::BufferedSession, counts, names::NameKey, overlay::Item};
use crate::{Child, Count, Entry, KeyListing, Listing, Name, Reach, Result, Set, Snapshot, TableId};

pub(super) struct OverlaySnapshot<'a> {
    pub(super) buffer: &'a mut BufferedSession,
    /// See [`Transaction::preview`](crate::Transaction::preview). It holds for the reads that the overlay keeps.
    pub(super) is_preview: bool,
}

impl OverlaySnapshot<'_> {
    async fn need(&mut self, items: Vec<Item>) -> Result<()> {
        if self.is_preview { self.buffer.want(items) } else { self.buffer.load(items).await }
    }
}

#[async_trait]
impl Snapshot for OverlaySnapshot<'_> {
    async fn entries(&mut self, names: &[Name<'_>]) -> Result<Vec<Option<Entry>>> {
        let names = Vec::from_iter(names.iter().map(|&name| NameKey::from(name)));
        self.need(names.iter().cloned().map(Item::Entry).collect()).await?;
        Ok(names.iter().map(|name| self.buffer.overlay.entries.get(name).cloned().flatten()).collect())
    }

    async fn list(&mut self, listing: &Listing<'_>) -> Result<Vec<Entry>> {
        // Most records that are deleted have no associations.
        let groups =
            counts::subject_of(listing.set).and_then(|subject| self.buffer.overlay.counts.get(&subject));
        if groups.is_some_and(Vec::is_empty) {
            return Ok(Vec::new());
        }
        self.buffer.flushed().await?.list(listing).await
    }

    async fn counts(&mut self, set: Set<'_>) -> Result<Vec<Count>> {
        let Some(subject) = counts::subject_of(set) else { return Ok(Vec::new()) };
        self.need(vec![Item::Counts(subject.clone())]).await?;
        Ok(self.buffer.overlay.counts.get(&subject).cloned().unwrap_or_default())
    }

    async fn list_keys(&mut self, listing: &KeyListing<'_>) -> Result<Vec<Child>> {
        self.buffer.flushed().await?.list_keys(listing).await
    }

    async fn versions(&mut self, key: &str, reach: Reach, limit: usize) -> Result<Vec<Cdid>> {
        if reach == Reach::Key {
            self.need(vec![Item::Retained(key.into()), Item::Entry(Name::Record(key).into())]).await?;
            if let Some(retained) = self.buffer.overlay.retained.get(key).cloned().unwrap_or(Some(Vec::new()))
            {
                let current = self.entry(Name::Record(key)).await?.map(|entry| entry.cdid);
                return Ok(current.into_iter().chain(retained).take(limit).collect());
            }
        }
        self.buffer.flushed().await?.versions(key, reach, limit).await
    }

    async fn has_other_author_below(&mut self, key: &str, author: &str) -> Result<bool> {
        self.buffer.flushed().await?.has_other_author_below(key, author).await
    }

    async fn row(&mut self, table: TableId, key: &str) -> Result<Option<String>> {
        Ok(self.rows_at(table, &[key.to_owned()]).await?.remove(0))
    }

    async fn rows_at(&mut self, table: TableId, keys: &[String]) -> Result<Vec<Option<String>>> {
        let keys = Vec::from_iter(keys.iter().map(|key| (table.0, key.clone())));
        self.need(keys.iter().cloned().map(Item::Row).collect()).await?;
        Ok(keys.iter().map(|key| self.buffer.overlay.rows.get(key).cloned().flatten()).collect())
    }

    async fn rows(&mut self, table: TableId, after: &str, limit: usize) -> Result<Vec<(String, String)>> {
        self.buffer.flushed().await?.rows(table, after, limit).await
    }

    async fn last_key(&mut self, table: TableId) -> Result<Option<String>> {
        match self.buffer.last_change.clone().filter(|_| table == TableId::CHANGES) {
            Some(known) => Ok(known),
            None => self.buffer.flushed().await?.last_key(table).await,
        }
    }

    async fn row_count(&mut self, table: TableId) -> Result<u64> {
        self.buffer.flushed().await?.row_count(table).await
    }
}
