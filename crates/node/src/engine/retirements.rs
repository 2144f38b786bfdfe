//! The records that have been replaced or removed lately, by namespace.
//!
//! A namespace's log has what was added to it. With this table beside that, a reader can catch up with one namespace
//! without reading the whole change feed, and a new record costs no further write.

use std::collections::BTreeSet;

use precast_protocol::{Cdid, Time, key};
use precast_store::{Entry, Name, Snapshot, Status, Transaction};
use serde::{Deserialize, Serialize};

use super::{
    changes::{last_position, namespace_id},
    table::Table,
};
use crate::base::{Error, Result};

/// By owner, and then by [`RetirementNumber`].
pub(super) const RETIREMENTS: Table<Retirement> = Table::json(19, "retirements");

const ENTRIES_PER_READ: usize = 256;

/// The position of a transaction in the change feed, and a number within that.
pub(crate) type RetirementNumber = (u64, u32);

/// A record that has lost its key, or has been hidden. Its entry may be collected at once, so this has what a reader needs of it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Retirement {
    pub(super) at: i64,
    pub(crate) key: String,
    pub(crate) cdid: String,
    pub(crate) author: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) policy: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) distributes: Vec<String>,
    /// The opposite has happened: a record that was hidden shows again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_back: bool,
}

impl Retirement {
    /// `None` unless the entry is a record.
    pub(crate) fn of(entry: &Entry, now: Time) -> Option<Self> {
        let record = entry.record()?;
        Some(Self {
            at: now.unix_nanos(),
            key: record.key.clone(),
            cdid: entry.cdid.to_string(),
            author: entry.author.clone(),
            policy: record.policy.clone(),
            distributes: record.distributes.clone(),
            is_back: false,
        })
    }

    pub(crate) fn reversed_if(self, is_back: bool) -> Self {
        Self { is_back, ..self }
    }
}

/// The first `limit` retirements in a namespace that come after a number.
pub(crate) async fn retirements_after(
    snapshot: &mut dyn Snapshot,
    owner: &str,
    after: RetirementNumber,
    limit: usize,
) -> Result<Vec<(RetirementNumber, Retirement)>> {
    let prefix = format!("{owner} ");
    // Most readers find none, and must not pay for a page of the next namespace's.
    let first = snapshot.rows(RETIREMENTS.id, &row_key(owner, after), 1).await?;
    if !first.iter().any(|(key, _)| key.starts_with(&prefix)) {
        return Ok(Vec::new());
    }
    let mut found = Vec::new();
    for (key, retirement) in RETIREMENTS.page(snapshot, &row_key(owner, after), limit).await? {
        let Some(number) = key.strip_prefix(&prefix) else { break };
        let number = number
            .split_once(' ')
            .and_then(|(position, index)| position.parse().ok().zip(index.parse().ok()));
        found.push((
            number.ok_or_else(|| Error::internal(format!("{key:?} is no retirement's key")))?,
            retirement,
        ));
    }
    Ok(found)
}

/// Adds the records among what a transaction has retired, and gives the ids of their namespaces.
pub(super) async fn record(
    transaction: &mut dyn Transaction,
    retired: &[(Cdid, Status)],
    visibility_changes: &[Retirement],
    now: Time,
) -> precast_store::Result<BTreeSet<u32>> {
    let mut namespaces = BTreeSet::new();
    if retired.is_empty() && visibility_changes.is_empty() {
        return Ok(namespaces);
    }
    let (position, mut index) = (last_position(&mut *transaction.snapshot()?).await? + 1, 0);
    let mut put = |row: &Retirement| {
        let (owner, number) = (key::owner(&row.key), (position, index));
        namespaces.insert(namespace_id(owner));
        index += 1;
        RETIREMENTS.put(&row_key(owner, number), row)
    };
    for retired in retired.chunks(ENTRIES_PER_READ) {
        let names = Vec::from_iter(retired.iter().map(|(cdid, _)| Name::Cdid(*cdid)));
        let entries = transaction.snapshot()?.entries(&names).await?;
        let rows = entries.iter().zip(retired).filter_map(|(entry, (_, status))| {
            Retirement::of(entry.as_ref().filter(|entry| held_its_key(entry, *status))?, now)
        });
        transaction.apply(&Vec::from_iter(rows.map(|row| put(&row))), now).await?;
    }
    transaction.apply(&Vec::from_iter(visibility_changes.iter().map(put)), now).await?;
    Ok(namespaces)
}

/// False for the removal of an earlier version that was retained. `entry` is as the transaction has left it.
fn held_its_key(entry: &Entry, retired_as: Status) -> bool {
    matches!(retired_as, Status::Forgotten | Status::Retained)
        || entry.removed_at.is_some()
        || entry.status == Status::Current
}

fn row_key(owner: &str, (position, index): RetirementNumber) -> String {
    format!("{owner} {position:019} {index:010}")
}
