//! Brings the schema up to this release. The number of the last migration is the store's format version.

use std::time::Duration;

use deadpool_postgres::Pool;

use super::session::{Parameters, Session};
use crate::{Error, Result};

const MIGRATIONS: [&str; 3] = [
    include_str!("migrations/001-start.sql"),
    include_str!("migrations/002-changes-and-counts.sql"),
    include_str!("migrations/003-revisions.sql"),
];

pub(super) const VERSION: u64 = MIGRATIONS.len() as u64;

/// Replicas that start together take turns on this advisory lock. It spells "precast".
const LOCK: i64 = 0x0070_7265_6361_7374;

pub(super) async fn has_run(session: &Session) -> Result<bool> {
    Ok(session.query("SELECT to_regclass('migrations') IS NOT NULL", Parameters::default()).await?[0]
        .try_get(0)?)
}

/// The store's format version, or 0 for an empty database. Fails if it is newer than this release.
pub(super) async fn version(session: &Session) -> Result<u64> {
    if !has_run(session).await? {
        return Ok(0);
    }
    let applied =
        session.query("SELECT coalesce(max(number), 0) FROM migrations", Parameters::default()).await?;
    check(applied[0].try_get(0)?)
}

pub(super) fn check(found: i64) -> Result<u64> {
    let found = found as u64;
    if found > VERSION {
        return Err(Error::NewerFormat { found, known: VERSION });
    }
    Ok(found)
}

pub(super) async fn run(pool: &Pool) -> Result<()> {
    let mut session = Session::take(pool, Duration::from_hours(24)).await?;
    session.is_in_transaction = true;
    session
        .run(&format!("BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({LOCK})"))
        .await?;
    let facts = "SELECT current_setting('server_encoding')";
    let facts = session.query(facts, Parameters::default()).await?.remove(0);
    if facts.get::<_, &str>(0) != "UTF8" {
        return Err(Error::Postgres("the database has to be created with ENCODING 'UTF8'".into()));
    }
    if !has_run(&session).await? {
        session.run("CREATE TABLE migrations (number bigint PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())").await?;
    }
    let found = version(&session).await?;
    if (1..VERSION).contains(&found) {
        tracing::info!(from = found, to = VERSION, "upgrading the store's format");
    }
    for (number, migration) in (1..).zip(MIGRATIONS).skip(found as usize) {
        session.run(&format!("{migration}; INSERT INTO migrations VALUES ({number})")).await?;
    }
    session.run("COMMIT").await?;
    session.is_in_transaction = false;
    Ok(())
}
