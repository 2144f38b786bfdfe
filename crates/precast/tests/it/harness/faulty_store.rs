//! A real store that fails when a test says so.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

use async_trait::async_trait;
use futures_util::{future::LocalBoxFuture, stream::BoxStream};
use precast_protocol::Time;
use precast_store::{
    Begun, ChecksumReport, Effect, Error, Pace, Result, Snapshot, Store, Transaction, UnusedStrings,
};

pub(crate) struct FaultyStore {
    inner: Arc<dyn Store>,
    pub(crate) panics_on_reads: AtomicBool,
    /// Transactions do their work, and then find the disk full.
    pub(crate) fails_commits: AtomicBool,
    /// How many reads have had a snapshot. The server's background work mostly takes its own another way.
    pub(crate) read_count: AtomicUsize,
}

impl FaultyStore {
    pub(super) fn new(inner: Arc<dyn Store>) -> Self {
        Self { inner, panics_on_reads: false.into(), fails_commits: false.into(), read_count: 0.into() }
    }
}

#[async_trait]
impl Store for FaultyStore {
    async fn snapshot(&self) -> Result<Box<dyn Snapshot + '_>> {
        assert!(!self.panics_on_reads.load(SeqCst), "on purpose");
        self.inner.snapshot().await
    }

    async fn paced_snapshot(&self, pace: Pace) -> Result<Box<dyn Snapshot + '_>> {
        assert!(!self.panics_on_reads.load(SeqCst), "on purpose");
        self.read_count.fetch_add(1, SeqCst);
        self.inner.paced_snapshot(pace).await
    }

    async fn revision(&self) -> Result<Option<u64>> {
        self.inner.revision().await
    }

    async fn verify_checksums(&self) -> Result<Option<ChecksumReport>> {
        self.inner.verify_checksums().await
    }

    fn begin(&self) -> Begun<'_> {
        if !self.fails_commits.load(SeqCst) {
            return self.inner.begin();
        }
        Box::pin(async {
            let transaction = FailingTransaction(self.inner.begin().await?, &self.fails_commits);
            Ok(Box::new(transaction) as Box<dyn Transaction>)
        })
    }

    async fn grow(&self, bytes: u64) -> Result<()> {
        self.inner.grow(bytes).await
    }

    fn rebuild<'a>(&'a self, report: &'a mut dyn FnMut(u64)) -> LocalBoxFuture<'a, Result<()>> {
        self.inner.rebuild(report)
    }

    async fn unused_strings(&self) -> Result<Vec<UnusedStrings>> {
        self.inner.unused_strings().await
    }

    async fn size_bytes(&self) -> Result<u64> {
        self.inner.size_bytes().await
    }

    async fn watch_changes(&self) -> Result<Option<BoxStream<'static, ()>>> {
        self.inner.watch_changes().await
    }

    async fn lease(&self, name: &str) -> Result<bool> {
        self.inner.lease(name).await
    }

    async fn release(&self, name: &str) -> Result<()> {
        self.inner.release(name).await
    }
}

struct FailingTransaction<'a>(Box<dyn Transaction + 'a>, &'a AtomicBool);

#[async_trait(?Send)]
impl Transaction for FailingTransaction<'_> {
    fn snapshot(&mut self) -> Result<Box<dyn Snapshot + '_>> {
        self.0.snapshot()
    }

    async fn apply(&mut self, effects: &[Effect], now: Time) -> Result<()> {
        self.0.apply(effects, now).await
    }

    async fn reindex(&mut self, report: &mut dyn FnMut(u64)) -> Result<()> {
        self.0.reindex(report).await
    }

    async fn commit(self: Box<Self>) -> Result<()> {
        // A write that has come after the fault's end may have joined this transaction.
        if self.1.load(SeqCst) { Err(Error::Full("on purpose".into())) } else { self.0.commit().await }
    }
}
