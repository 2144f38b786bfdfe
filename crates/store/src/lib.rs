//! Where a server keeps its documents: the [`Store`] interface, with LMDB and PostgreSQL behind it.
//!
//! Internal to precast. It knows nothing of signatures, policies or HTTP.

mod audit;
mod copy;
mod effect;
mod entry;
mod error;
mod listing;
mod lmdb;
mod postgres;
mod scope;

use std::{io, path::Path};

use async_trait::async_trait;
pub use audit::Audit;
pub use copy::{Source, Stage, copy};
pub use effect::{Effect, TableId, UnusedStrings};
pub use entry::{Ack, Association, Entity, Entry, Name, Record, Reference, Role, Side, Status};
pub use error::{Error, Result};
use futures_util::{future::LocalBoxFuture, stream::BoxStream};
pub use listing::{Child, Count, Filter, KeyListing, Listing, Position, Reach, Set};
pub use lmdb::{ChecksumReport, Lmdb};
pub use postgres::{Address as PostgresAddress, Postgres};
use precast_protocol::{Cdid, Time};
pub use scope::Scope;

/// A database of logged documents and their indexes.
#[async_trait]
pub trait Store: Send + Sync {
    /// The state as of now. Snapshots are a limited resource: never hold one while waiting on a peer.
    async fn snapshot(&self) -> Result<Box<dyn Snapshot + '_>>;

    /// As [`Self::snapshot`], for a read that can start again. It is first tried as [`Pace::Quick`].
    async fn paced_snapshot(&self, _pace: Pace) -> Result<Box<dyn Snapshot + '_>> {
        self.snapshot().await
    }

    /// The [revision](Snapshot::revision) that a snapshot would have now, at less cost.
    async fn revision(&self) -> Result<Option<u64>>;

    /// Starts the one transaction that may write, once every other process has finished its own.
    ///
    /// A store of an older format is upgraded by this, and not by opening or reading it.
    ///
    /// The transaction is tied to the calling thread and may block it, so that thread has to be dedicated.
    fn begin(&self) -> Begun<'_>;

    /// Makes room for a transaction that has failed with [`Error::MapFull`], or that will write about `bytes`.
    /// The caller must hold no snapshot or transaction of this store.
    async fn grow(&self, _bytes: u64) -> Result<()> {
        Ok(())
    }

    /// Makes every index again from the log, and reports how many entries are done. Readers see the old indexes
    /// until it ends. The thread has to be dedicated, as for [`Self::begin`].
    fn rebuild<'a>(&'a self, report: &'a mut dyn FnMut(u64)) -> LocalBoxFuture<'a, Result<()>>;

    /// Copies the store's file into a folder as it is at one moment, with any damage. Only LMDB has such a file.
    /// The caller has to sync the copy.
    async fn copy_file_to(&self, _folder: &Path, _pages: Pages) -> Result<()> {
        Err(io::Error::from(io::ErrorKind::Unsupported).into())
    }

    /// Reads every table, and compares it with the checksum that its writers have kept. `None` if there are none: only
    /// LMDB has them, from format 3 on.
    async fn verify_checksums(&self) -> Result<Option<ChecksumReport>> {
        Ok(None)
    }

    /// The interned strings that no entry uses any more, in groups that are each quick to drop. It reads the whole
    /// log. Only LMDB interns strings.
    async fn unused_strings(&self) -> Result<Vec<UnusedStrings>> {
        Ok(Vec::new())
    }

    /// What it takes on disk.
    async fn size_bytes(&self) -> Result<u64>;

    /// Yields an item soon after any process has added to [`TableId::CHANGES`]. `None` if only one server can run on
    /// this store.
    async fn watch_changes(&self) -> Result<Option<BoxStream<'static, ()>>> {
        Ok(None)
    }

    /// Takes a name for this server alone, unless another has it. It is held until it is released, this server
    /// dies, or a minute has passed.
    async fn lease(&self, _name: &str) -> Result<bool> {
        Ok(true)
    }

    /// Ends a lease.
    async fn release(&self, _name: &str) -> Result<()> {
        Ok(())
    }
}

/// How long a read is expected to hold its snapshot. PostgreSQL has few connections, and keeps most for quick reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// If it turns out slow while other slow reads have their share, it fails with [`Error::TooManySlowReads`].
    Quick,
    /// It waits for its turn among the slow reads, and fails in the same way if that does not come.
    Slow,
}

/// Which pages of a store's file are copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pages {
    /// Those that hold data, and so nothing that has been erased.
    InUse,
    /// All, which works whatever they hold.
    All,
}

/// The future of [`Store::begin`].
pub type Begun<'a> = LocalBoxFuture<'a, Result<Box<dyn Transaction + 'a>>>;

