//! The tables, and how their keys and values are encoded.
//!
//! `log` holds the entries. All that points into it can be rebuilt from it.
//!
//! A page must not scan and sort a subtree, so every directory above a record lists it in time order: its
//! parent under [`List::Children`], and the others under [`List::Deeper`]. Lists for each schema and author
//! in every directory would treble the cost of a write. They are kept only for the parent and for the root,
//! and other filtered listings race those against the plain ones.
//!
//! Values and list names are postcard, whose encodings are never a prefix of one another.

use std::{cmp::Ordering, ops::Deref};

use heed::{Comparator, Database, RoTxn, RwTxn, types::Bytes};
use precast_protocol::{Cdid, Time};
use serde::{Deserialize, Serialize};

use crate::{Entry, Error, Position, Result, Side, TableId, scope::KEPT_REVISIONS};

pub(super) type RawTable<'txn> = Database<'txn, Bytes, Bytes>;

/// Write to it only through the `Writer`, which keeps its checksum.
#[derive(Clone, Copy)]
pub(super) struct Table {
    raw: RawTable<'static>,
    /// Its place in [`TABLE_NAMES`].
    pub(super) index: usize,
}

impl Deref for Table {
    type Target = RawTable<'static>;

    fn deref(&self) -> &Self::Target {
        &self.raw
    }
}

/// The same order as LMDB's own. A page takes hundreds of comparisons, and most are settled here with no call of `memcmp`.
pub(super) enum ByteOrder {}

impl Comparator for ByteOrder {
    fn compare(left: &[u8], right: &[u8]) -> Ordering {
        let start = |key: &[u8]| key.first_chunk().copied().map(u64::from_be_bytes);
        match start(left).zip(start(right)) {
            Some((left, right)) if left != right => left.cmp(&right),
            _ => left.cmp(right),
        }
    }
}

pub(super) const TABLE_NAMES: [&str; 10] = [
    "counters",
    "log",
    "pointers",
    "words",
    "directories",
    "children",
    "lists",
    "retained",
    "counts",
    "notes",
];

pub(super) struct Tables {
    /// LMDB's own: a table's name → where it is in the file.
    pub(super) main: RawTable<'static>,
    /// [`Counter`], or a [`row_count_key`] → number. It also has the other tables' checksums and the recent revisions,
    /// and no checksum of its own.
    pub(super) counters: RawTable<'static>,
    /// [`Sequence`] → [`Entry`].
    pub(super) log: Table,
    /// [`Pointer`] → [`Sequence`].
    pub(super) pointers: Table,
    /// A schema, CCID, variant or listed key → its [`Id`].
    pub(super) words: Table,
    /// A URI that has keys below it, with its final `/` → its [`Id`].
    pub(super) directories: Table,
    /// A directory's [`Id`] and a name in it → [`Node`].
    pub(super) children: Table,
    /// [`List`] and [`Position`] → [`Posting`].
    pub(super) lists: Table,
    /// A key, [`END`] and a CDID → nothing, for each retained version.
    pub(super) retained: Table,
    /// [`Counted`], a schema's and a variant's [`Id`] → [`StoredCount`].
    pub(super) counts: Table,
    /// [`TableId`] and key → value.
    pub(super) rows: Table,
}

impl Tables {
    pub(super) fn new(main: RawTable<'static>, raw: [RawTable<'static>; TABLE_NAMES.len()]) -> Self {
        let [log, pointers, words, directories, children, lists, retained, counts, rows] =
            std::array::from_fn(|index| Table { raw: raw[index + 1], index: index + 1 });
        Self {
            main,
            counters: raw[0],
            log,
            pointers,
            words,
            directories,
            children,
            lists,
            retained,
            counts,
            rows,
        }
    }

    /// Those that can be made again from the log.
    pub(super) fn indexes(&self) -> [Table; 7] {
        [self.pointers, self.words, self.directories, self.children, self.lists, self.retained, self.counts]
    }
}

/// A byte that UTF-8 never holds, and that sorts after every one that it does.
pub(super) const END: u8 = 0xff;

/// A short stand-in for a word or a directory. None is used twice.
pub(super) type Id = u64;

/// The directory `cckv://`, whose names are the owners.
pub(super) const ROOT: Id = 0;

#[derive(Clone, Copy)]
pub(super) enum Counter {
    Format = 0,
    LastId = 1,
}

/// In `counters`. Formats 1 and 2 used the key 2.
pub(super) const CHECKSUMS_KEY: [u8; 1] = [3];

/// In `counters`. The revisions take turns in a fixed number of slots.
pub(super) fn revision_key(revision: u64) -> [u8; 3] {
    let [high, low] = ((revision % KEPT_REVISIONS) as u16).to_be_bytes();
    [4, high, low]
}

impl Counter {
    pub(super) fn get(self, counters: RawTable<'_>, txn: &RoTxn<'_>) -> Result<u64> {
        counters.get(txn, &[self as u8])?.map_or(Ok(0), decode)
    }

    /// Gives the new value.
    pub(super) fn raise(self, counters: RawTable<'_>, txn: &mut RwTxn<'_>) -> Result<u64> {
        let value = self.get(counters, txn)? + 1;
        self.set(counters, txn, value).map(|()| value)
    }

    pub(super) fn set(self, counters: RawTable<'_>, txn: &mut RwTxn<'_>, value: u64) -> Result<()> {
        Ok(counters.put(txn, &[self as u8], &encode(&value))?)
    }
}

