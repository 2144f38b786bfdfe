//! Which parts of the store a read depends on, and which a transaction has changed.
//!
//! Other processes write too, so a cache cannot be told of changes. Each transaction stores the scopes that it has
//! changed under a **revision** number instead, and readers catch up from their own snapshots.

use std::collections::BTreeSet;

use precast_protocol::key::{self, SCHEME};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{Entry, Name, Role, Set, TableId};

/// A store keeps the scopes of this many transactions. A reader that is further behind drops all that it has cached.
pub(crate) const KEPT_REVISIONS: u64 = 256;

/// A transaction that changes more counts as changing everything.
const MAX_CHANGED_SCOPES: usize = 4096;

/// The first scopes are those of the tables, which share theirs with nothing.
const TABLE_SCOPES: u64 = 256;

/// A part of the store, as a short hash. Parts that share one are simply taken to change together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Scope(u16);

#[derive(Clone, Copy)]
enum Kind {
    Cdid,
    Key,
    Entity,
    Below,
    Associations,
}

impl Scope {
    /// How many there are.
    pub const COUNT: usize = 1 << u16::BITS;

    /// Its number, below [`Self::COUNT`].
    pub fn index(self) -> usize {
        self.0.into()
    }

    /// All the rows of a table.
    pub const fn table(table: TableId) -> Self {
        Self(table.0 as u16)
    }

    /// The current record at a key, and the one that was last deleted there.
    pub fn key(key: &str) -> Self {
        Self::hash(Kind::Key, key.as_bytes())
    }

    /// All the records below a key, at any depth.
    pub fn below(key: &str) -> Self {
        Self::hash(Kind::Below, key.as_bytes())
    }

    /// What a name's entry is in. `None` for the kinds whose changes are not tracked.
    pub fn of_name(name: Name<'_>) -> Option<Self> {
        match name {
            Name::Cdid(cdid) => Some(Self::hash(Kind::Cdid, &cdid.to_bytes())),
            Name::Record(key) | Name::Deleted(key) => Some(Self::key(key)),
            Name::Entity(ccid) => Some(Self::hash(Kind::Entity, ccid.as_bytes())),
            Name::Association(_) | Name::Ack { .. } => None,
        }
    }

    /// What a set's entries and counts are in. `None` for the kinds whose changes are not tracked.
    pub fn of_set(set: Set<'_>) -> Option<Self> {
        match set {
            Set::Prefix(prefix) => Some(Self::below(key::parent(prefix).unwrap_or(SCHEME))),
            Set::Children(parent) => Some(Self::below(parent)),
            Set::Associations(target, _) => Some(Self::hash(Kind::Associations, target.as_bytes())),
            Set::ChildrenOfAny(_) | Set::Removed(_) | Set::Acks(..) | Set::Log(_) | Set::Spent => None,
        }
    }

    fn hash(kind: Kind, bytes: &[u8]) -> Self {
        let hash = xxh3_64_with_seed(bytes, kind as u64);
        Self((TABLE_SCOPES + hash % (Self::COUNT as u64 - TABLE_SCOPES)) as u16)
    }

    /// Reads what [`ChangedScopes::encode`] has written.
    pub(crate) fn decode_all(bytes: &[u8]) -> impl Iterator<Item = Self> {
        bytes.as_chunks().0.iter().map(|pair| Self(u16::from_be_bytes(*pair)))
    }
}

/// What one transaction has changed so far.
#[derive(Default)]
pub(crate) struct ChangedScopes {
    scopes: BTreeSet<Scope>,
    has_everything: bool,
}

impl ChangedScopes {
    /// For an entry that is logged or retired.
    pub(crate) fn add_entry(&mut self, entry: &Entry) {
        if self.has_everything {
            return;
        }
        self.scopes.extend([Name::Cdid(entry.cdid), entry.name()].into_iter().filter_map(Scope::of_name));
        match &entry.role {
            Role::Record(record) => {
                let above = std::iter::successors(key::parent(&record.key), |uri| key::parent(uri));
                self.scopes.extend(above.chain([SCHEME]).map(Scope::below));
            }
            Role::Association(association) => {
                self.scopes.extend(Scope::of_set(Set::Associations(&association.target, None)))
            }
            Role::Entity(_) | Role::Delete { .. } | Role::Ack(_) => {}
        }
        self.has_everything = self.scopes.len() > MAX_CHANGED_SCOPES;
    }

    pub(crate) fn add_table(&mut self, table: TableId) {
        self.scopes.insert(Scope::table(table));
    }

    pub(crate) fn add_everything(&mut self) {
        self.has_everything = true;
    }

    pub(crate) fn is_empty(&self) -> bool {
        !self.has_everything && self.scopes.is_empty()
    }

    /// `None` for everything.
    pub(crate) fn encode(&self) -> Option<Vec<u8>> {
        (!self.has_everything).then(|| self.scopes.iter().flat_map(|scope| scope.0.to_be_bytes()).collect())
    }
}
