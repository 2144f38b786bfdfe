//! The scopes that the latest transactions have changed.

use super::{
    migration,
    session::{Parameters, Session, Statement},
};
use crate::{Result, Scope, scope::ChangedScopes};

const STATE: &str = "SELECT revision, format FROM state";

/// Another process may migrate the database at any time.
const STATE_IN_ANY_FORMAT: &str =
    "SELECT (s->'revision')::bigint, coalesce((s->'format')::bigint, 1) FROM state, to_jsonb(state) AS s";

/// Fails if the database has a newer format. An older one has no revision.
pub(super) async fn current(session: &Session, is_upgraded: bool) -> Result<Option<u64>> {
    let text = if is_upgraded { STATE } else { STATE_IN_ANY_FORMAT };
    let state = session.query(text, Parameters::default()).await?;
    migration::check(state[0].try_get(1)?)?;
    Ok(state[0].try_get::<_, Option<i64>>(0)?.map(|revision| revision as u64))
}

/// Each revision names the one before it. So one that is missing is noticed, and so is an `earlier` that a restore or a
/// failover has undone.
pub(super) async fn changed_between(
    session: &Session,
    earlier: u64,
    latest: u64,
) -> Result<Option<Vec<Scope>>> {
    let mut parameters = Parameters::default();
    let earlier_number = parameters.bind(earlier as i64);
    let text = format!(
        "SELECT number, previous, scopes FROM revisions WHERE number > {earlier_number} ORDER BY number"
    );
    let (mut reached, mut scopes) = (earlier as i64, Vec::new());
    for row in session.query(&text, parameters).await? {
        match row.try_get::<_, Option<&[u8]>>(2)? {
            Some(bytes) if row.try_get::<_, i64>(1)? == reached => scopes.extend(Scope::decode_all(bytes)),
            _ => return Ok(None),
        }
        reached = row.try_get(0)?;
    }
    Ok((reached as u64 == latest).then_some(scopes))
}

/// A transaction's last statement. No revision may come again after a restore, so they follow the clock, and rise by chance
/// while that is behind.
pub(super) fn finish(changed: &ChangedScopes, last_receipt: i64) -> Statement {
    let mut parameters = Parameters::default();
    // Every part of one statement sees `state` as it was before it.
    let text = format!(
        "WITH raised AS (UPDATE state SET last_receipt = {}, \
            revision = greatest(revision + 1 + (random() * 1000)::bigint, (extract(epoch FROM clock_timestamp()) * 1e6)::bigint) RETURNING revision) \
         UPDATE revisions SET number = (SELECT revision FROM raised), previous = (SELECT revision FROM state), scopes = {} \
         WHERE slot = (SELECT slot FROM revisions ORDER BY number LIMIT 1)",
        parameters.bind(last_receipt),
        parameters.bind(changed.encode()),
    );
    Statement { text, parameters }
}
