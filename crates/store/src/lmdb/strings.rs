//! Finds and drops the interned strings that no entry uses any more.
//!
//! A reference count would cost every commit several more writes. So the log is scanned instead, now and then, and the
//! entries that are logged between that scan and the drop are looked at in the dropping transaction.

use std::{
    collections::HashSet,
    hash::{BuildHasher, RandomState},
    ops::Bound::{Excluded, Unbounded},
};

use precast_protocol::{Time, key};

use super::{
    Lmdb,
    layout::{Sequence, decode, decode_entry, encode},
    reader::Reader,
    writer::Writer,
};
use crate::{Entry, Result, Role, UnusedStrings};

/// Other tasks get a turn after this many entries or strings, and one transaction drops this many.
const ITEMS_PER_STEP: usize = 1000;

/// Bounds the memory of one search. The next one finds the rest.
const MAX_STEPS: usize = 256;

/// Every string that [`Writer::intern`] is given for an entry, whatever its status.
fn strings_of(entry: &Entry) -> [&str; 5] {
    let [first, second] = match &entry.role {
        Role::Record(record) => [key::parent(&record.key).unwrap_or_default(), ""],
        Role::Association(association) => [association.target.as_str(), &association.variant],
        Role::Ack(ack) => [ack.to.as_str(), ""],
        Role::Entity(_) | Role::Delete { .. } => [""; 2],
    };
    [&entry.schema, &entry.author, entry.owner(), first, second]
}

/// Each step has a snapshot of its own, since the map cannot grow while one is open.
pub(super) async fn find_unused(store: &Lmdb) -> Result<Vec<UnusedStrings>> {
    // Hashes take less memory. A collision only keeps a string.
    let (hasher, mut used, mut checked_until) = (RandomState::new(), HashSet::new(), Time::MIN);
    loop {
        let entries = store.read().await?.reader().entries_after(checked_until)?;
        let Some(last) = entries.last() else { break };
        checked_until = last.received_at;
        used.extend(entries.iter().flat_map(strings_of).map(|string| hasher.hash_one(string)));
        tokio::task::yield_now().await;
    }
    let (mut unused, mut after) = (Vec::new(), None);
    while unused.len() < ITEMS_PER_STEP * MAX_STEPS {
        let strings = store.read().await?.reader().strings_after(after.as_deref())?;
        let Some(last) = strings.last() else { break };
        after = Some(last.clone());
        unused.extend(strings.into_iter().filter(|string| !used.contains(&hasher.hash_one(string.as_str()))));
        tokio::task::yield_now().await;
    }
    Ok(unused
        .chunks(ITEMS_PER_STEP)
        .map(|strings| UnusedStrings { strings: strings.into(), checked_until })
        .collect())
}

impl Reader<'_> {
    fn entries_after(self, received_at: Time) -> Result<Vec<Entry>> {
        let after = Sequence::after(None, received_at).0;
        let start = if received_at == Time::MIN { Unbounded } else { Excluded(&after[..]) };
        let mut entries = Vec::new();
        for pair in self.tables.log.range(self.txn, &(start, Unbounded))?.take(ITEMS_PER_STEP) {
            let (key, value) = pair?;
            entries.push(decode_entry(decode(key)?, value)?);
        }
        Ok(entries)
    }

    fn strings_after(self, after: Option<&str>) -> Result<Vec<String>> {
        let after = after.map(encode);
        let start = after.as_deref().map_or(Unbounded, Excluded);
        let pairs = self.tables.words.range(self.txn, &(start, Unbounded))?;
        pairs.take(ITEMS_PER_STEP).map(|pair| decode(pair?.0)).collect()
    }
}

impl Writer<'_> {
    pub(super) fn drop_strings(&mut self, unused: &UnusedStrings) -> Result<()> {
        let mut strings: HashSet<&str> = unused.strings.iter().map(String::as_str).collect();
        let mut checked_until = unused.checked_until;
        loop {
            let entries = self.reader().entries_after(checked_until)?;
            let Some(last) = entries.last() else { break };
            checked_until = last.received_at;
            for string in entries.iter().flat_map(strings_of) {
                strings.remove(string);
            }
        }
        self.changed.add_everything();
        strings.into_iter().try_for_each(|string| self.delete(self.tables.words, &encode(string)))
    }
}
