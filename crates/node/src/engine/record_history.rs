//! What a reader of changes needs in order to tell an ordinary write from one that changes who may read other records.

use data_encoding::HEXLOWER;
use precast_store::{Effect, Snapshot};
use xxhash_rust::xxh3::xxh3_64;

use super::table::Table;
use crate::base::Result;

/// When each recent record with a policy or timelines replaced another, by its CDID. The others took an empty key.
pub(crate) const EDITS: Table<i64> = Table::json(20, "edits");

/// A value that changes with what the policy at a key says about reading, by [`TimelineId`]. Any key may be a timeline of records anywhere.
const POLICY_VERSIONS: Table<String> = Table::text(21, "policy versions");

/// The row that changes with the policy of every key that has held a record before, or has one below it.
const ANY_KEY: &str = "any";

/// A hash of a key that is short enough for a thousand to fit into a URL.
pub(crate) type TimelineId = [u8; 5];

pub(crate) fn timeline_id(key: &str) -> TimelineId {
    let [.., a, b, c, d, e] = xxh3_64(key.as_bytes()).to_be_bytes();
    [a, b, c, d, e]
}

/// `version` has to be one that the key has not had before. `may_be_in_use` is false if nothing can have been sent there.
pub(crate) fn policy_changed(key: &str, version: String, may_be_in_use: bool) -> Vec<Effect> {
    let own = POLICY_VERSIONS.put(&HEXLOWER.encode(&timeline_id(key)), &version);
    [own].into_iter().chain(may_be_in_use.then(|| POLICY_VERSIONS.put(ANY_KEY, &version))).collect()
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
