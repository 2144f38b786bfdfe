//! How many associations a key has, and how many acks an entity has.

use std::collections::BTreeMap;

use super::{
    row::{ack_kind, read_text},
    session::{Parameters, Session, Statement, digest},
};
use crate::{Count, Entry, Result, Role, Set, Status};

/// What a set's rows in `counts` are found by.
pub(super) type Subject = Vec<u8>;

pub(super) fn subject_of(set: Set<'_>) -> Option<Subject> {
    match set {
        Set::Associations(target, _) => Some(digest(&format!("association {target}"))),
        Set::Acks(side, holder) => Some(digest(&format!("{} {holder}", ack_kind(side)))),
        _ => None,
    }
}

/// The subject, schema and variant that a current association counts under, or a current ack that is on.
pub(super) fn group_of(entry: &Entry) -> Option<(Subject, &str, &str)> {
    let (set, variant) = match &entry.role {
        _ if entry.status != Status::Current => return None,
        Role::Association(association) => {
            (Set::Associations(&association.target, None), &*association.variant)
        }
        Role::Ack(ack) if ack.is_on => (Set::Acks(ack.side, entry.owner()), ""),
        _ => return None,
    };
    Some((subject_of(set)?, &entry.schema, variant))
}

/// The groups of each subject, in the same order.
pub(super) async fn read(session: &Session, subjects: &[Subject]) -> Result<Vec<Vec<Count>>> {
    let (mut parameters, mut groups) = (Parameters::default(), vec![Vec::new(); subjects.len()]);
    if subjects.is_empty() {
        return Ok(groups);
    }
    let text = format!(
        "SELECT found.*, place FROM unnest({}) WITH ORDINALITY AS asked(s, place), \
         LATERAL (SELECT schema, variant, count FROM counts WHERE subject = s OFFSET 0) AS found",
        parameters.array("bytea", subjects.iter().cloned())
    );
    for row in session.query(&text, parameters).await? {
        let (schema, variant, count) =
            (read_text(&row, 0)?, read_text(&row, 1)?, row.try_get::<_, i64>(2)? as u64);
        groups[row.try_get::<_, i64>(3)? as usize - 1].push(Count { schema, variant, count });
    }
    Ok(groups)
}

/// The statements that count the entries in `added`, and no longer those in `removed`.
pub(super) fn update(added: &[Entry], removed: &[Entry]) -> Vec<Statement> {
    let mut changes: BTreeMap<(Subject, &str, &str), i64> = BTreeMap::new();
    for (entries, step) in [(added, 1), (removed, -1)] {
        entries.iter().filter_map(group_of).for_each(|group| *changes.entry(group).or_default() += step);
    }
    changes.retain(|_, change| *change != 0);
    if changes.is_empty() {
        return Vec::new();
    }
    let subjects = |parameters: &mut Parameters| {
        parameters.array("bytea", changes.keys().map(|(subject, ..)| subject.clone()))
    };
    let mut parameters = Parameters::default();
    let columns = [
        subjects(&mut parameters),
        parameters.array("bytea", changes.keys().map(|(_, schema, _)| Vec::from(*schema))),
        parameters.array("bytea", changes.keys().map(|(.., variant)| Vec::from(*variant))),
        parameters.array("bigint", changes.values().copied()),
    ];
    let text = format!(
        "INSERT INTO counts SELECT * FROM unnest({}) \
         ON CONFLICT (subject, schema, variant) DO UPDATE SET count = counts.count + excluded.count",
        columns.join(", ")
    );
    let mut statements = vec![Statement { text, parameters }];
    if changes.values().any(|change| *change < 0) {
        let mut parameters = Parameters::default();
        let text =
            format!("DELETE FROM counts WHERE subject = ANY ({}) AND count <= 0", subjects(&mut parameters));
        statements.push(Statement { text, parameters });
    }
    statements
}
