//! What a server shows of itself to its operator.

use crate::{
    access::AccessControl,
    base::Result,
    engine::JOBS,
    fanout::{DELIVERIES, Realtime},
};

/// A server's figures at one moment.
#[derive(Debug)]
pub struct State {
    /// How many decisions policies have refused since the start. Each hidden row of a page is one.
    pub refusals: u64,
    /// The deliveries that are owed to peers.
    pub backlog: u64,
    /// The deliveries that have been given up in the last 30 days.
    pub given_up: u64,
    /// The other jobs that are waiting or running.
    pub jobs: u64,
    /// The other jobs that have been given up in the last 30 days.
    pub jobs_given_up: u64,
    /// The open realtime sockets.
    pub subscribers: u64,
    /// What the store takes on disk.
    pub store_bytes: u64,
}

/// Tells how the server is doing.
pub struct Monitoring {
    access: AccessControl,
    realtime: Realtime,
}

impl Monitoring {
    pub(crate) fn new(access: AccessControl, realtime: Realtime) -> Self {
        Self { access, realtime }
    }

    /// Fails unless the store answers.
    pub async fn check_store(&self) -> Result<()> {
        self.access.database.raw_snapshot().await.map(drop)
    }

    /// The figures just now.
    pub async fn state(&self) -> Result<State> {
        let store_bytes = self.access.database.size_bytes().await?;
        let snapshot = &mut *self.access.database.raw_snapshot().await?;
        Ok(State {
            refusals: self.access.refusals(),
            backlog: DELIVERIES.tables.pending.count(snapshot).await?,
            given_up: DELIVERIES.tables.given_up.count(snapshot).await?,
            jobs: JOBS.pending.count(snapshot).await?,
            jobs_given_up: JOBS.given_up.count(snapshot).await?,
            subscribers: self.realtime.subscriber_count() as u64,
            store_bytes,
        })
    }
}
