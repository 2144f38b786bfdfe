//! Brings the schema up to this release. The number of the last migration is the store's format version.

use std::time::Duration;

use deadpool_postgres::Pool;

use super::session::{Parameters, Session};
use crate::{Error, Result};

const MIGRATIONS: [&str; 1] = [include_str!("migrations/001-start.sql")];

/// Replicas that start together take turns on this advisory lock. It spells "precast".
const LOCK: i64 = 0x0070_7265_6361_7374;

pub(super) async fn has_run(session: &Session) -> Result<bool> {
    Ok(session.query("SELECT to_regclass('migrations') IS NOT NULL", Parameters::default()).await?[0]
        .try_get(0)?)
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
    let applied =
        session.query("SELECT coalesce(max(number), 0) FROM migrations", Parameters::default()).await?;
    let (found, known) = (applied[0].get::<_, i64>(0) as u64, MIGRATIONS.len() as u64);
    if found > known {
        return Err(Error::NewerFormat { found, known });
    }
    for (number, migration) in (1..).zip(MIGRATIONS).skip(found as usize) {
        session.run(&format!("{migration}; INSERT INTO migrations VALUES ({number})")).await?;
    }
    session.run("COMMIT").await?;
    session.is_in_transaction = false;
    Ok(())
}
