//! What the store keeps of each commit.
//!
//! These types are the LMDB format as well: postcard writes fields and variants by position. Add a variant
//! only at the end, and change nothing else without a new format version.

use precast_protocol::{Cdid, Time, key};
use serde::{Deserialize, Serialize};

use crate::Position;

/// A logged document: the bytes that are served, and beside them all that an index or a policy stack needs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// Its content id.
    #[serde(with = "cdid_bytes")]
    pub cdid: Cdid,
    /// Whether it is still in force.
    pub status: Status,
    /// When it was logged. The store sets this, a whole microsecond at least after the entry before.
    #[serde(skip, default = "not_received")]
    pub received_at: Time,
    /// When it was deleted or withdrawn, if it was current until then. The store sets this too.
    #[serde(skip)]
    pub removed_at: Option<Time>,
    /// The document's own `createdAt`.
    #[serde(with = "time_nanos")]
    pub created_at: Time,
    /// The time that it sorts by: for a Reference, its target's (CIP-6 §3.2).
    #[serde(with = "time_nanos")]
    pub effective_at: Time,
    /// Its author's CCID.
    pub author: String,
    /// The schema that it is filtered by: for a Reference, its target's.
    pub schema: String,
    /// What is particular to its kind.
    pub role: Role,
    /// The JSON object of `document` and `proof`, ready to be copied into a response. Bytes, since
    /// checking each row for UTF-8 again would cost more than copying it.
    #[serde(with = "serde_bytes")]
    pub signed: Vec<u8>,
}

/// Whether an entry is still in force. One that is not stays in the log for a while, as the guard against replay.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    /// It holds its key, or its like for other kinds.
    Current,
    /// A newer document took its place, and it stays readable by its CDID (CIP-1 §5.7).
    Retained,
    /// A newer document took its place.
    Forgotten,
    /// A delete removed it.
    Deleted,
    /// Its owner closed the account. Unlike the others, it can be logged again by an import.
    Withdrawn,
}

/// What an entry does, by kind.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// An Entity Document.
    Entity(Entity),
    /// A record.
    Record(Record),
    /// A delete.
    Delete {
        /// The namespace that it deleted from.
        owner: String,
    },
    /// An association.
    Association(Association),
    /// One side's state of an ack.
    Ack(Ack),
}

/// What an association is attached to (CIP-9).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Association {
    /// The key of its target.
    pub target: String,
    /// Its variant, which may be empty.
    pub variant: String,
    /// A hash of the five things that make it unique (§3.1).
    pub identity: [u8; 32],
    /// Its destinations.
    pub distributes: Vec<String>,
}

/// Whether an entry's author acknowledges another entity under the entry's schema (CIP-10).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ack {
    /// Who holds this copy.
    pub side: Side,
    /// The CCID of the acknowledged entity.
    pub to: String,
    /// False for an `unack` or `unacked`.
    pub is_on: bool,
    /// Its destinations.
    pub distributes: Vec<String>,
}

/// The two parties to an ack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Side {
    /// The author, who holds `ack` and `unack`.
    From,
    /// The acknowledged entity, who holds `acked` and `unacked`.
    To,
}

/// What an Entity Document declares.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entity {
    /// The home server, in lower case.
    pub domain: String,
    /// A name that DNS vouched for.
    pub alias: Option<String>,
}

/// A record's place in the key hierarchy, and what governs it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// Its cckv URI.
    pub key: String,
    /// Whether it has `onUpdate: "retain"`.
    pub retain: bool,
    /// The JSON text of its `policy`.
    pub policy: Option<String>,
    /// Its destinations.
    pub distributes: Vec<String>,
    /// Set if it is a Reference.
    pub reference: Option<Reference>,
}

/// Where a Reference points.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reference {
    /// The target's URI.
    pub href: String,
    /// Whether a server made it, under a `document-reference` proof.
    pub is_generated: bool,
}

