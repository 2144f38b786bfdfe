//! Wakes a replica when another has added to the change feed.
//!
//! A commit inserts its changes in its own transaction, and `NOTIFY` only says that there are some. So a notification
//! that is lost loses nothing.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream, stream::BoxStream};
use tokio::{
    sync::Notify,
    task::AbortHandle,
    time::{error::Elapsed, timeout},
};
use tokio_postgres::{AsyncMessage, Client};

use super::{Address, READ_TIMEOUT};
use crate::{Error, Result};

/// A quiet connection is tried this often, which shows one that has died in silence.
const PING_INTERVAL: Duration = Duration::from_secs(5);
const RECONNECT_INTERVAL: Duration = Duration::from_millis(500);

pub(super) async fn watch(address: Address, replica: i64) -> Result<BoxStream<'static, ()>> {
    let listener = Listener::open(&address, replica).await?;
    let wakeups = stream::unfold((address, listener), move |(address, mut listener)| async move {
        if let Err(error) = listener.wait(replica).await {
            tracing::error!(%error, "database lost");
            drop(listener);
            listener = reconnect(&address, replica).await;
            tracing::info!("PostgreSQL is back");
        }
        Some(((), (address, listener)))
    });
    Ok(wakeups.boxed())
}

async fn reconnect(address: &Address, replica: i64) -> Listener {
    loop {
        match Listener::open(address, replica).await {
            Ok(listener) => return listener,
            Err(error) => tracing::debug!(%error, "database still away"),
        }
        tokio::time::sleep(RECONNECT_INTERVAL).await;
    }
}

fn in_time(_: Elapsed) -> Error {
    Error::Away("no answer in time".into())
}

/// A connection that listens, and that shows this replica to be alive.
struct Listener {
    client: Client,
    notified: Arc<Notify>,
    task: AbortHandle,
    has_lock: bool,
}

impl Listener {
    async fn open(address: &Address, replica: i64) -> Result<Self> {
        timeout(address.0.timeout(), Self::connect(address, replica)).await.map_err(in_time)?
    }

    async fn connect(address: &Address, replica: i64) -> Result<Self> {
        let (client, mut connection) = address.0.open().await?;
        let notified = Arc::new(Notify::new());
        let notifier = notified.clone();
        let task = tokio::spawn(async move {
            while let Some(Ok(message)) =
                std::future::poll_fn(|context| connection.poll_message(context)).await
            {
                if matches!(message, AsyncMessage::Notification(_)) {
                    notifier.notify_one();
                }
            }
            drop(connection);
            notifier.notify_one();
        });
        let mut listener = Self { client, notified, task: task.abort_handle(), has_lock: false };
        listener.client.batch_execute("LISTEN precast").await?;
        listener.show_alive(replica).await.map(|()| listener)
    }

    /// Returns after a notification, or after a quiet spell. Fails if the connection is lost.
    async fn wait(&mut self, replica: i64) -> Result<()> {
        let was_notified = timeout(PING_INTERVAL, self.notified.notified()).await.is_ok();
        if !was_notified || self.client.is_closed() {
            timeout(READ_TIMEOUT, self.client.batch_execute("SELECT")).await.map_err(in_time)??;
        }
        timeout(READ_TIMEOUT, self.show_alive(replica)).await.map_err(in_time)?
    }

    /// The session before this one keeps the lock until it is found dead.
    async fn show_alive(&mut self, replica: i64) -> Result<()> {
        if !self.has_lock {
            self.has_lock =
                self.client.query_one("SELECT pg_try_advisory_lock($1)", &[&replica]).await?.try_get(0)?;
        }
        Ok(())
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.task.abort();
    }
}
