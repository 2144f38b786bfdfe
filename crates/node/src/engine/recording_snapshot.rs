//! Notes the scope of every read, so that no cached value can forget one of its dependencies.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use precast_protocol::Cdid;
use precast_store::{
    Child, Count, Entry, KeyListing, Listing, Name, Reach, Result, Scope, Set, Snapshot, TableId,
};

/// The scopes that have been read. `None` once anything has been read whose changes are not tracked.
#[derive(Clone)]
pub(super) struct ReadScopes(Arc<Mutex<Option<Vec<Scope>>>>);

impl ReadScopes {
    pub(super) fn new() -> Self {
        Self(Arc::new(Some(Vec::new()).into()))
    }

    pub(super) fn take(&self) -> Option<Vec<Scope>> {
        self.lock().take()
    }

    fn add(&self, scope: Option<Scope>) {
        match (&mut *self.lock(), scope) {
            (Some(scopes), Some(scope)) => scopes.push(scope),
            (scopes, _) => *scopes = None,
        }
    }

    fn lock(&self) -> MutexGuard<'_, Option<Vec<Scope>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) struct RecordingSnapshot<'a> {
    pub(super) inner: Box<dyn Snapshot + 'a>,
    pub(super) scopes: ReadScopes,
}

impl<'a> RecordingSnapshot<'a> {
    fn within(&mut self, scope: Option<Scope>) -> &mut (dyn Snapshot + 'a) {
        self.scopes.add(scope);
        &mut *self.inner
    }
}

#[async_trait]
impl Snapshot for RecordingSnapshot<'_> {
    async fn entries(&mut self, names: &[Name<'_>]) -> Result<Vec<Option<Entry>>> {
        names.iter().for_each(|&name| self.scopes.add(Scope::of_name(name)));
        self.inner.entries(names).await
    }

    async fn list(&mut self, listing: &Listing<'_>) -> Result<Vec<Entry>> {
        self.within(Scope::of_set(listing.set)).list(listing).await
    }

    async fn counts(&mut self, set: Set<'_>) -> Result<Vec<Count>> {
        self.within(Scope::of_set(set)).counts(set).await
    }

    async fn list_keys(&mut self, listing: &KeyListing<'_>) -> Result<Vec<Child>> {
        self.within(Some(Scope::below(listing.parent))).list_keys(listing).await
    }

    async fn versions(&mut self, key: &str, reach: Reach, limit: usize) -> Result<Vec<Cdid>> {
        self.within(None).versions(key, reach, limit).await
    }

    async fn has_other_author_below(&mut self, key: &str, author: &str) -> Result<bool> {
        self.within(Some(Scope::below(key))).has_other_author_below(key, author).await
    }

    async fn row(&mut self, table: TableId, key: &str) -> Result<Option<String>> {
        self.within(Some(Scope::table(table))).row(table, key).await
    }

    async fn rows_at(&mut self, table: TableId, keys: &[String]) -> Result<Vec<Option<String>>> {
        self.within(Some(Scope::table(table))).rows_at(table, keys).await
    }

    async fn rows(&mut self, table: TableId, after: &str, limit: usize) -> Result<Vec<(String, String)>> {
        self.within(Some(Scope::table(table))).rows(table, after, limit).await
    }

    async fn last_key(&mut self, table: TableId) -> Result<Option<String>> {
        self.within(Some(Scope::table(table))).last_key(table).await
    }

    async fn row_count(&mut self, table: TableId) -> Result<u64> {
        self.within(Some(Scope::table(table))).row_count(table).await
    }
}
