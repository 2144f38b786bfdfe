//! Looks up any number of names, with one statement for each kind of name.

use std::mem::discriminant;

use futures_util::future::try_join_all;

use super::{
    row::{
        self, COLUMN_COUNT, COLUMNS, CURRENT_ASSOCIATION, CURRENT_RECORD, REMOVED_RECORD, ack_kind, using,
    },
    session::{Parameters, Session, digest, identifier},
    tree::parent_of,
};
use crate::{Entry, Name, Result, Side};

pub(super) async fn entries(session: &Session, names: &[Name<'_>]) -> Result<Vec<Option<Entry>>> {
    let mut kinds: Vec<Vec<usize>> = Vec::new();
    for (index, name) in names.iter().enumerate() {
        match kinds.iter_mut().find(|kind| discriminant(&names[kind[0]]) == discriminant(name)) {
            Some(kind) => kind.push(index),
            None => kinds.push(vec![index]),
        }
    }
    let ask = async |indexes: &Vec<usize>| {
        let (mut parameters, keys): (_, Vec<Vec<Vec<u8>>>) =
            (Parameters::default(), indexes.iter().map(|&index| fields(names[index])).collect());
        let mut arrays = vec![parameters.array("bigint", indexes.iter().map(|&index| index as i64))];
        arrays.extend(
            (0..keys[0].len())
                .map(|field| parameters.array("bytea", keys.iter().map(|key| key[field].clone()))),
        );
        let (aliases, condition) = condition(names[indexes[0]]);
        let text = format!(
            "SELECT found.*, place FROM unnest({}) AS asked(place, {aliases}), LATERAL (SELECT {COLUMNS} FROM entries WHERE {condition} LIMIT 1) AS found",
            arrays.join(", ")
        );
        session.query(&text, parameters).await
    };
    let asked: Vec<_> = kinds.iter().map(ask).collect();
    let mut entries = vec![None; names.len()];
    for found in try_join_all(asked).await?.iter().flatten() {
        entries[found.try_get::<_, i64>(COLUMN_COUNT)? as usize] = Some(row::read(found)?);
    }
    Ok(entries)
}

/// What [`condition`] compares, in the order of its aliases.
fn fields(name: Name<'_>) -> Vec<Vec<u8>> {
    match name {
        Name::Cdid(cdid) => vec![cdid.to_bytes().into()],
        Name::Record(key) => vec![digest(parent_of(key)), key.into()],
        Name::Deleted(key) => vec![key.into()],
        Name::Entity(ccid) => vec![identifier(ccid).into()],
        Name::Association(identity) => vec![identity.into()],
        Name::Ack { side, from, to, schema } => {
            let (owner, party) = if side == Side::From { (from, to) } else { (to, from) };
            vec![identifier(owner).into(), ack_kind(side).into(), identifier(party).into(), schema.into()]
        }
    }
}

fn condition(name: Name<'_>) -> (&'static str, String) {
    let text = |alias: &str| format!("convert_from({alias}, 'UTF8')");
    let (aliases, index, condition) = match name {
        Name::Cdid(_) => return ("a", "cdid = a ORDER BY receipt + 0 DESC".into()),
        Name::Record(_) => {
            ("a, b", "children_in_key_order", format!("{CURRENT_RECORD} AND parent = a AND key = b"))
        }
        Name::Deleted(_) => {
            ("a", "removals_by_key", format!("{REMOVED_RECORD} AND key = a ORDER BY receipt + 0 DESC"))
        }
        Name::Entity(_) => {
            ("a", "entities", format!("kind = 'entity' AND standing = 'current' AND author = {}", text("a")))
        }
        Name::Association(_) => {
            ("a", "associations_by_identity", format!("{CURRENT_ASSOCIATION} AND identity = a"))
        }
        Name::Ack { .. } => (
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
