//! The baseline: the SQL that the Go reference server v1.12 sends for a request, replayed on PostgreSQL.
//!
//! The statements were derived from reading its source. That server cannot be faster than its own SQL, and the
//! baseline leaves out all else that it does: HTTP, JSON, signatures, policies and Redis.

mod copy;
mod replay;

use std::{cell::RefCell, path::Path, rc::Rc};

use anyhow::Result;
use precast_protocol::SignedDocument;
use tokio::sync::Semaphore;
use tokio_postgres::{Client, NoTls};

use self::replay::{Poster, Reader, Session};
use crate::{
    cluster::Cluster,
    cores::Cores,
    data::Data,
    instance::Instance,
    load::{CLIENTS, Load},
};

/// All rows fit in the buffers. Parallel plans and JIT would only cost time on one core. Commits stay durable.
pub(crate) const SETTINGS: &str = "-c shared_buffers=4GB -c maintenance_work_mem=1GB -c work_mem=64MB -c max_wal_size=16GB \
    -c max_parallel_workers_per_gather=0 -c jit=off -c random_page_cost=1.1 -c autovacuum=off -c checkpoint_timeout=1h";
/// The reference allows this many transactions at a time.
const TRANSACTIONS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Listing {
    Parent,
    Prefix,
}

pub(crate) struct Baseline {
    cluster: Cluster,
}

impl Baseline {
    /// Gives it the rows that `source` has.
    pub(crate) async fn set_up(folder: &Path, source: &Instance) -> Result<Self> {
        if !folder.exists() {
            eprintln!("Copying them into the baseline's tables");
            let baseline = Self { cluster: Cores::Both.host(|| Cluster::start(folder, SETTINGS))? };
            copy::fill(&baseline, source).await?;
        }
        let baseline = Self { cluster: Cores::Server.host(|| Cluster::start(folder, SETTINGS))? };
        let warm_up = "CREATE EXTENSION IF NOT EXISTS pg_prewarm; \
            SELECT pg_prewarm(oid) FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'i')";
        baseline.connect().await?.batch_execute(warm_up).await?;
        Ok(baseline)
    }

    async fn connect(&self) -> Result<Client> {
        let (client, connection) = tokio_postgres::connect(&self.cluster.url("postgres"), NoTls).await?;
        tokio::spawn(connection);
        Ok(client)
    }

    pub(crate) async fn reading_posts(&self, data: &Data, listing: Listing, limit: usize) -> Result<Load> {
        let end = if listing == Listing::Prefix { "/" } else { "" };
        self.reading(CLIENTS, listing, data.open_owners().map(|owner| owner.posts() + end).collect(), limit)
            .await
    }

    /// Pages of any of `selectors`.
    pub(crate) async fn reading(
        &self,
        clients: usize,
        listing: Listing,
        selectors: Vec<String>,
        limit: usize,
    ) -> Result<Load> {
        let (mut readers, selectors) = (Vec::new(), Rc::new(selectors));
        for _ in 0..clients {
            let session = Session::new(self.connect().await?);
            readers.push(Box::new(Reader { session, listing, selectors: selectors.clone(), limit }) as _);
        }
        Ok(Load::new(readers))
    }

    pub(crate) async fn posting(&self, clients: usize, posts: Vec<SignedDocument>) -> Result<Load> {
        let mut sessions = Vec::new();
        for _ in 0..CLIENTS {
            sessions.push(Session::new(self.connect().await?));
        }
        let poster = Poster {
            posts: Rc::new(RefCell::new(posts)),
            sessions: Rc::new((Semaphore::new(CLIENTS), RefCell::new(sessions))),
            transactions: Rc::new(Semaphore::new(TRANSACTIONS)),
        };
        Ok(Load::new((0..clients).map(|_| Box::new(poster.clone()) as _).collect()))
    }
}
