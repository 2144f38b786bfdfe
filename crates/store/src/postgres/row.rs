//! An [`Entry`] as a row of `entries`, and back.

use precast_protocol::{Cdid, Time};
use serde_json::json;
use tokio_postgres::Row;

use super::{
    session::{Parameters, Statement, digest},
    tree::parent_of,
};
use crate::{Ack, Association, Entity, Entry, Error, Record, Reference, Result, Role, Side, Status};

pub(super) const CURRENT_RECORD: &str = "kind = 'record' AND standing = 'current'";
pub(super) const CURRENT_ASSOCIATION: &str = "kind = 'association' AND standing = 'current'";
pub(super) const REMOVED_RECORD: &str = "kind = 'record' AND removed_at IS NOT NULL";

pub(super) const SPENT: &str = "(kind = 'delete' OR standing NOT IN ('current', 'retained'))";

/// The condition that lets a statement use this index, and no rival. See the first migration.
pub(super) fn using(index: &str) -> String {
    format!("cdid <> '{index}'")
}

/// What [`read`] takes, from the start of a row.
pub(super) const COLUMNS: &str = "receipt, created_at, effective_at, removed_at, cdid, kind, standing, owner, author, schema, \
    key, distributes, retain, policy, href, is_generated, variant, identity, party, is_on, domain, alias, signed";
pub(super) const COLUMN_COUNT: usize = 23;

const STANDINGS: [(Status, &str); 5] = [
    (Status::Current, "current"),
    (Status::Retained, "retained"),
    (Status::Forgotten, "forgotten"),
    (Status::Deleted, "deleted"),
    (Status::Withdrawn, "withdrawn"),
];

pub(super) fn status_name(status: Status) -> &'static str {
    STANDINGS[status as usize].1
}

pub(super) fn ack_kind(side: Side) -> &'static str {
    if side == Side::From { "ack" } else { "acked" }
}

pub(super) fn receipt(entry: &Entry) -> i64 {
    entry.received_at.unix_nanos() / 1000
}

pub(super) fn read(row: &Row) -> Result<Entry> {
    let damaged = || Error::Damaged("a row of entries does not decode");
    let text = |index: usize| String::from_utf8(row.try_get(index)?).map_err(|_| damaged());
    let time = |index: usize| row.try_get(index).map(Time::from_unix_nanos);
    let distributes = || {
        row.try_get::<_, Option<&str>>(11)?
            .map_or(Ok(Vec::new()), serde_json::from_str)
            .map_err(|_| damaged())
    };
    let role = match row.try_get(5)? {
        "record" => {
            let reference = |is_generated: bool| text(14).map(|href| Reference { href, is_generated });
            Role::Record(Record {
                key: text(10)?,
                retain: row.try_get(12)?,
                policy: row.try_get(13)?,
                distributes: distributes()?,
                reference: row.try_get::<_, Option<bool>>(15)?.map(reference).transpose()?,
            })
        }
        "association" => Role::Association(Association {
            target: text(10)?,
            variant: text(16)?,
            identity: row.try_get::<_, &[u8]>(17)?.try_into().map_err(|_| damaged())?,
            distributes: distributes()?,
        }),
        "ack" => Role::Ack(Ack {
            side: Side::From,
            to: row.try_get(18)?,
            is_on: row.try_get(19)?,
            distributes: distributes()?,
        }),
        "acked" => Role::Ack(Ack {
            side: Side::To,
            to: row.try_get(7)?,
            is_on: row.try_get(19)?,
            distributes: distributes()?,
        }),
        "entity" => Role::Entity(Entity { domain: row.try_get(20)?, alias: row.try_get(21)? }),
        "delete" => Role::Delete { owner: row.try_get(7)? },
        _ => return Err(damaged()),
    };
    let status: &str = row.try_get(6)?;
    Ok(Entry {
        cdid: read_cdid(row, 4)?,
        status: STANDINGS.iter().find(|(_, name)| *name == status).ok_or_else(damaged)?.0,
        received_at: Time::from_unix_nanos(row.try_get::<_, i64>(0)? * 1000),
        removed_at: row.try_get::<_, Option<i64>>(3)?.map(Time::from_unix_nanos),
        created_at: time(1)?,
        effective_at: time(2)?,
        author: row.try_get(8)?,
        schema: text(9)?,
        role,
        signed: row.try_get(22)?,
    })
}

