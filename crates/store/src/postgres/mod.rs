//! The store for several replicas. `migrations/` has the schema.
//!
//! Writers take turns on one locked row, and decide inside their transaction, just as on LMDB. So racing commits
//! end as a serial order would, with no conflict to detect or retry. Readers take no lock.

mod address;
mod buffer;
mod connection;
mod counts;
mod intersection;
mod leases;
mod listings;
mod migration;
mod names;
mod notifications;
mod overlay;
mod overlay_snapshot;
mod pending;
mod rebuild;
mod revisions;
mod row;
mod session;
mod shared_query;
mod slots;
mod snapshot;
mod tables;
mod tree;
mod versions;
mod writer;

use std::{
    hash::{BuildHasher, RandomState},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

pub use address::Address;
use async_trait::async_trait;
use deadpool_postgres::Pool;
use futures_util::{future::LocalBoxFuture, stream::BoxStream};

use self::{
    session::Session,
    shared_query::SharedQuery,
    slots::{SLOTS, Slots},
    snapshot::PostgresSnapshot,
    writer::Writer,
};
use crate::{Begun, Pace, Result, Snapshot, Store, Transaction};

/// A database that says nothing for this long counts as away.
const READ_TIMEOUT: Duration = Duration::from_secs(5);
const WRITE_TIMEOUT: Duration = Duration::from_secs(8);

/// A store in a PostgreSQL database, which any number of servers may share.
pub struct Postgres {
    address: Address,
    /// With the writer's and the one that listens, a replica has 18 connections.
    readers: Pool,
    slots: Slots,
    revision_query: SharedQuery,
    /// Apart, so that a flood of reads cannot starve the writer.
    writers: Pool,
    /// Tells this server from the others.
    replica: i64,
    is_upgraded: AtomicBool,
}

impl Postgres {
    /// Whether the database holds a store.
    pub async fn exists(address: &Address) -> Result<bool> {
        migration::has_run(&Session::take(&address.0.pool(1), READ_TIMEOUT).await?).await
    }

    /// Connects, and makes the schema if the database has none.
    pub async fn open(address: Address) -> Result<Self> {
        let store = Self {
            readers: address.0.pool(SLOTS),
            slots: Slots::new(),
            revision_query: SharedQuery::default(),
            writers: address.0.pool(1),
            replica: RandomState::new().hash_one(std::process::id()) as i64,
            address,
            is_upgraded: AtomicBool::new(false),
        };
        let version = migration::version(&Session::take(&store.writers, READ_TIMEOUT).await?).await?;
        store.is_upgraded.store(version == migration::VERSION, Relaxed);
        if version == 0 {
            store.upgrade().await?;
        }
        Ok(store)
    }

    async fn reader(&self, pace: Option<Pace>) -> Result<Session> {
        let slot = self.slots.take(pace).await?;
        let mut session = Session::take(&self.readers, READ_TIMEOUT).await?;
        session.slot = Some(slot);
        Ok(session)
    }

    async fn open_snapshot(&self, pace: Option<Pace>) -> Result<Box<dyn Snapshot + '_>> {
        let session = self.reader(pace).await?;
        Ok(Box::new(PostgresSnapshot::open(session, self.is_upgraded.load(Relaxed)).await?))
    }

    async fn upgrade(&self) -> Result<()> {
        if !self.is_upgraded.load(Relaxed) {
            migration::run(&self.writers).await?;
            self.is_upgraded.store(true, Relaxed);
        }
        Ok(())
    }
}

#[async_trait]
impl Store for Postgres {
    async fn snapshot(&self) -> Result<Box<dyn Snapshot + '_>> {
        self.open_snapshot(None).await
    }

    async fn paced_snapshot(&self, pace: Pace) -> Result<Box<dyn Snapshot + '_>> {
        self.open_snapshot(Some(pace)).await
    }

    async fn revision(&self) -> Result<Option<u64>> {
        let query =
            async { revisions::current(&self.reader(None).await?, self.is_upgraded.load(Relaxed)).await };
        self.revision_query.run(query).await
    }

    fn begin(&self) -> Begun<'_> {
        Box::pin(async {
            self.upgrade().await?;
            Ok(Box::new(Writer::begin(Session::take(&self.writers, WRITE_TIMEOUT).await?).await?)
                as Box<dyn Transaction>)
        })
    }

    fn rebuild<'a>(&'a self, report: &'a mut dyn FnMut(u64)) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(async {
            self.upgrade().await?;
            rebuild::run(&self.writers, report).await
        })
    }

    async fn size_bytes(&self) -> Result<u64> {
        let text = "SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class WHERE relkind = 'r' \
                    AND relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'entries'::regclass)";
        let rows = self.reader(None).await?.query(text, Default::default()).await?;
        Ok(rows[0].try_get::<_, i64>(0)? as u64)
    }

    async fn watch_changes(&self) -> Result<Option<BoxStream<'static, ()>>> {
        notifications::watch(self.address.clone(), self.replica).await.map(Some)
    }

    async fn lease(&self, name: &str) -> Result<bool> {
        leases::take(&self.reader(None).await?, name, self.replica).await
    }

    async fn release(&self, name: &str) -> Result<()> {
        leases::release(&self.reader(None).await?, name, self.replica).await
    }
}
