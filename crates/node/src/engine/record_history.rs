//! What a reader of changes needs in order to tell an ordinary write from one that changes who may read other records.

use data_encoding::HEXLOWER;
use precast_protocol::Time;
use precast_store::{Effect, Entry, Snapshot};
use xxhash_rust::xxh3::xxh3_64;

use super::table::Table;
use crate::base::Result;

/// When each recent record with a policy or timelines replaced another, by its CDID. The others took an empty key.
pub(crate) const EDITS: Table<i64> = Table::json(20, "edits");

/// A value that changes with the policy at a key, by [`TimelineId`]. Any key may be a timeline of records anywhere.
const POLICY_VERSIONS: Table<String> = Table::text(21, "policy versions");

/// The row that changes with every policy.
const ANY_KEY: &str = "any";

/// A hash of a key that is short enough for a thousand to fit into a URL.
pub(crate) type TimelineId = [u8; 5];

pub(crate) fn timeline_id(key: &str) -> TimelineId {
    let [.., a, b, c, d, e] = xxh3_64(key.as_bytes()).to_be_bytes();
    [a, b, c, d, e]
}

/// The effects that go with putting `entry` at a key that holds `stored`, or that last held `deleted`.
pub(crate) fn history_effects(
    entry: &Entry,
    stored: Option<&Entry>,
    deleted: Option<&Entry>,
    now: Time,
) -> Vec<Effect> {
    let (Some(record), mut effects) = (entry.record(), Vec::new()) else { return Vec::new() };
    if stored.is_some() && (record.policy.is_some() || !record.distributes.is_empty()) {
        effects.push(EDITS.put(&entry.cdid.to_string(), &now.unix_nanos()));
    }
    // A deleted timeline goes on governing what was sent to it.
    if record.policy.as_ref() != stored.or(deleted).and_then(|last| last.record()?.policy.as_ref()) {
        effects.extend(policy_changed(&record.key, entry.cdid.to_string()));
    }
    effects
}

/// `version` has to be one that the key has not had before.
pub(crate) fn policy_changed(key: &str, version: String) -> [Effect; 2] {
    [
        POLICY_VERSIONS.put(&HEXLOWER.encode(&timeline_id(key)), &version),
        POLICY_VERSIONS.put(ANY_KEY, &version),
    ]
}

/// A number that changes with the policy of any of these timelines, or for `None` with that of any key.
pub(crate) async fn policies_fingerprint(
    snapshot: &mut dyn Snapshot,
    timelines: Option<&[TimelineId]>,
) -> Result<u64> {
    let keys =
        timelines.map_or(vec![ANY_KEY.to_owned()], |ids| ids.iter().map(|id| HEXLOWER.encode(id)).collect());
    let versions = POLICY_VERSIONS.get_all(snapshot, &keys).await?;
    Ok(xxh3_64(Vec::from_iter(versions.into_iter().map(Option::unwrap_or_default)).join(" ").as_bytes()))
}