/// An entry's number: the microsecond of its receipt, big-endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Sequence(pub(super) [u8; 8]);

impl AsRef<[u8]> for Sequence {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Sequence {
    /// The receipt of an entry logged at `now`, which has to follow `last` even if the clock steps back.
    pub(super) fn after(last: Option<Self>, now: Time) -> Self {
        let earliest = last.map_or(0, |last| i64::from_be_bytes(last.0) + 1);
        Self(earliest.max(now.unix_nanos() / 1000).to_be_bytes())
    }

    pub(super) fn time(self) -> Time {
        Time::from_unix_nanos(i64::from_be_bytes(self.0).saturating_mul(1000))
    }
}

#[derive(Serialize)]
pub(super) enum Pointer<'a> {
    Cdid([u8; 16]),
    Deleted(&'a str),
    Entity(&'a str),
    Association([u8; 32]),
    /// From, to and schema.
    Ack(Side, &'a str, &'a str, &'a str),
}

#[derive(Clone, Copy, Serialize)]
pub(super) enum Counted {
    Associations(Id),
    Acks(Side, Id),
}

/// A count, with its schema and its variant.
pub(super) type StoredCount<'a> = (u64, &'a str, &'a str);

/// A name in a directory. It is removed once it has neither a record nor anything below it.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Node {
    pub(super) record: Option<(Position, Posting)>,
    pub(super) directory: Option<Id>,
}

/// A run of postings in time order.
#[derive(Clone, Copy, Serialize)]
pub(super) enum List {
    /// The records in a directory.
    Children(Id, Facet),
    /// The records further below it. Only the root has facets.
    Deeper(Id, Facet),
    /// Everything logged for an owner, by time of receipt.
    Logged(Id),
    /// The records deleted from below a key, by when that was.
    Removed(Id),
    /// The associations of a key.
    Associations(Id, Facet),
    /// The associations of a key that have one variant.
    Variant(Id, Id),
    /// The acks that an entity holds.
    Acks(Side, Id, Facet),
    /// What is waiting to be collected, by time of receipt.
    Spent,
}

/// Which of a directory's records a list holds.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub(super) enum Facet {
    All,
    Schema(Id),
    Author(Id),
}

/// Enough of an entry to filter it without reading it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Posting {
    pub(super) sequence: Sequence,
    pub(super) schema: Id,
    pub(super) author: Id,
}

impl Posting {
    pub(super) fn has(self, facet: Facet) -> bool {
        [Facet::All, Facet::Schema(self.schema), Facet::Author(self.author)].contains(&facet)
    }
}

impl List {
    pub(super) fn key(self, position: Position) -> Vec<u8> {
        let mut key = encode(&self);
        // With the sign bit flipped, times sort as their bytes do.
        key.extend((position.time.unix_nanos() ^ i64::MIN).to_be_bytes());
        key.extend(position.cdid.to_bytes());
        key
    }
}

/// The position that ends a key of `lists`.
pub(super) fn position_in(list_key: &[u8]) -> Result<Position> {
    let time = list_key.len().checked_sub(16).and_then(|end| list_key[..end].last_chunk());
    let time = i64::from_be_bytes(*time.ok_or(Error::Damaged("an index key is too short"))?);
    Ok(Position { time: Time::from_unix_nanos(time ^ i64::MIN), cdid: cdid_in(list_key)? })
}

/// The CDID that ends a key of `lists` or `retained`.
pub(super) fn cdid_in(key: &[u8]) -> Result<Cdid> {
    key.last_chunk().copied().map(Cdid::from_bytes).ok_or(Error::Damaged("an index key is too short"))
}

pub(super) fn child_key(directory: Id, name: &[u8]) -> Vec<u8> {
    let mut key = encode(&directory);
    key.extend_from_slice(name);
    key
}

pub(super) fn retained_key(key: &str, cdid: Cdid) -> Vec<u8> {
    [key.as_bytes(), &[END], &cdid.to_bytes()].concat()
}

pub(super) fn row_key(table: TableId, key: &str) -> Vec<u8> {
    [&[table.0], key.as_bytes()].concat()
}

pub(super) fn row_count_key(table: TableId) -> [u8; 2] {
    [END, table.0]
}

/// Splits after the last `/` into a directory and a name.
pub(super) fn split(uri: &str) -> (&str, &str) {
    uri.split_at(memchr::memrchr(b'/', uri.as_bytes()).map_or(0, |slash| slash + 1))
}

/// A removed entry is followed by when that was.
pub(super) fn encode_entry(entry: &Entry) -> Vec<u8> {
    let mut bytes = encode(entry);
    bytes.extend(entry.removed_at.iter().flat_map(|time| time.unix_nanos().to_be_bytes()));
    bytes
}

pub(super) fn decode_entry(sequence: Sequence, bytes: &[u8]) -> Result<Entry> {
    let (entry, rest) =
        postcard::take_from_bytes(bytes).map_err(|_| Error::Damaged("an entry does not decode"))?;
    let removed_at = rest.first_chunk().map(|nanos| Time::from_unix_nanos(i64::from_be_bytes(*nanos)));
    Ok(Entry { received_at: sequence.time(), removed_at, ..entry })
}

pub(super) fn encode(value: &(impl Serialize + ?Sized)) -> Vec<u8> {
    postcard::to_extend(value, Vec::with_capacity(64)).expect("every stored sequence knows its length")
}

pub(super) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|_| Error::Damaged("a value does not decode"))
}
