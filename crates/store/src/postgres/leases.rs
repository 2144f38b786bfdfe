//! Lets one replica at a time work on something.

use super::session::{Parameters, Session};
use crate::Result;

/// A holder that is dead has let go of the advisory lock on its number, and one that hangs runs out of time.
pub(super) async fn take(session: &Session, name: &str, replica: i64) -> Result<bool> {
    let mut parameters = Parameters::default();
    let (name, replica) = (parameters.bytes(name), parameters.bind(replica));
    let text = format!(
        "WITH free AS (SELECT name FROM leases WHERE name = {name} \
            AND (holder = {replica} OR expires_at < now() OR pg_try_advisory_xact_lock_shared(holder)) FOR UPDATE SKIP LOCKED), \
         taken AS (UPDATE leases SET holder = {replica}, expires_at = now() + '1 minute' WHERE name IN (SELECT name FROM free) RETURNING name), \
         made AS (INSERT INTO leases SELECT {name}, {replica}, now() + '1 minute' WHERE NOT EXISTS (SELECT FROM leases WHERE name = {name}) \
            ON CONFLICT DO NOTHING RETURNING name) \
         SELECT FROM taken UNION ALL SELECT FROM made"
    );
    Ok(!session.query(&text, parameters).await?.is_empty())
}

pub(super) async fn release(session: &Session, name: &str, replica: i64) -> Result<()> {
    let mut parameters = Parameters::default();
    let text = format!(
        "DELETE FROM leases WHERE name = {} AND holder = {}",
        parameters.bytes(name),
        parameters.bind(replica)
    );
    session.query(&text, parameters).await.map(drop)
}
