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
    pub standing: Standing,
    /// When it was logged. The store sets this, a whole microsecond at least after the entry before.
    #[serde(skip, default = "not_received")]
    pub received_at: Time,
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
    /// The JSON object of `document` and `proof`, ready to be copied into a response.
    pub signed: String,
}

/// Whether an entry is still in force. Every entry stays in the log, which is the guard against replay.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standing {
    /// It holds its key, or its like for other kinds.
    Current,
    /// A newer document took its place, and it stays readable by its CDID (CIP-1 §5.7).
    Retained,
    /// A newer document took its place.
    Forgotten,
    /// A delete removed it.
    Deleted,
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
    /// The entry with this CDID, whatever its standing.
    Cdid(Cdid),
    /// The current record at this key.
    Record(&'a str),
    /// The record that held this key when it was last deleted.
    Deleted(&'a str),
    /// The current Entity Document of this CCID.
    Entity(&'a str),
}

impl Entry {
    /// The namespace that holds it (CIP-3 §3.1).
    pub fn owner(&self) -> &str {
        match &self.role {
            Role::Entity(_) => &self.author,
            Role::Record(record) => key::owner(&record.key),
            Role::Delete { owner } => owner,
        }
    }

    /// Its record, if it is one.
    pub fn record(&self) -> Option<&Record> {
        if let Role::Record(record) = &self.role { Some(record) } else { None }
    }

    /// Its Reference, if it is one.
    pub fn reference(&self) -> Option<&Reference> {
        self.record()?.reference.as_ref()
    }

    /// Whether it can still be resolved.
    pub fn is_held(&self) -> bool {
        matches!(self.standing, Standing::Current | Standing::Retained)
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
