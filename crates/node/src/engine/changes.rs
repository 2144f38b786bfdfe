//! The rows of the change feed: what each transaction did to the log, and the events that it raised.
//!
//! The writer derives a row from the effects themselves, so no way of writing can leave the feed out. A local document
//! is only named, so whoever reads the feed still has to pass the gate.

use std::collections::BTreeSet;

use precast_protocol::{Cdid, Time};
use precast_store::{Effect, Snapshot, TableId};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{announcement::Announcement, table::Table};
use crate::base::{Error, Result};

/// By position, as 19 digits.
pub(super) const CHANGES: Table<ChangeSet> = Table::json(TableId::CHANGES.0, "changes");

/// A transaction with more has several rows.
const ITEMS_PER_ROW: usize = 256;

/// One row of the feed.
#[derive(Default, Serialize, Deserialize)]
pub struct ChangeSet {
    /// When it was committed, in nanoseconds.
    pub(super) at: i64,
    /// Each is a CDID after `+` or `-`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    documents: Vec<String>,
    /// The [`namespace_id`] of each namespace that the transaction has changed. Only its first row has them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) namespaces: BTreeSet<u32>,
    /// Left out while nobody can be listening.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    events: Vec<Announcement>,
}

/// What happened to one document.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// It was logged: committed, imported, generated or restored.
    Added(Cdid),
    /// It is no longer current: replaced, deleted or withdrawn.
    Retired(Cdid),
}

impl Change {
    pub(super) fn made_by(effect: &Effect) -> Option<Self> {
        match effect {
            Effect::Log(entry) => Some(Self::Added(entry.cdid)),
            Effect::Retire(cdid, _) => Some(Self::Retired(*cdid)),
            _ => None,
        }
    }

    fn encode(&self) -> String {
        match self {
            Self::Added(cdid) => format!("+{cdid}"),
            Self::Retired(cdid) => format!("-{cdid}"),
        }
    }

    fn decode(text: &str) -> Result<Self> {
        match text.split_at_checked(1).map(|(sign, cdid)| (sign, cdid.parse())) {
            Some(("+", Ok(cdid))) => Ok(Self::Added(cdid)),
            Some(("-", Ok(cdid))) => Ok(Self::Retired(cdid)),
            _ => Err(Error::internal(format!("{text:?} is no change"))),
        }
    }
}

impl ChangeSet {
    /// Its changes, in the order in which they were applied.
    pub fn changes(&self) -> Result<Vec<Change>> {
        self.documents.iter().map(|text| Change::decode(text)).collect()
    }

    /// Each of its events, once for each channel that it is raised on.
    pub(crate) fn events_by_channel(&self) -> impl Iterator<Item = (&str, &Announcement)> {
        self.events.iter().flat_map(|event| event.sources().map(move |source| (source, event)))
    }
}

/// A short hash of an owner. Two owners may share one.
pub(crate) fn namespace_id(owner: &str) -> u32 {
    xxh3_64(owner.as_bytes()) as u32
}

/// The position of the newest row, or 0.
pub(crate) async fn last_position(snapshot: &mut dyn Snapshot) -> precast_store::Result<u64> {
    let last = snapshot.last_key(CHANGES.id).await?;
    last.map_or(Ok(0), |key| key.parse()).map_err(|_| precast_store::Error::Damaged("a change has no number"))
}

/// Tells the row at a position from one that has got the same position after a restore. `None` if there is no such row.
pub(crate) async fn row_fingerprint(snapshot: &mut dyn Snapshot, position: u64) -> Result<Option<u64>> {
    let text = snapshot.row(CHANGES.id, &format!("{position:019}")).await?;
    // A row starts with its time and its first CDID.
    Ok(text.map(|text| xxh3_64(&text.as_bytes()[..text.len().min(128)])))
}

/// The effects that add one transaction to the feed.
pub(super) fn feed_effects(
    changes: &[Change],
    mut namespaces: BTreeSet<u32>,
    events: Vec<Announcement>,
    now: Time,
) -> Vec<Effect> {
    let (mut changes, mut events, mut effects) = (changes.iter(), events.into_iter(), Vec::new());
    while changes.len() + events.len() + namespaces.len() > 0 {
        let row = ChangeSet {
            at: now.unix_nanos(),
            documents: changes.by_ref().take(ITEMS_PER_ROW).map(Change::encode).collect(),
            namespaces: std::mem::take(&mut namespaces),
            events: events.by_ref().take(ITEMS_PER_ROW).collect(),
        };
        effects.push(Effect::AppendChange(serde_json::to_string(&row).expect("it has text keys")));
    }
    effects
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_transaction_is_split_into_rows_and_read_back_in_order() {
        let change = |number: u128| {
            let cdid = Cdid::from_bytes(number.to_be_bytes());
            if number.is_multiple_of(3) { Change::Retired(cdid) } else { Change::Added(cdid) }
        };
        let changes: Vec<Change> = (0..600).map(change).collect();
        let read = |effect: &Effect| match effect {
            Effect::AppendChange(text) => serde_json::from_str::<ChangeSet>(text).unwrap().changes().unwrap(),
            other => panic!("{other:?}"),
        };
        let effects = feed_effects(&changes, BTreeSet::new(), Vec::new(), Time::MIN);
        assert_eq!((effects.len(), Vec::from_iter(effects.iter().flat_map(read))), (3, changes));
        assert!(feed_effects(&[], BTreeSet::new(), Vec::new(), Time::MIN).is_empty());
    }
}
