//! The tables of text rows. They share the SQL table `notes`, in which `shelf` is a table's number.

use std::collections::BTreeMap;

use super::{
    row::read_text,
    session::{Parameters, Session, Statement},
};
use crate::{Result, TableId};

const CHANGES: u8 = TableId::CHANGES.0;

/// A table's number, and a key in it.
pub(super) type RowKey = (u8, String);

pub(super) async fn row(session: &Session, table: TableId, key: &str) -> Result<Option<String>> {
    let mut parameters = Parameters::default();
    let (table, key) = (parameters.bind(i16::from(table.0)), parameters.bytes(key));
    let text = format!("SELECT text FROM notes WHERE shelf = {table} AND name = {key}");
    session.query(&text, parameters).await?.first().map(|row| read_text(row, 0)).transpose()
}

/// The value of each row, in the same order.
pub(super) async fn rows_at(session: &Session, keys: &[RowKey]) -> Result<Vec<Option<String>>> {
    let (mut parameters, mut values) = (Parameters::default(), vec![None; keys.len()]);
    if keys.is_empty() {
        return Ok(values);
    }
    let text = format!(
        "SELECT text, place FROM unnest({}, {}) WITH ORDINALITY AS asked(s, n, place), \
         LATERAL (SELECT text FROM notes WHERE shelf = s AND name = n LIMIT 1) AS found",
        parameters.array("smallint", keys.iter().map(|(table, _)| i16::from(*table))),
        parameters.array("bytea", keys.iter().map(|(_, key)| Vec::from(key.as_str()))),
    );
    for row in session.query(&text, parameters).await? {
        values[row.try_get::<_, i64>(1)? as usize - 1] = Some(read_text(&row, 0)?);
    }
    Ok(values)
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

pub(super) fn select_last_key(table: TableId) -> Statement {
    let mut parameters = Parameters::default();
    let table = parameters.bind(i16::from(table.0));
    Statement {
        text: format!("SELECT name FROM notes WHERE shelf = {table} ORDER BY name DESC LIMIT 1"),
        parameters,
    }
}

pub(super) async fn last_key(session: &Session, table: TableId) -> Result<Option<String>> {
    let Statement { text, parameters } = select_last_key(table);
    session.query(&text, parameters).await?.first().map(|row| read_text(row, 0)).transpose()
}

pub(super) async fn row_count(session: &Session, table: TableId) -> Result<u64> {
    let mut parameters = Parameters::default();
    let table = parameters.bind(i16::from(table.0));
    let rows =
        session.query(&format!("SELECT count FROM row_counts WHERE shelf = {table}"), parameters).await?;
    Ok(rows.first().map_or(Ok(0), |row| row.try_get::<_, i64>(0))? as u64)
}

/// Writes rows, and removes those with no value.
pub(super) fn set_rows(rows: &BTreeMap<RowKey, Option<String>>) -> Statement {
    let mut parameters = Parameters::default();
    let columns = [
        parameters.array("smallint", rows.keys().map(|(table, _)| i16::from(*table))),
        parameters.array("bytea", rows.keys().map(|(_, key)| Vec::from(key.as_str()))),
        parameters.array("bytea", rows.values().map(|value| value.as_deref().map(Vec::from))),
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
    Statement { text, parameters }
}

/// Makes every table's count from its rows.
pub(super) async fn count_rows(session: &Session) -> Result<()> {
    let counts = format!("SELECT shelf, count(*) FROM notes WHERE shelf <> {CHANGES} GROUP BY shelf");
    session.run(&format!("DELETE FROM row_counts; INSERT INTO row_counts {counts}")).await
}
