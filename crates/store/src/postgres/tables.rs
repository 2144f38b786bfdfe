//! The tables of text rows. They share the SQL table `notes`, in which `shelf` is a table's number.

use std::collections::HashMap;

use super::{
    row::read_text,
    session::{Parameters, Session},
};
use crate::{Result, TableId};

const CHANGES: u8 = TableId::CHANGES.0;

pub(super) async fn row(session: &Session, table: TableId, key: &str) -> Result<Option<String>> {
    let mut parameters = Parameters::default();
    let (table, key) = (parameters.bind(i16::from(table.0)), parameters.bytes(key));
    let text = format!("SELECT text FROM notes WHERE shelf = {table} AND name = {key}");
    session.query(&text, parameters).await?.first().map(|row| read_text(row, 0)).transpose()
}

pub(super) async fn rows_at(
    session: &Session,
    table: TableId,
    keys: &[String],
) -> Result<Vec<Option<String>>> {
    let mut parameters = Parameters::default();
    let table = parameters.bind(i16::from(table.0));
    let names = parameters.array("bytea", keys.iter().map(|key| Vec::from(key.as_str())));
    let text = format!("SELECT name, text FROM notes WHERE shelf = {table} AND name = ANY ({names})");
    let mut found = HashMap::new();
    for row in session.query(&text, parameters).await? {
        found.insert(read_text(&row, 0)?, read_text(&row, 1)?);
    }
    Ok(keys.iter().map(|key| found.get(key).cloned()).collect())
}

pub(super) async fn rows(
    session: &Session,
    table: TableId,
    after: &str,
    limit: usize,
) -> Result<Vec<(String, String)>> {
    let mut parameters = Parameters::default();
    let (table, after) = (parameters.bind(i16::from(table.0)), parameters.bytes(after));
    let limit = parameters.bind(limit as i64);
    let text = format!(
        "SELECT name, text FROM notes WHERE shelf = {table} AND name > {after} ORDER BY name LIMIT {limit}"
    );
    let rows = session.query(&text, parameters).await?;
    rows.iter().map(|row| Ok((read_text(row, 0)?, read_text(row, 1)?))).collect()
}

pub(super) async fn last_key(session: &Session, table: TableId) -> Result<Option<String>> {
    let mut parameters = Parameters::default();
    let table = parameters.bind(i16::from(table.0));
    let text = format!("SELECT name FROM notes WHERE shelf = {table} ORDER BY name DESC LIMIT 1");
    session.query(&text, parameters).await?.first().map(|row| read_text(row, 0)).transpose()
}

pub(super) async fn row_count(session: &Session, table: TableId) -> Result<u64> {
    let mut parameters = Parameters::default();
    let table = parameters.bind(i16::from(table.0));
    let rows =
        session.query(&format!("SELECT count FROM row_counts WHERE shelf = {table}"), parameters).await?;
    Ok(rows.first().map_or(Ok(0), |row| row.try_get::<_, i64>(0))? as u64)
}

/// Each row is a table's number and a key, with a value or `None`. No key may occur twice.
pub(super) async fn set_rows(session: &Session, rows: &[((u8, &str), Option<&str>)]) -> Result<()> {
    let mut parameters = Parameters::default();
    let columns = [
        parameters.array("smallint", rows.iter().map(|((table, _), _)| i16::from(*table))),
        parameters.array("bytea", rows.iter().map(|((_, key), _)| Vec::from(*key))),
        parameters.array("bytea", rows.iter().map(|(_, value)| value.map(Vec::from))),
    ];
    // Every part of one statement sees the rows as they were before it.
    let text = format!(
        "WITH given AS MATERIALIZED (SELECT s, n, t, (SELECT ctid FROM notes WHERE shelf = s AND name = n) AS old \
            FROM unnest({}) AS asked(s, n, t)), \
         removed AS (DELETE FROM notes WHERE ctid = ANY (ARRAY (SELECT old FROM given WHERE t IS NULL))), \
         written AS (INSERT INTO notes SELECT s, n, t FROM given WHERE t IS NOT NULL \
            ON CONFLICT (shelf, name) DO UPDATE SET text = excluded.text) \
         INSERT INTO row_counts SELECT s, count(t) - count(old) FROM given WHERE s <> {CHANGES} \
            GROUP BY s HAVING count(t) <> count(old) \
            ON CONFLICT (shelf) DO UPDATE SET count = row_counts.count + excluded.count",
        columns.join(", ")
    );
    session.query(&text, parameters).await.map(drop)
}

/// Also tells the replicas, once the transaction commits.
pub(super) async fn append_change(session: &Session, value: &str) -> Result<()> {
    let mut parameters = Parameters::default();
    let last = format!(
        "SELECT convert_from(name, 'UTF8')::bigint FROM notes WHERE shelf = {CHANGES} ORDER BY name DESC LIMIT 1"
    );
    let key = format!("convert_to(lpad((coalesce(({last}), 0) + 1)::text, 19, '0'), 'UTF8')");
    let text = format!(
        "WITH added AS (INSERT INTO notes VALUES ({CHANGES}, {key}, {})) SELECT FROM pg_notify('precast', '')",
        parameters.bytes(value)
    );
    session.query(&text, parameters).await.map(drop)
}

/// Makes every table's count from its rows.
pub(super) async fn count_rows(session: &Session) -> Result<()> {
    let counts = format!("SELECT shelf, count(*) FROM notes WHERE shelf <> {CHANGES} GROUP BY shelf");
    session.run(&format!("DELETE FROM row_counts; INSERT INTO row_counts {counts}")).await
}