pub(super) fn read_cdid(row: &Row, index: usize) -> Result<Cdid> {
    row.try_get::<_, &[u8]>(index)?
        .try_into()
        .map(Cdid::from_bytes)
        .map_err(|_| Error::Damaged("a CDID has the wrong length"))
}

pub(super) fn read_text(row: &Row, index: usize) -> Result<String> {
    String::from_utf8(row.try_get(index)?).map_err(|_| Error::Damaged("a text is not UTF-8"))
}

/// The statement that adds these entries.
pub(super) fn insert(entries: &[Entry]) -> Statement {
    macro_rules! of {
        ($role:ident($inner:ident) => $value:expr) => {
            entries
                .iter()
                .map(|entry| if let Role::$role($inner) = &entry.role { Some($value) } else { None })
        };
    }
    let (mut parameters, all, bytes) =
        (Parameters::default(), || entries.iter(), |text: &str| text.as_bytes().to_vec());
    let kind = |entry: &Entry| match &entry.role {
        Role::Entity(_) => "entity",
        Role::Record(_) => "record",
        Role::Delete { .. } => "delete",
        Role::Association(_) => "association",
        Role::Ack(ack) => ack_kind(ack.side),
    };
    let party = |entry: &Entry| match &entry.role {
        Role::Ack(ack) => Some(if ack.side == Side::From { &ack.to } else { &entry.author }.clone()),
        _ => None,
    };
    let keys = of!(Record(it) => &it.key)
        .zip(of!(Association(it) => &it.target))
        .map(|(key, target)| key.or(target));
    let columns = [
        parameters.array("bigint", all().map(receipt)),
        parameters.array("bigint", all().map(|it| it.created_at.unix_nanos())),
        parameters.array("bigint", all().map(|it| it.effective_at.unix_nanos())),
        parameters.array("bigint", all().map(|it| it.removed_at.map(Time::unix_nanos))),
        parameters.array("bytea", all().map(|it| it.cdid.to_bytes().to_vec())),
        parameters.array("text", all().map(kind)),
        parameters.array("text", all().map(|it| status_name(it.status))),
        parameters.array("text", all().map(|it| it.owner().to_owned())),
        parameters.array("text", all().map(|it| it.author.clone())),
        parameters.array("bytea", all().map(|it| bytes(&it.schema))),
        parameters.array("bytea", keys.map(|key| key.map(|key| bytes(key)))),
        parameters.array(
            "text",
            all().map(|it| (!it.distributes().is_empty()).then(|| json!(it.distributes()).to_string())),
        ),
        parameters.array("boolean", of!(Record(it) => it.retain)),
        parameters.array("text", of!(Record(it) => it.policy.clone()).map(Option::flatten)),
        parameters.array("bytea", all().map(|it| it.reference().map(|it| bytes(&it.href)))),
        parameters.array("boolean", all().map(|it| it.reference().map(|it| it.is_generated))),
        parameters.array("bytea", of!(Association(it) => bytes(&it.variant))),
        parameters.array("bytea", of!(Association(it) => it.identity.to_vec())),
        parameters.array("text", all().map(party)),
        parameters.array("boolean", of!(Ack(it) => it.is_on)),
        parameters.array("text", of!(Entity(it) => it.domain.clone())),
        parameters.array("text", of!(Entity(it) => it.alias.clone()).map(Option::flatten)),
        parameters.array("bytea", all().map(|it| it.signed.clone())),
        parameters.array("bytea", of!(Record(it) => digest(parent_of(&it.key)))),
    ];
    let text =
        format!("INSERT INTO entries ({COLUMNS}, parent) SELECT * FROM unnest({})", columns.join(", "));
    Statement { text, parameters }
}
