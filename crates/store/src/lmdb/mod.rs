//! The embedded store. [`layout`] says what is kept where.

mod by_key;
mod by_time;
mod index;
mod layout;
mod race;
mod reader;
mod snapshot;
mod tree;
mod writer;

use std::path::Path;

use async_trait::async_trait;
use heed::{CommitOrAbort, Env, EnvOpenOptions, WithoutTls};
use tokio::sync::Semaphore;

use self::{
    layout::{Counter, TABLE_NAMES, Tables},
    snapshot::LmdbSnapshot,
    writer::Writer,
};
use crate::{Begun, Error, Result, Snapshot, Store, Transaction};

/// Rises whenever an older release could misread what a newer one wrote.
const FORMAT_VERSION: u64 = 1;

/// Address space, not memory or disk: the file grows as it fills.
const MAP_BYTES: usize = 1 << 40;

/// LMDB has a fixed table of readers. This process takes at most half, and leaves the rest to commands.
const MAX_SNAPSHOTS: u32 = 512;

/// A store in a folder of its own. Several processes may have it open at once.
pub struct Lmdb {
    env: Env<WithoutTls>,
    tables: Tables,
    snapshots: Semaphore,
}

impl Lmdb {
    /// Whether the folder holds a store.
    pub fn exists(folder: &Path) -> bool {
        folder.join("data.mdb").exists()
    }

    /// Opens the store in an existing folder, making it if the folder holds none.
    pub fn open(folder: &Path) -> Result<Self> {
        Self::with_map(folder, MAP_BYTES)
    }

    fn with_map(folder: &Path, map_bytes: usize) -> Result<Self> {
        let mut options = EnvOpenOptions::new().read_txn_without_tls();
        options.map_size(map_bytes).max_readers(2 * MAX_SNAPSHOTS).max_dbs(TABLE_NAMES.len() as u32);
        #[expect(unsafe_code)]
        // SAFETY: The mapped file changes only through LMDB, whose locking is left on.
        let env = unsafe { options.open(folder)? };
        // The readers of a killed process would otherwise pin old pages for ever.
        env.clear_stale_readers()?;

        let tables = env.create_databases_and_commit(env.write_txn()?, |opener, txn| {
            let counters = opener.create_database(txn, Some(TABLE_NAMES[0]))?;
            match Counter::Format.get(counters, txn)? {
                0 => Counter::Format.set(counters, txn, FORMAT_VERSION)?,
                FORMAT_VERSION => {}
                found => return Err(Error::NewerFormat { found, known: FORMAT_VERSION }),
            }
            let mut tables = [counters; TABLE_NAMES.len()];
            for (table, name) in tables.iter_mut().zip(TABLE_NAMES) {
                *table = opener.create_database(txn, Some(name))?;
            }
            Ok(CommitOrAbort::<_, ()>::Commit(tables))
        })?;
        Ok(Self {
            env,
            tables: tables.unwrap_commit().into(),
            snapshots: Semaphore::new(MAX_SNAPSHOTS as usize),
        })
    }
}

#[async_trait]
impl Store for Lmdb {
    async fn snapshot(&self) -> Result<Box<dyn Snapshot + '_>> {
        let permit = self.snapshots.acquire().await.ok();
        Ok(Box::new(LmdbSnapshot { txn: self.env.read_txn()?, tables: &self.tables, permit }))
    }

    async fn size_bytes(&self) -> Result<u64> {
        Ok(self.env.real_disk_size()?)
    }

    fn begin(&self) -> Begun<'_> {
        Box::pin(async {
            Ok(Box::new(Writer { txn: self.env.write_txn()?, tables: &self.tables }) as Box<dyn Transaction>)
        })
    }
}

impl From<heed::Error> for Error {
    fn from(error: heed::Error) -> Self {
        use std::io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        /// LMDB reports a write that was cut short as this.
        const EIO: i32 = 5;
        match &error {
            heed::Error::Mdb(heed::MdbError::MapFull) => Self::Full(error.to_string()),
            heed::Error::Io(cause)
                if matches!(cause.kind(), StorageFull | QuotaExceeded | FileTooLarge)
                    || cause.raw_os_error() == Some(EIO) =>
            {
                Self::Full(error.to_string())
            }
            _ => Self::Lmdb(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_full_map_refuses_a_transaction_whole_and_takes_one_that_fits() {
        let folder = tempfile::tempdir().unwrap();
        let store = Lmdb::with_map(folder.path(), 1 << 20).unwrap();
        let put = async |bytes: usize| {
            let note = crate::Effect::Note {
                shelf: crate::Shelf::Abuse,
                name: "a".into(),
                text: Some("x".repeat(bytes)),
            };
            let mut transaction = store.begin().await?;
            transaction.apply(&[note], precast_protocol::Time::MIN).await?;
            transaction.commit().await
        };
        put(1).await.unwrap();
        assert!(matches!(put(2 << 20).await, Err(Error::Full(_))));
        assert_eq!(
            store.snapshot().await.unwrap().note(crate::Shelf::Abuse, "a").await.unwrap().unwrap(),
            "x"
        );
        put(2).await.unwrap();
    }

    #[test]
    fn a_newer_format_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let store = Lmdb::open(folder.path()).unwrap();
        let mut txn = store.env.write_txn().unwrap();
        Counter::Format.set(store.tables.counters, &mut txn, FORMAT_VERSION + 1).unwrap();
        txn.commit().unwrap();
        drop(store);

        let error = Lmdb::open(folder.path()).err().unwrap();
        assert!(error.to_string().contains("use a newer precast"), "{error}");
    }
}
