//! Keeps `ancestry` and `directories` in line with the current records.

use std::collections::BTreeSet;

use super::{
    row::{receipt, using},
    session::{Parameters, Statement, digest},
};
use crate::Entry;

/// The level whose names are the owners.
pub(super) const ROOT: &str = "cckv:/";

pub(super) fn parent_of(key: &str) -> &str {
    key.rsplit_once('/').map_or("", |(parent, _)| parent)
}

/// The root, the owner, and the keys down to the record's parent.
fn levels(entry: &Entry) -> impl Iterator<Item = &str> {
    let key = entry.record().map_or("", |record| &record.key);
    key.match_indices('/').filter(|(slash, _)| *slash >= ROOT.len()).map(|(slash, _)| &key[..slash])
}

/// One for each row of `ancestry`.
fn links<'a>(records: &[&'a Entry]) -> Vec<(&'a str, &'a Entry)> {
    records.iter().flat_map(|&entry| levels(entry).map(move |level| (level, entry))).collect()
}

/// Adds records that are current now.
pub(super) fn add_to_tree(records: &[&Entry]) -> Statement {
    let (links, mut parameters) = (links(records), Parameters::default());
    let directories: BTreeSet<&str> = links.iter().map(|(level, _)| *level).collect();
    let ancestry = [
        parameters.array("bigint", links.iter().map(|(_, entry)| entry.effective_at.unix_nanos())),
        parameters.array("bigint", links.iter().map(|(_, entry)| receipt(entry))),
        parameters.array("bytea", links.iter().map(|(level, _)| digest(level))),
        parameters.array("bytea", links.iter().map(|(_, entry)| digest(&entry.schema))),
        parameters.array("bytea", links.iter().map(|(_, entry)| digest(&entry.author))),
        parameters.array("bytea", links.iter().map(|(_, entry)| entry.cdid.to_bytes().to_vec())),
    ];
    let directories = [
        parameters.array("bytea", directories.iter().map(|key| digest(key))),
        parameters.array("bytea", directories.iter().map(|key| digest(parent_of(key)))),
        parameters.array("bytea", directories.iter().map(|key| key.as_bytes().to_vec())),
    ];
    let text = format!(
        "WITH linked AS (INSERT INTO ancestry SELECT * FROM unnest({})) \
         INSERT INTO directories SELECT * FROM unnest({}) ON CONFLICT DO NOTHING",
        ancestry.join(", "),
        directories.join(", "),
    );
    Statement { text, parameters }
}

/// Takes out records that are current no longer.
pub(super) fn remove_from_tree(records: &[&Entry]) -> [Statement; 2] {
    let (links, mut parameters) = (links(records), Parameters::default());
    let places = [
        parameters.array("bytea", links.iter().map(|(level, _)| digest(level))),
        parameters.array("bigint", links.iter().map(|(_, entry)| entry.effective_at.unix_nanos())),
        parameters.array("bytea", links.iter().map(|(_, entry)| entry.cdid.to_bytes().to_vec())),
    ];
    // By way of each row's address, since a join could be planned as a scan.
    let index = using("descendants");
    let text = format!(
        "DELETE FROM ancestry WHERE ctid = ANY (ARRAY (SELECT link.ctid FROM unnest({}) AS gone(a, t, c), \
         LATERAL (SELECT ctid FROM ancestry WHERE {index} AND ancestor = a AND effective_at = t AND cdid = c LIMIT 1) AS link))",
        places.join(", "),
    );
    let unlink = Statement { text, parameters };

    let mut parameters = Parameters::default();
    let above =
        parameters.array("bytea", links.iter().map(|(level, _)| digest(level)).collect::<BTreeSet<_>>());
    let text = format!(
        "DELETE FROM directories WHERE id = ANY ({above}) AND NOT EXISTS (SELECT FROM ancestry WHERE {index} AND ancestor = id OFFSET 0)"
    );
    [unlink, Statement { text, parameters }]
}
