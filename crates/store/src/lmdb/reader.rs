//! Single look-ups and ranges, on a read or a write transaction.

use std::{ops::Bound::Included, time::Duration};

use heed::RoTxn;
use precast_protocol::{Order, Time, key::SCHEME};
use serde::de::DeserializeOwned;

use super::{
    layout::{
        Facet, Id, List, Node, Pointer, Posting, ROOT, Sequence, Table, Tables, child_key, decode,
        decode_entry, encode, position_in, split,
    },
    map::Map,
    multi_get::MappedTable,
};
use crate::{Entry, Error, Filter, Name, Position, Result, Status};

/// The first and last position of a range.
pub(super) type Span = (Position, Position);

pub(super) const ALL_TIME: Span = (Position::first_at(Time::MIN), Position::last_at(Time::MAX));

/// A post goes to its author's home timeline and to a community or two.
const MAX_REFERENCES_PASSED: u64 = 3;

/// LMDB looks up fewer keys faster one by one.
const MIN_KEYS_SIDE_BY_SIDE: usize = 3;

const NO_ENTRY: Error = Error::Damaged("an index names no entry");

type Pairs<'a> = Box<dyn Iterator<Item = heed::Result<(&'a [u8], &'a [u8])>> + 'a>;

#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub(super) txn: &'a RoTxn<'a>,
    pub(super) tables: &'a Tables,
    /// The map that `txn` reads. `None` within a write, whose changes are not in it.
    pub(super) map: Option<&'a Map>,
}

impl<'a> Reader<'a> {
    pub(super) fn sequence(self, name: Name<'_>) -> Result<Option<Sequence>> {
        let pointer = match name {
            Name::Cdid(cdid) => Pointer::Cdid(cdid.to_bytes()),
            Name::Deleted(key) => Pointer::Deleted(key),
            Name::Entity(ccid) => Pointer::Entity(ccid),
            Name::Association(identity) => Pointer::Association(identity),
            Name::Ack { side, from, to, schema } => Pointer::Ack(side, from, to, schema),
            Name::Record(key) => {
                let (directory, name) = split(key);
                let Some(directory) = self.directory(directory)? else { return Ok(None) };
                return Ok(self.node(directory, name)?.record.map(|(_, posting)| posting.sequence));
            }
        };
        self.get(self.tables.pointers, &encode(&pointer))
    }

    pub(super) fn entry(self, sequence: Sequence) -> Result<Entry> {
        decode_entry(sequence, self.tables.log.get(self.txn, &sequence.0)?.ok_or(NO_ENTRY)?)
    }

    pub(super) fn named(self, name: Name<'_>) -> Result<Option<Entry>> {
        self.sequence(name)?.map(|sequence| self.entry(sequence)).transpose()
    }

