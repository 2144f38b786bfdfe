//! The embedded store. [`layout`] says what is kept where.

mod by_key;
mod by_time;
mod checksums;
mod file;
mod format;
mod index;
mod layout;
mod map;
mod multi_get;
mod page;
mod race;
mod reader;
mod revisions;
mod rows;
mod snapshot;
mod space;
mod strings;
mod tree;
mod writer;

use std::{fs::File, path::Path};

use async_trait::async_trait;
use futures_util::future::LocalBoxFuture;
use heed::{CommitOrAbort, Env, WithoutTls, types::Bytes};

pub use self::checksums::ChecksumReport;
use self::{
    layout::{ByteOrder, Counter, TABLE_NAMES, Tables},
    map::Map,
    snapshot::LmdbSnapshot,
    writer::Writer,
};
use crate::{Begun, Error, Pages, Result, Snapshot, Store, Transaction, UnusedStrings};

/// A store in a folder of its own. Several processes may have it open at once.
pub struct Lmdb {
    map: Map,
    tables: Tables,
    data_file: File,
    /// LMDB's lock file. Closing any descriptor of it drops this process's locks, so this is declared after the map.
    lock_file: File,
}

impl Lmdb {
    /// The name of the file that holds the data.
    pub const FILE: &str = file::NAME;

    /// Whether the folder holds a store.
    pub fn exists(folder: &Path) -> bool {
        folder.join(Self::FILE).exists()
    }

    /// A number that rises with each write to the folder's store. Fails if its file has been cut short.
    pub fn last_transaction(folder: &Path) -> Result<u64> {
        Ok(file::check(folder)?.1)
    }

    /// Opens the store in an existing folder, making it if the folder holds none.
    pub fn open(folder: &Path) -> Result<Self> {
        let file_bytes = if Self::exists(folder) { file::check(folder)?.0 } else { 0 };
        let mut map = Map::open(folder, file_bytes)?;
        let tables = map.set_up(open_tables)?;
        Ok(Self {
            map,
            tables,
            data_file: File::open(folder.join(Self::FILE))?,
            lock_file: File::open(folder.join("lock.mdb"))?,
        })
    }

    async fn read(&self) -> Result<LmdbSnapshot<'_>> {
        let (txn, permit) = self.map.read().await?;
        Ok(LmdbSnapshot { txn, tables: &self.tables, map: Some(&self.map), _permit: Some(permit) })
    }
}

fn open_tables(env: &Env<WithoutTls>) -> Result<Tables> {
    let tables = env.create_databases_and_commit(env.write_txn()?, |opener, txn| {
        let counters = opener.create_database(txn, Some(TABLE_NAMES[0]))?;
        if format::check(Counter::Format.get(counters, txn)?)? == 0 {
            Counter::Format.set(counters, txn, format::VERSION)?;
        }
        let mut tables = [counters; TABLE_NAMES.len()];
        for (table, name) in tables.iter_mut().zip(TABLE_NAMES) {
            *table = opener.create_database(txn, Some(name))?;
            // The comparator stays with the table, whichever handle is used.
            opener
                .database_options()
                .types::<Bytes, Bytes>()
                .key_comparator::<ByteOrder>()
                .name(name)
                .create(txn)?;
        }
        Ok::<_, Error>(CommitOrAbort::<_, ()>::Commit((opener.create_database(txn, None)?, tables)))
    })?;
    let (main, named) = tables.unwrap_commit();
    Ok(Tables::new(main, named))
}

#[async_trait]
impl Store for Lmdb {
    async fn snapshot(&self) -> Result<Box<dyn Snapshot + '_>> {
        Ok(Box::new(self.read().await?))
    }

    async fn revision(&self) -> Result<Option<u64>> {
        self.map.last_transaction().map(Some)
    }

    async fn verify_checksums(&self) -> Result<Option<ChecksumReport>> {
        let snapshot = self.read().await?;
        let version = Counter::Format.get(self.tables.counters, &snapshot.txn)?;
        (version >= format::FIRST_WITH_CHECKSUMS).then(|| snapshot.reader().verify_checksums()).transpose()
    }

    async fn unused_strings(&self) -> Result<Vec<UnusedStrings>> {
        strings::find_unused(self).await
    }

    async fn size_bytes(&self) -> Result<u64> {
        self.map.file_bytes()
    }

    fn begin(&self) -> Begun<'_> {
        Box::pin(async {
            let (txn, _permit) = self.map.write().await?;
            let (changed, checksum_changes) = Default::default();
            let mut writer = Writer {
                txn,
                tables: &self.tables,
                file: &self.data_file,
                changed,
                checksum_changes,
                _permit,
            };
            format::upgrade(&mut writer, &self.lock_file)?;
            Ok(Box::new(writer) as Box<dyn Transaction>)
        })
    }

    async fn copy_file_to(&self, folder: &Path, pages: Pages) -> Result<()> {
        self.map.copy_to(&folder.join(Self::FILE), pages).await
    }

    async fn grow(&self, bytes: u64) -> Result<()> {
        self.map.grow(bytes as usize).await
    }

    fn rebuild<'a>(&'a self, report: &'a mut dyn FnMut(u64)) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(async move {
            // The old indexes keep their pages until the commit. There may be room even if this fails.
            _ = self.grow(0).await;
            loop {
                let attempt = async {
                    let mut transaction = self.begin().await?;
                    transaction.reindex(report).await?;
                    transaction.commit().await
                };
                match attempt.await {
                    Err(Error::MapFull) => self.grow(0).await?,
                    outcome => return outcome,
                }
            }
        })
    }
}

impl From<heed::Error> for Error {
    fn from(error: heed::Error) -> Self {
        use std::io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        match &error {
            heed::Error::Mdb(heed::MdbError::MapFull | heed::MdbError::MapResized) => Self::MapFull,
            heed::Error::Io(cause) if matches!(cause.kind(), StorageFull | QuotaExceeded | FileTooLarge) => {
                Self::Full(error.to_string())
            }
            _ => Self::Lmdb(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TABLE: crate::TableId = crate::TableId(5);

    #[tokio::test]
    async fn a_full_map_refuses_a_transaction_whole_and_takes_it_once_it_has_grown() {
        let folder = tempfile::tempdir().unwrap();
        let store = Lmdb::open(folder.path()).unwrap();
        let put = async |bytes: usize| {
            let row = crate::Effect::SetRow { table: TABLE, key: "a".into(), value: Some("x".repeat(bytes)) };
            let mut transaction = store.begin().await?;
            transaction.apply(&[row], precast_protocol::Time::MIN).await?;
            transaction.commit().await
        };
        put(1).await.unwrap();
        assert!(matches!(put(20 << 20).await, Err(Error::MapFull)));
        assert_eq!(store.snapshot().await.unwrap().row(TABLE, "a").await.unwrap().unwrap(), "x");
        put(2).await.unwrap();
        store.grow(0).await.unwrap();
        put(20 << 20).await.unwrap();
    }

    #[tokio::test]
    async fn a_newer_format_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let store = Lmdb::open(folder.path()).unwrap();
        let (mut txn, permit) = store.map.write().await.unwrap();
        Counter::Format.set(store.tables.counters, &mut txn, format::VERSION + 1).unwrap();
        txn.commit().unwrap();
        drop(permit);
        assert!(matches!(store.begin().await, Err(Error::NewerFormat { .. })));
        drop(store);

        let error = Lmdb::open(folder.path()).err().unwrap();
        assert!(error.to_string().contains("use a newer precast"), "{error}");
    }
}
