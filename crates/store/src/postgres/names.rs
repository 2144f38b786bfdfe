//! Looks up any number of names, with one statement for each kind of name.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;

use super::{
    row::{
        self, COLUMN_COUNT, COLUMNS, CURRENT_ASSOCIATION, CURRENT_RECORD, REMOVED_RECORD, ack_kind, using,
    },
    session::{Parameters, Session, digest, identifier},
    tree::parent_of,
};
use crate::{Entry, Name, Result, Side};

/// A [`Name`] as the database is asked for it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct NameKey {
    kind: Kind,
    fields: Vec<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Kind {
    Cdid,
    Record,
    Deleted,
    Entity,
    Association,
    Ack,
}

pub(super) async fn entries(session: &Session, names: &[NameKey]) -> Result<Vec<Option<Entry>>> {
    Ok(entries_up_to(session, names, None).await?.into_iter().map(Option::flatten).collect())
}

/// As [`entries`], with `None` in the place of a document of more than `max_bytes`.
pub(super) async fn entries_up_to(
    session: &Session,
    names: &[NameKey],
    max_bytes: Option<usize>,
) -> Result<Vec<Option<Option<Entry>>>> {
    let mut kinds: BTreeMap<Kind, Vec<usize>> = BTreeMap::new();
    for (index, name) in names.iter().enumerate() {
        kinds.entry(name.kind).or_default().push(index);
    }
    let ask = async |indexes: &Vec<usize>| {
        let (mut parameters, first) = (Parameters::default(), &names[indexes[0]]);
        let mut arrays = vec![parameters.array("bigint", indexes.iter().map(|&index| index as i64))];
        for field in 0..first.fields.len() {
            arrays.push(
                parameters.array("bytea", indexes.iter().map(|&index| names[index].fields[field].clone())),
            );
        }
        let (aliases, condition) = condition(first.kind);
        let found = format!(
            "unnest({}) AS asked(place, {aliases}), LATERAL (SELECT {COLUMNS} FROM entries WHERE {condition} LIMIT 1) AS found",
            arrays.join(", ")
        );
        let text = match max_bytes {
            None => format!("SELECT found.*, place FROM {found}"),
            Some(max_bytes) => format!(
                "SELECT small.*, place FROM {found} \
                 LEFT JOIN LATERAL (SELECT found.* WHERE octet_length(found.signed) <= {max_bytes}) AS small ON true"
            ),
        };
        session.query(&text, parameters).await
    };
    let asked: Vec<_> = kinds.values().map(ask).collect();
    let mut entries = vec![Some(None); names.len()];
    for found in try_join_all(asked).await?.iter().flatten() {
        let is_sent = found.try_get::<_, Option<i64>>(0)?.is_some();
        entries[found.try_get::<_, i64>(COLUMN_COUNT)? as usize] =
            is_sent.then(|| row::read(found)).transpose()?.map(Some);
    }
    Ok(entries)
}

/// The fields are what [`condition`] compares, in the order of its aliases.
impl From<Name<'_>> for NameKey {
    fn from(name: Name<'_>) -> Self {
        let (kind, fields) = match name {
            Name::Cdid(cdid) => (Kind::Cdid, vec![cdid.to_bytes().into()]),
            Name::Record(key) => (Kind::Record, vec![digest(parent_of(key)), key.into()]),
            Name::Deleted(key) => (Kind::Deleted, vec![key.into()]),
            Name::Entity(ccid) => (Kind::Entity, vec![identifier(ccid).into()]),
            Name::Association(identity) => (Kind::Association, vec![identity.into()]),
            Name::Ack { side, from, to, schema } => {
                let (owner, party) = if side == Side::From { (from, to) } else { (to, from) };
                let (owner, party) = (identifier(owner).into(), identifier(party).into());
                (Kind::Ack, vec![owner, ack_kind(side).into(), party, schema.into()])
            }
        };
        Self { kind, fields }
    }
}

fn condition(kind: Kind) -> (&'static str, String) {
    let text = |alias: &str| format!("convert_from({alias}, 'UTF8')");
    let (aliases, index, condition) = match kind {
        Kind::Cdid => return ("a", "cdid = a ORDER BY receipt + 0 DESC".into()),
        Kind::Record => {
            ("a, b", "children_in_key_order", format!("{CURRENT_RECORD} AND parent = a AND key = b"))
        }
        Kind::Deleted => {
            ("a", "removals_by_key", format!("{REMOVED_RECORD} AND key = a ORDER BY receipt + 0 DESC"))
        }
        Kind::Entity => {
            ("a", "entities", format!("kind = 'entity' AND standing = 'current' AND author = {}", text("a")))
        }
        Kind::Association => {
            ("a", "associations_by_identity", format!("{CURRENT_ASSOCIATION} AND identity = a"))
        }
        Kind::Ack => (
            "a, b, c, d",
            "ack_states",
            format!(
                "standing = 'current' AND owner = {} AND kind = {} AND party = {} AND schema = d",
                text("a"),
                text("b"),
                text("c")
            ),
        ),
    };
    (aliases, format!("{} AND {condition}", using(index)))
}
