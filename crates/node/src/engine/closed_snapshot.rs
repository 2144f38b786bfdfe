//! Stands in for a snapshot in a read that is to be answered from caches alone. Every read of it fails.

use async_trait::async_trait;
use precast_protocol::Cdid;
use precast_store::{Child, Count, Entry, KeyListing, Listing, Name, Reach, Result, Set, Snapshot, TableId};

pub(super) struct ClosedSnapshot;

fn closed<T>() -> Result<T> {
    Err(std::io::Error::other("no snapshot is open").into())
}

#[async_trait]
impl Snapshot for ClosedSnapshot {
    async fn entries(&mut self, _: &[Name<'_>]) -> Result<Vec<Option<Entry>>> {
        closed()
    }

    async fn list(&mut self, _: &Listing<'_>) -> Result<Vec<Entry>> {
        closed()
    }

    async fn counts(&mut self, _: Set<'_>) -> Result<Vec<Count>> {
        closed()
    }

    async fn list_keys(&mut self, _: &KeyListing<'_>) -> Result<Vec<Child>> {
        closed()
    }

    async fn versions(&mut self, _: &str, _: Reach, _: usize) -> Result<Vec<Cdid>> {
        closed()
    }

    async fn has_other_author_below(&mut self, _: &str, _: &str) -> Result<bool> {
        closed()
    }

    async fn row(&mut self, _: TableId, _: &str) -> Result<Option<String>> {
        closed()
    }

    async fn rows(&mut self, _: TableId, _: &str, _: usize) -> Result<Vec<(String, String)>> {
        closed()
    }

    async fn last_key(&mut self, _: TableId) -> Result<Option<String>> {
        closed()
    }

    async fn row_count(&mut self, _: TableId) -> Result<u64> {
        closed()
    }
}
