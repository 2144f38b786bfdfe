//! A pooled connection, and the statements that are sent on it.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use deadpool_postgres::{Object, Pool, PoolError};
use futures_util::{FutureExt, future::try_join_all};
use sha2::{Digest, Sha256};
use tokio_postgres::{Row, error::SqlState, types::ToSql};

use super::slots::{Slot, WORK_PER_STATEMENT};
use crate::{Error, Result};

type Answer<T> = std::result::Result<T, tokio_postgres::Error>;

/// A statement's parameters. Only placeholders go into its text, so each shape is prepared once.
#[derive(Default)]
pub(super) struct Parameters(Vec<Box<dyn ToSql + Send + Sync>>);

impl Parameters {
    /// Gives the placeholder.
    pub(super) fn bind(&mut self, value: impl ToSql + Send + Sync + 'static) -> String {
        self.0.push(Box::new(value));
        format!("${}", self.0.len())
    }

    pub(super) fn bytes(&mut self, bytes: impl AsRef<[u8]>) -> String {
        self.bind(bytes.as_ref().to_vec())
    }

    /// One column of an `unnest`.
    pub(super) fn array<T: ToSql + Send + Sync + 'static>(
        &mut self,
        sql_type: &str,
        values: impl IntoIterator<Item = T>,
    ) -> String {
        format!("{}::{sql_type}[]", self.bind(Vec::from_iter(values)))
    }
}

pub(super) struct Statement {
    pub(super) text: String,
    pub(super) parameters: Parameters,
}

/// For a text column, which holds identifiers and cannot hold U+0000. What has one matches none of them.
pub(super) fn identifier(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

pub(super) fn digest(text: &str) -> Vec<u8> {
    Sha256::digest(text)[..16].to_vec()
}

/// It goes back to its pool with no transaction open.
pub(super) struct Session {
    client: Option<Object>,
    pub(super) timeout: Duration,
    pub(super) is_in_transaction: bool,
    is_lost: AtomicBool,
    /// A reader's. It is given up after the connection.
    pub(super) slot: Option<Slot>,
}

impl Session {
    pub(super) async fn take(pool: &Pool, timeout: Duration) -> Result<Self> {
        let client = pool.get().await.map_err(|error| match error {
            PoolError::Backend(error) => Error::Away(describe(&error)),
            _ => Error::Away("no connection in time".into()),
        })?;
        Ok(Self {
            client: Some(client),
            timeout,
            is_in_transaction: false,
            is_lost: false.into(),
            slot: None,
        })
    }

    pub(super) async fn query(&self, text: &str, parameters: Parameters) -> Result<Vec<Row>> {
        self.charge(WORK_PER_STATEMENT)?;
        let rows =
            self.in_time(async { self.send(&self.client().prepare_cached(text).await?, parameters).await });
        let rows = rows.await?;
        self.charge(rows.len()).map(|()| rows)
    }

    /// Prepares statements, and gives a future whose first poll sends them all in order. [`Self::query`] may have to
    /// prepare its statement first, so several of those can overtake each other.
    pub(super) async fn in_order(
        &self,
        statements: Vec<Statement>,
    ) -> Result<impl Future<Output = Result<Vec<Vec<Row>>>>> {
        let prepared = statements.iter().map(|statement| self.client().prepare_cached(&statement.text));
        let prepared = self.in_time(try_join_all(prepared)).await?;
        let sends = prepared
            .into_iter()
            .zip(statements)
            .map(async |(prepared, statement)| self.send(&prepared, statement.parameters).await);
        Ok(self.in_time(try_join_all(sends)))
    }

    /// Counts rows that are read or are about to be, which tells a slow read from a quick one.
    pub(super) fn charge(&self, rows: usize) -> Result<()> {
        self.slot.as_ref().map_or(Ok(()), |slot| slot.charge(rows))
    }

    async fn send(&self, statement: &tokio_postgres::Statement, parameters: Parameters) -> Answer<Vec<Row>> {
        let values = Vec::from_iter(parameters.0.iter().map(|value| &**value as _));
        self.client().query(statement, &values).await
    }

    /// Runs statements that have no parameters.
    pub(super) async fn run(&self, statements: &str) -> Result<()> {
        self.in_time(self.client().batch_execute(statements)).await
    }

    fn client(&self) -> &Object {
        self.client.as_ref().expect("it is taken only on drop")
    }

    async fn in_time<T>(&self, work: impl Future<Output = Answer<T>>) -> Result<T> {
        if self.is_lost() {
            return Err(Error::Away("the connection is lost".into()));
        }
        let (error, is_lock_held) = match tokio::time::timeout(self.timeout, work).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error)) => {
                let is_lock_held = error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE);
                (error.into(), is_lock_held)
            }
            Err(_) => (Error::Away(format!("no answer within {:?}", self.timeout)), false),
        };
        self.is_lost.fetch_or(matches!(error, Error::Away(_)) && !is_lock_held, Relaxed);
        Err(error)
    }

    /// Such a one is closed, and does not go back to its pool.
    pub(super) fn is_lost(&self) -> bool {
        self.is_lost.load(Relaxed)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        match self.client.take() {
            Some(client) if self.is_lost() => drop(Object::take(client)),
            // The first poll sends it, and the connection's next statement queues behind it.
            Some(client) if self.is_in_transaction => drop(client.batch_execute("ROLLBACK").now_or_never()),
            _ => {}
        }
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        // The classes for a lost connection and a server that is stopping, a read-only standby, and a lock that
        // another replica has held for too long.
        let is_passing =
            |code: &str| ["08", "57", "25006", "25P03", "55P03"].iter().any(|class| code.starts_with(class));
        let is_io = std::error::Error::source(&error).is_some_and(|cause| cause.is::<std::io::Error>());
        match error.is_closed() || is_io || error.code().is_some_and(|state| is_passing(state.code())) {
            true => Self::Away(describe(&error)),
            false if error.code() == Some(&SqlState::DISK_FULL) => Self::Full(describe(&error)),
            false => Self::Postgres(describe(&error)),
        }
    }
}

/// A server's details can quote a row, so they are left out.
pub(super) fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}