/// One unchanging view of the store.
#[async_trait]
pub trait Snapshot: Send {
    /// A number that rises with every transaction that changes anything. A transaction's own snapshot has none, since it
    /// may be undone, and nor has a database that is still to be upgraded.
    fn revision(&self) -> Option<u64> {
        None
    }

    /// What has changed between an earlier revision and this one. `None` if that is not known, or is everything.
    async fn changed_since(&mut self, _revision: u64) -> Result<Option<Vec<Scope>>> {
        Ok(None)
    }

    /// What each name stands for, in the same order.
    async fn entries(&mut self, names: &[Name<'_>]) -> Result<Vec<Option<Entry>>>;

    /// What one name stands for.
    async fn entry(&mut self, name: Name<'_>) -> Result<Option<Entry>> {
        Ok(self.entries(&[name]).await?.pop().flatten())
    }

    /// As [`Self::entries`]. Each name comes with the receipt of a Reference to it, which was mostly logged right after it.
    async fn targets(&mut self, names: &[(Name<'_>, Time)]) -> Result<Vec<Option<Entry>>> {
        self.entries(&Vec::from_iter(names.iter().map(|(name, _)| *name))).await
    }

    /// The first entries of a listing by time.
    async fn list(&mut self, listing: &Listing<'_>) -> Result<Vec<Entry>>;

    /// How many entries a set of associations or acks has, for each schema and variant. The cost is that of
    /// the answer. Other sets have no counts.
    async fn counts(&mut self, set: Set<'_>) -> Result<Vec<Count>>;

    /// The first children of a key, by name.
    async fn list_keys(&mut self, listing: &KeyListing<'_>) -> Result<Vec<Child>>;

    /// Up to `limit` of the current and retained versions at or below `key`, in no particular order.
    async fn versions(&mut self, key: &str, reach: Reach, limit: usize) -> Result<Vec<Cdid>>;

    /// Whether anyone but `author` wrote a current record below `key`.
    async fn has_other_author_below(&mut self, key: &str, author: &str) -> Result<bool>;

    /// The value of one row.
    async fn row(&mut self, table: TableId, key: &str) -> Result<Option<String>>;

    /// The values of several rows, in the same order.
    async fn rows_at(&mut self, table: TableId, keys: &[String]) -> Result<Vec<Option<String>>> {
        let mut values = Vec::with_capacity(keys.len());
        for key in keys {
            values.push(self.row(table, key).await?);
        }
        Ok(values)
    }

    /// The first `limit` rows whose keys sort after `after`, as keys and values.
    async fn rows(&mut self, table: TableId, after: &str, limit: usize) -> Result<Vec<(String, String)>>;

    /// The greatest key of a table.
    async fn last_key(&mut self, table: TableId) -> Result<Option<String>>;

    /// How many rows a table has. The number is stored, so this scans nothing. The store must have been upgraded.
    async fn row_count(&mut self, table: TableId) -> Result<u64>;
}

/// Exclusive access to the store. Dropping it undoes everything it did.
#[async_trait(?Send)]
pub trait Transaction {
    /// The state with everything that this transaction has applied so far.
    fn snapshot(&mut self) -> Result<Box<dyn Snapshot + '_>>;

    /// Whether a read costs a round trip, so that [`Self::preview`] is worth its work.
    fn has_prefetch(&self) -> bool {
        false
    }

    /// As [`Self::snapshot`], but what is not in memory yet reads as absent, and is noted for [`Self::prefetch`].
    /// Its reads fail once there have been too many.
    fn preview(&mut self) -> Result<Box<dyn Snapshot + '_>> {
        self.snapshot()
    }

    /// Brings all that previews have missed into memory, in one round trip. False if they have missed nothing.
    async fn prefetch(&mut self) -> Result<bool> {
        Ok(false)
    }

    /// Applies effects in order. Entries are logged as received at `now`, or just after the latest entry.
    ///
    /// After an error the transaction is good only for dropping.
    async fn apply(&mut self, effects: &[Effect], now: Time) -> Result<()>;

    /// Says that only copies and rows will be applied, and a great many, and that nothing will be read.
    async fn expect_bulk(&mut self) -> Result<()> {
        Ok(())
    }

    /// The part of [`Store::rebuild`] that is done in a transaction.
    async fn reindex(&mut self, report: &mut dyn FnMut(u64)) -> Result<()>;

    /// Has [`Store::verify_checksums`] say that this is a copy of a damaged store.
    fn mark_damaged(&mut self) -> Result<()> {
        Ok(())
    }

    /// Has it take the log and the rows, as they are now, to be whole.
    fn accept_as_whole(&mut self) -> Result<()> {
        Ok(())
    }

    /// Makes it all visible, and returns once it is on disk.
    async fn commit(self: Box<Self>) -> Result<()>;
}