/// A way to find one entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Name<'a> {
    /// The entry with this CDID, whatever its status.
    Cdid(Cdid),
    /// The current record at this key.
    Record(&'a str),
    /// The record that held this key when it was last deleted.
    Deleted(&'a str),
    /// The current Entity Document of this CCID.
    Entity(&'a str),
    /// The current association with this [`Association::identity`].
    Association([u8; 32]),
    /// One side's current state of an ack, on or off.
    Ack {
        /// Whose copy.
        side: Side,
        /// The author's CCID.
        from: &'a str,
        /// The acknowledged CCID.
        to: &'a str,
        /// The sort of ack.
        schema: &'a str,
    },
}

impl Entry {
    /// The namespace that holds it (CIP-3 §3.1).
    pub fn owner(&self) -> &str {
        match &self.role {
            Role::Entity(_) => &self.author,
            Role::Record(record) => key::owner(&record.key),
            Role::Delete { owner } => owner,
            Role::Association(association) => key::owner(&association.target),
            Role::Ack(Ack { side: Side::From, .. }) => &self.author,
            Role::Ack(Ack { side: Side::To, to, .. }) => to,
        }
    }

    /// The URI of this very document.
    pub fn ccfs(&self) -> String {
        format!("ccfs://{}/concrnt/{}", self.owner(), self.cdid)
    }

    /// What a Reference to it points at: its key, or else its ccfs URI (CIP-7 §4.1).
    pub fn href(&self) -> String {
        self.record().map_or_else(|| self.ccfs(), |record| record.key.clone())
    }

    /// The timelines that it is sent to.
    pub fn distributes(&self) -> &[String] {
        match &self.role {
            Role::Record(Record { distributes, .. })
            | Role::Association(Association { distributes, .. })
            | Role::Ack(Ack { distributes, .. }) => distributes,
            Role::Entity(_) | Role::Delete { .. } => &[],
        }
    }

    /// Where it points, if it is a Reference that a server made.
    pub fn generated_href(&self) -> Option<&str> {
        self.reference().filter(|reference| reference.is_generated).map(|reference| reference.href.as_str())
    }

    /// Its record, if it is one.
    pub fn record(&self) -> Option<&Record> {
        if let Role::Record(record) = &self.role { Some(record) } else { None }
    }

    /// Its Reference, if it is one.
    pub fn reference(&self) -> Option<&Reference> {
        self.record()?.reference.as_ref()
    }

    /// What [`Effect::Retire`](crate::Effect::Retire) makes of it.
    pub(crate) fn retired(&self, status: Status, now: Time) -> Self {
        let is_removed =
            self.status == Status::Current && matches!(status, Status::Deleted | Status::Withdrawn);
        Self { status, removed_at: self.removed_at.or(is_removed.then_some(now)), ..self.clone() }
    }

    /// What it is found by while it is current.
    pub fn name(&self) -> Name<'_> {
        match &self.role {
            Role::Entity(_) => Name::Entity(&self.author),
            Role::Record(record) => Name::Record(&record.key),
            Role::Delete { .. } => Name::Cdid(self.cdid),
            Role::Association(association) => Name::Association(association.identity),
            Role::Ack(ack) => {
                Name::Ack { side: ack.side, from: &self.author, to: &ack.to, schema: &self.schema }
            }
        }
    }

    /// Whether it can still be resolved.
    pub fn is_held(&self) -> bool {
        matches!(self.status, Status::Current | Status::Retained)
    }

    /// Whether it does nothing any more but guard against replay: it is not held, or it is a delete.
    pub(crate) fn is_spent(&self) -> bool {
        !self.is_held() || matches!(self.role, Role::Delete { .. })
    }

    /// Whether its document has been collected, and only what stood beside that is left.
    pub fn is_tombstone(&self) -> bool {
        self.signed.is_empty()
    }

    /// Where it sorts in a listing by time.
    pub fn position(&self) -> Position {
        Position { time: self.effective_at, cdid: self.cdid }
    }
}

fn not_received() -> Time {
    Time::MIN
}

/// Defines a module for `#[serde(with)]` that stores a type as a plainer one.
macro_rules! stored_as {
    ($module:ident, $type:ty, $to_plain:expr, $from_plain:expr) => {
        pub(crate) mod $module {
            use serde::{Deserializer, Serializer};

            use super::*;

            pub(crate) fn serialize<S: Serializer>(value: &$type, writer: S) -> Result<S::Ok, S::Error> {
                $to_plain(*value).serialize(writer)
            }

            pub(crate) fn deserialize<'de, D: Deserializer<'de>>(reader: D) -> Result<$type, D::Error> {
                Deserialize::deserialize(reader).map($from_plain)
            }
        }
    };
}

stored_as!(cdid_bytes, Cdid, Cdid::to_bytes, Cdid::from_bytes);
stored_as!(time_nanos, Time, Time::unix_nanos, Time::from_unix_nanos);
