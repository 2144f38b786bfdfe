//! What replicas tell each other. A bulletin is a row, written in its commit's transaction and numbered without
//! gaps. NOTIFY is only the doorbell, so a replica that was cut off reads on from the last number that it had.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream, stream::BoxStream};
use tokio::{
    sync::Notify,
    task::AbortHandle,
    time::{error::Elapsed, timeout},
};
use tokio_postgres::{AsyncMessage, Client};

use super::{
    Address, READ_TIMEOUT,
    session::{Parameters, Session},
};
use crate::{Bulletin, Error, Result};

/// Old ones are removed after every so many new ones.
const POSTS_BETWEEN_SWEEPS: i64 = 256;
const KEPT_FOR: &str = "10 minutes";

/// With no doorbell it looks this often, which also shows a connection that has died in silence.
const POLL_INTERVAL: Duration = Duration::from_secs(5);
const RECONNECT_INTERVAL: Duration = Duration::from_millis(500);

pub(super) async fn post(session: &Session, number: i64, body: &[u8]) -> Result<()> {
    let mut parameters = Parameters::default();
    let (number_at, body) = (parameters.bind(number), parameters.bytes(body));
    let text = format!(
        "WITH posted AS (INSERT INTO bulletins (number, body) VALUES ({number_at}, {body})) SELECT FROM pg_notify('precast', '')"
    );
    session.query(&text, parameters).await?;
    if number % POSTS_BETWEEN_SWEEPS == 0 {
        let oldest_kept = format!(
            "SELECT number FROM bulletins WHERE posted_at > now() - interval '{KEPT_FOR}' ORDER BY number LIMIT 1"
        );
        session.run(&format!("DELETE FROM bulletins WHERE number < ({oldest_kept})")).await?;
    }
    Ok(())
}

pub(super) async fn follow(address: Address, replica: i64) -> Result<BoxStream<'static, Bulletin>> {
    let line = Line::open(&address, replica).await?;
    let last = line.client.query_one("SELECT last_bulletin FROM state", &[]).await?.try_get(0)?;
    let follower = Follower { address, replica, line: Some(line), last, unread: VecDeque::new() };
    Ok(stream::unfold(follower, async |mut follower| Some((follower.next().await, follower))).boxed())
}

struct Follower {
    address: Address,
    replica: i64,
    line: Option<Line>,
    last: i64,
    unread: VecDeque<Bulletin>,
}

impl Follower {
    async fn next(&mut self) -> Bulletin {
        loop {
            if let Some(bulletin) = self.unread.pop_front() {
                return bulletin;
            }
            let was_connected = self.line.is_some();
            match self.read().await {
                Ok(()) if !was_connected => tracing::info!("PostgreSQL is back"),
                Ok(()) => {}
                Err(error) if was_connected => tracing::error!(%error, "database lost"),
                Err(_) => tokio::time::sleep(RECONNECT_INTERVAL).await,
            }
        }
    }

    /// Reads what is new. If there is nothing, and the connection is not new, it waits for the bell.
    async fn read(&mut self) -> Result<()> {
        let (mut line, is_new) = match self.line.take() {
            Some(line) => (line, false),
            None => (Line::open(&self.address, self.replica).await?, true),
        };
        timeout(READ_TIMEOUT, line.show_alive(self.replica)).await.map_err(in_time)??;
        let text = "SELECT last_bulletin, number, body FROM state LEFT JOIN (SELECT * FROM bulletins WHERE number > $1 ORDER BY number LIMIT 64) AS new ON true ORDER BY number";
        for row in timeout(
            READ_TIMEOUT,
            line.client.query_typed(text, &[(&self.last, tokio_postgres::types::Type::INT8)]),
        )
        .await
        .map_err(in_time)??
        {
            // With no row, the last number is behind ours only if the database has been restored.
            let (number, body): (Option<i64>, Option<Vec<u8>>) = (row.try_get(1)?, row.try_get(2)?);
            let (number, expected) =
                (number.unwrap_or(row.try_get(0)?), self.last + i64::from(body.is_some()));
            self.unread.extend(
                (number != expected)
                    .then_some(Bulletin::Missed)
                    .into_iter()
                    .chain(body.map(Bulletin::Posted)),
            );
            self.last = number;
        }
        if self.unread.is_empty() && !is_new {
            let _ = timeout(POLL_INTERVAL, line.bell.notified()).await;
        }
        self.line = Some(line);
        Ok(())
    }
}

fn in_time(_: Elapsed) -> Error {
    Error::Away("no answer in time".into())
}

/// A connection that listens, and that shows this replica to be alive.
struct Line {
    client: Client,
    bell: Arc<Notify>,
    task: AbortHandle,
    has_lock: bool,
}

impl Line {
    async fn open(address: &Address, replica: i64) -> Result<Self> {
        timeout(address.0.timeout(), Self::connect(address, replica)).await.map_err(in_time)?
    }

    async fn connect(address: &Address, replica: i64) -> Result<Self> {
        let (client, mut connection) = address.0.open().await?;
        let bell = Arc::new(Notify::new());
        let ringer = bell.clone();
        let task = tokio::spawn(async move {
            while let Some(Ok(message)) =
                std::future::poll_fn(|context| connection.poll_message(context)).await
            {
                if matches!(message, AsyncMessage::Notification(_)) {
                    ringer.notify_one();
                }
            }
            drop(connection);
            ringer.notify_one();
        });
        let mut line = Self { client, bell, task: task.abort_handle(), has_lock: false };
        line.client.batch_execute("LISTEN precast").await?;
        line.show_alive(replica).await.map(|()| line)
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

impl Drop for Line {
    fn drop(&mut self) {
        self.task.abort();
    }
}
