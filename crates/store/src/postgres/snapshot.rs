use std::borrow::Borrow;

use async_trait::async_trait;
use precast_protocol::Cdid;

use super::{counts, intersection, names, revisions, session::Session, tables, versions};
use crate::{Child, Count, Entry, KeyListing, Listing, Name, Reach, Result, Scope, Set, Snapshot, TableId};

/// A read-only transaction with a session of its own, or a look into the writer's.
pub(super) struct PostgresSnapshot<S> {
    pub(super) session: S,
    pub(super) revision: Option<u64>,
}

impl PostgresSnapshot<Session> {
    pub(super) async fn open(mut session: Session, is_upgraded: bool) -> Result<Self> {
        session.is_in_transaction = true;
        // The two share a round trip, and the second fixes what the transaction sees.
        let begin = session.run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
        let ((), revision) = futures_util::try_join!(begin, revisions::current(&session, is_upgraded))?;
        Ok(Self { revision, session })
    }
}

#[async_trait]
impl<S: Borrow<Session> + Send> Snapshot for PostgresSnapshot<S> {
    fn revision(&self) -> Option<u64> {
        self.revision
    }

    async fn changed_since(&mut self, earlier: u64) -> Result<Option<Vec<Scope>>> {
        let Some(latest) = self.revision else { return Ok(None) };
        revisions::changed_between(self.session.borrow(), earlier, latest).await
    }

    async fn entries(&mut self, names: &[Name<'_>]) -> Result<Vec<Option<Entry>>> {
        names::entries(self.session.borrow(), &Vec::from_iter(names.iter().map(|&name| name.into()))).await
    }

    async fn list(&mut self, listing: &Listing<'_>) -> Result<Vec<Entry>> {
        intersection::by_time(self.session.borrow(), listing).await
    }

    async fn list_keys(&mut self, listing: &KeyListing<'_>) -> Result<Vec<Child>> {
        intersection::by_key(self.session.borrow(), listing).await
    }

    async fn counts(&mut self, set: Set<'_>) -> Result<Vec<Count>> {
        let subject = counts::subject_of(set);
        Ok(counts::read(self.session.borrow(), subject.as_slice()).await?.pop().unwrap_or_default())
    }

    async fn versions(&mut self, key: &str, reach: Reach, limit: usize) -> Result<Vec<Cdid>> {
        if reach == Reach::Below {
            return versions::below(self.session.borrow(), key, limit).await;
        }
        let mut cdids = Vec::from_iter(self.entry(Name::Record(key)).await?.map(|entry| entry.cdid));
        cdids.extend(
            versions::retained_at(self.session.borrow(), key, limit.saturating_sub(cdids.len())).await?,
        );
        Ok(cdids)
    }

    async fn has_other_author_below(&mut self, key: &str, author: &str) -> Result<bool> {
        versions::has_other_author_below(self.session.borrow(), key, author).await
    }

    async fn row(&mut self, table: TableId, key: &str) -> Result<Option<String>> {
        tables::row(self.session.borrow(), table, key).await
    }

    async fn rows(&mut self, table: TableId, after: &str, limit: usize) -> Result<Vec<(String, String)>> {
        tables::rows(self.session.borrow(), table, after, limit).await
    }

    async fn rows_at(&mut self, table: TableId, keys: &[String]) -> Result<Vec<Option<String>>> {
        tables::rows_at(self.session.borrow(), &Vec::from_iter(keys.iter().map(|key| (table.0, key.clone()))))
            .await
    }

    async fn last_key(&mut self, table: TableId) -> Result<Option<String>> {
        tables::last_key(self.session.borrow(), table).await
    }

    async fn row_count(&mut self, table: TableId) -> Result<u64> {
        tables::row_count(self.session.borrow(), table).await
    }
}