    /// As [`Self::named`] for each. Records are looked up side by side.
    pub(super) fn named_all(self, names: &[Name<'_>]) -> Result<Vec<Option<Entry>>> {
        if names.len() < MIN_KEYS_SIDE_BY_SIDE {
            return names.iter().map(|&name| self.named(name)).collect();
        }
        let (mut sequences, mut places, mut keys) = (vec![None; names.len()], Vec::new(), Vec::new());
        for (place, &name) in names.iter().enumerate() {
            let Name::Record(key) = name else {
                sequences[place] = self.sequence(name)?;
                continue;
            };
            let (directory, name) = split(key);
            if let Some(directory) = self.directory(directory)? {
                places.push(place);
                keys.push(child_key(directory, name.as_bytes()));
            }
        }
        for (place, node) in places.into_iter().zip(self.get_all(self.tables.children, &keys)?) {
            let node: Node = node.map(decode).transpose()?.unwrap_or_default();
            sequences[place] = node.record.map(|(_, posting)| posting.sequence);
        }
        let mut entries = self.entries(&Vec::from_iter(sequences.iter().flatten().copied()))?.into_iter();
        Ok(sequences.iter().map(|sequence| sequence.and_then(|_| entries.next())).collect())
    }

    /// The current record of a name, if only its References stand between it and a receipt in the log.
    ///
    /// That page of the log has just been read, while a look-up by name waits for memory in three tables.
    pub(super) fn logged_just_before(self, name: Name<'_>, received_at: Time) -> Result<Option<Entry>> {
        let Name::Record(key) = name else { return Ok(None) };
        for distance in 1..=MAX_REFERENCES_PASSED {
            // The entries of one commit are a microsecond apart.
            let sequence = Sequence::after(None, received_at - Duration::from_micros(distance));
            let Some(bytes) = self.tables.log.get(self.txn, &sequence.0)? else { break };
            let entry = decode_entry(sequence, bytes)?;
            if entry.generated_href() != Some(key) {
                return Ok(
                    Some(entry).filter(|entry| entry.status == Status::Current && entry.name() == name)
                );
            }
        }
        Ok(None)
    }

    pub(super) fn entries(self, sequences: &[Sequence]) -> Result<Vec<Entry>> {
        let mut entries = Vec::with_capacity(sequences.len());
        for (&sequence, bytes) in sequences.iter().zip(self.get_all(self.tables.log, sequences)?) {
            entries.push(decode_entry(sequence, bytes.ok_or(NO_ENTRY)?)?);
        }
        Ok(entries)
    }

    /// The key of the record that a posting stands for.
    pub(super) fn key(self, posting: Posting) -> Result<String> {
        let record = self.entry(posting.sequence)?.record().map(|record| record.key.clone());
        record.ok_or(Error::Damaged("a directory lists something that is no record"))
    }

    /// `uri` has its final `/`.
    pub(super) fn directory(self, uri: &str) -> Result<Option<Id>> {
        match uri {
            "" => Ok(None),
            SCHEME => Ok(Some(ROOT)),
            _ => self.get(self.tables.directories, uri.as_bytes()),
        }
    }

    pub(super) fn node(self, directory: Id, name: &str) -> Result<Node> {
        Ok(self.get(self.tables.children, &child_key(directory, name.as_bytes()))?.unwrap_or_default())
    }

    pub(super) fn word(self, word: &str) -> Result<Option<Id>> {
        self.get(self.tables.words, &encode(word))
    }

    /// The facets that a listed record has, at least one; or `None` if no record can pass the filter.
    pub(super) fn facets(self, filter: Filter<'_>) -> Result<Option<Vec<Facet>>> {
        let wanted = [(filter.schema, Facet::Schema as fn(Id) -> Facet), (filter.author, Facet::Author)];
        let facets =
            wanted.into_iter().filter_map(|(word, facet)| Some(self.word(word?).map(|id| id.map(facet))));
        let facets: Option<Vec<Facet>> = facets.collect::<Result<_>>()?;
        Ok(facets.map(|facets| if facets.is_empty() { vec![Facet::All] } else { facets }))
    }

    pub(super) fn postings(
        self,
        list: List,
        (since, until): Span,
        order: Order,
    ) -> Result<impl Iterator<Item = Result<(Position, Posting)>> + use<'a>> {
        let pairs = self.range(self.tables.lists, &list.key(since), &list.key(until), order)?;
        Ok(pairs.map(|pair| {
            let (key, value) = pair?;
            Ok((position_in(key)?, decode(value)?))
        }))
    }

    /// The entries that were received within a span, to the microsecond.
    pub(super) fn log(
        self,
        (since, until): Span,
        order: Order,
    ) -> Result<impl Iterator<Item = Result<Entry>> + use<'a>> {
        let [first, last] = [since, until].map(|bound| Sequence::after(None, bound.time).0);
        Ok(self.range(self.tables.log, &first, &last, order)?.map(|pair| {
            let (key, value) = pair?;
            decode_entry(decode(key)?, value)
        }))
    }

    /// The names in a directory from `first` to `last`.
    pub(super) fn nodes(
        self,
        directory: Id,
        (first, last): (&[u8], &[u8]),
        order: Order,
    ) -> Result<impl Iterator<Item = Result<(&'a [u8], Node)>> + use<'a>> {
        let (first_key, last_key) = (child_key(directory, first), child_key(directory, last));
        let name_start = first_key.len() - first.len();
        Ok(self.range(self.tables.children, &first_key, &last_key, order)?.map(move |pair| {
            let (key, value) = pair?;
            Ok((&key[name_start..], decode(value)?))
        }))
    }

    fn range(self, table: Table, first: &[u8], last: &[u8], order: Order) -> Result<Pairs<'a>> {
        let range = (Included(first), Included(last));
        Ok(match order {
            Order::Asc => Box::new(table.range(self.txn, &range)?),
            Order::Desc => Box::new(table.rev_range(self.txn, &range)?),
        })
    }

    pub(super) fn get<T: DeserializeOwned>(self, table: Table, key: &[u8]) -> Result<Option<T>> {
        table.get(self.txn, key)?.map(decode).transpose()
    }

    fn get_all(self, table: Table, keys: &[impl AsRef<[u8]>]) -> Result<Vec<Option<&'a [u8]>>> {
        let side_by_side = || self.mapped(table)?.get_all(keys);
        match (keys.len() >= MIN_KEYS_SIDE_BY_SIDE).then(side_by_side).flatten() {
            Some(values) => Ok(values),
            // LMDB also says what is wrong with a page that does not decode.
            None => keys.iter().map(|key| Ok(table.get(self.txn, key.as_ref())?)).collect(),
        }
    }

    #[expect(unsafe_code)]
    pub(super) fn mapped(self, table: Table) -> Option<MappedTable<'a>> {
        // SAFETY: Only the reader of a read transaction is given the map.
        unsafe { MappedTable::open(self.map?.env(), self.txn, self.tables, table) }
    }
}
