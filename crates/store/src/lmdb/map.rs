//! The memory map of the store's file, which starts small and grows.
//!
//! One huge map would be simpler, but small boards and `ulimit -v` do not allow it. LMDB can replace its map only while
//! this process has no transaction, so every transaction holds a [`Permit`], and growing waits for all of them.

use std::{
    fs::File,
    os::unix::fs::OpenOptionsExt,
    path::Path,
    sync::{
        PoisonError, RwLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use heed::{CompactionOption, Env, EnvOpenOptions, MdbError, RoTxn, RwTxn, WithoutTls};
use memmap2::MmapOptions;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

use super::layout::TABLE_NAMES;
use crate::{Error, Pages, Result};

/// The map is a multiple of this, and so of every page size. A new store starts with one step.
const STEP_BYTES: usize = 16 << 20;

/// Address space that growing leaves for everything else in the process.
const SPARE_BYTES: usize = 256 << 20;

/// LMDB has a fixed table of readers. This process takes at most half, and leaves the rest to commands.
const MAX_SNAPSHOTS: u32 = 512;

/// New readers queue while growing waits for old ones, so it does not wait for ever.
const READERS_TIMEOUT: Duration = Duration::from_secs(30);

/// Has to outlive its transaction.
pub(super) type Permit<'a> = SemaphorePermit<'a>;

pub(super) struct Map {
    env: Env<WithoutTls>,
    readers: Semaphore,
    writer: Semaphore,
    /// LMDB drops the old map before it makes the new one. If that fails, nothing can be read any more.
    is_lost: AtomicBool,
    /// Keeps the map in place for a look at its header, which needs no transaction and so has no permit.
    resizing: RwLock<()>,
}

impl Map {
    /// `file_bytes` is the length of the folder's store file.
    pub(super) fn open(folder: &Path, file_bytes: u64) -> Result<Self> {
        let mut options = EnvOpenOptions::new().read_txn_without_tls();
        options.map_size((file_bytes as usize + STEP_BYTES).next_multiple_of(STEP_BYTES));
        options.max_readers(2 * MAX_SNAPSHOTS).max_dbs(TABLE_NAMES.len() as u32);
        #[expect(unsafe_code)]
        // SAFETY: The mapped file changes only through LMDB, whose locking is left on.
        let env = unsafe { options.open(folder)? };
        // The readers of a killed process would otherwise pin old pages for ever.
        env.clear_stale_readers()?;
        Ok(Self {
            env,
            readers: Semaphore::new(MAX_SNAPSHOTS as usize),
            writer: Semaphore::new(1),
            is_lost: AtomicBool::new(false),
            resizing: RwLock::new(()),
        })
    }

    /// Runs a transaction before the map is shared.
    pub(super) fn set_up<T>(&mut self, run: impl Fn(&Env<WithoutTls>) -> Result<T>) -> Result<T> {
        loop {
            match run(&self.env) {
                Err(Error::MapFull) => self.resize(0)?,
                outcome => return outcome,
            }
        }
    }

    pub(super) async fn read(&self) -> Result<(RoTxn<'_, WithoutTls>, Permit<'_>)> {
        loop {
            let permit = self.permit(&self.readers, 1).await?;
            let seen_bytes = match self.env.read_txn() {
                // Another process has written past the end of our map.
                Err(heed::Error::Mdb(MdbError::MapResized)) => self.env.info().map_size,
                txn => return Ok((txn?, permit)),
            };
            drop(permit);
            let writer = self.permit(&self.writer, 1).await?;
            // Of the readers that have noticed it together, the first does it.
            if self.env.info().map_size == seen_bytes {
                self.grow_as(&writer, 0).await?;
            }
        }
    }

    pub(super) async fn write(&self) -> Result<(RwTxn<'_>, Permit<'_>)> {
        let permit = self.permit(&self.writer, 1).await?;
        loop {
            match self.env.write_txn() {
                Err(heed::Error::Mdb(MdbError::MapResized)) => {}
                txn => return Ok((txn?, permit)),
            }
            self.grow_as(&permit, 0).await?;
        }
    }

    /// Doubles the map, or adds `bytes` if that is more.
    pub(super) async fn grow(&self, bytes: usize) -> Result<()> {
        self.grow_as(&self.permit(&self.writer, 1).await?, bytes).await
    }

    pub(super) fn env(&self) -> &Env<WithoutTls> {
        &self.env
    }

    pub(super) fn file_bytes(&self) -> Result<u64> {
        Ok(self.env.real_disk_size()?)
    }

    /// The number of the last transaction that any process has committed. It takes none of LMDB's locks.
    pub(super) fn last_transaction(&self) -> Result<u64> {
        let _in_place = self.resizing.read().unwrap_or_else(PoisonError::into_inner);
        self.check_not_lost()?;
        Ok(self.env.info().last_txn_id as u64)
    }

    /// Writes the file as of one moment.
    pub(super) async fn copy_to(&self, path: &Path, pages: Pages) -> Result<()> {
        let _permit = self.read().await?.1;
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
        let option =
            if pages == Pages::InUse { CompactionOption::Enabled } else { CompactionOption::Disabled };
        Ok(self.env.copy_to_file(&mut file, option)?)
    }

    async fn grow_as(&self, _writer: &Permit<'_>, bytes: usize) -> Result<()> {
        // Asked first, so that a store that cannot grow does not hold up its readers at every write.
        self.next_size(bytes)?;
        let readers = timeout(READERS_TIMEOUT, self.permit(&self.readers, MAX_SNAPSHOTS)).await;
        let _readers =
            readers.map_err(|_| Error::Full("a long read keeps its map from growing".into()))??;
        self.resize(bytes)
    }

    /// No transaction may be open.
    fn resize(&self, bytes: usize) -> Result<()> {
        let size = self.next_size(bytes)?;
        let _resizing = self.resizing.write().unwrap_or_else(PoisonError::into_inner);
        #[expect(unsafe_code)]
        // SAFETY: The caller has every permit, or the only reference.
        let resized = unsafe { self.env.resize(size) };
        self.is_lost.store(resized.is_err(), Relaxed);
        tracing::debug!(bytes = size, "map grown");
        Ok(resized?)
    }

    /// Takes smaller steps when address space is short.
    fn next_size(&self, bytes: usize) -> Result<usize> {
        let (file, mapped) = (self.env.try_clone_inner_file()?, self.env.info().map_size);
        let used = mapped.max(file.metadata()?.len() as usize);
        let steps = std::iter::successors(Some(used.max(bytes)), |step| Some(step / 2));
        let mut sizes = steps
            .take_while(|&step| step >= STEP_BYTES)
            .map(|step| (used + step).next_multiple_of(STEP_BYTES));
        let fits = |size: &usize| {
            MmapOptions::new().len(size - mapped + SPARE_BYTES).map_raw_read_only(&file).is_ok()
        };
        sizes
            .find(fits)
            .ok_or_else(|| Error::Full("no address space is left to map it; see ulimit -v".into()))
    }

    async fn permit<'a>(&self, permits: &'a Semaphore, count: u32) -> Result<Permit<'a>> {
        let permit = permits.acquire_many(count).await.expect("it is never closed");
        self.check_not_lost().map(|()| permit)
    }

    fn check_not_lost(&self) -> Result<()> {
        if self.is_lost.load(Relaxed) {
            return Err(Error::Full("its map was lost while growing; restart".into()));
        }
        Ok(())
    }
}
