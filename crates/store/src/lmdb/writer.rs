//! Applies effects to the log.

use std::fs::File;

use async_trait::async_trait;
use heed::{PutFlags, RwTxn};
use precast_protocol::{Cdid, Time};
use serde::Serialize;

use super::{
    checksums::{Checksums, hash},
    index::Edit,
    layout::{Counter, Id, Sequence, Table, Tables, decode, decode_entry, encode, encode_entry},
    map::Permit,
    reader::Reader,
    snapshot::LmdbSnapshot,
    space,
};
use crate::{Effect, Entry, Error, Name, Result, Snapshot, Status, Transaction, scope::ChangedScopes};

pub(super) struct Writer<'a> {
    pub(super) txn: RwTxn<'a>,
    pub(super) tables: &'a Tables,
    pub(super) file: &'a File,
    pub(super) changed: ChangedScopes,
    pub(super) checksum_changes: Checksums,
    /// Declared after the transaction, so that it is dropped after it.
    pub(super) _permit: Permit<'a>,
}

#[async_trait(?Send)]
impl Transaction for Writer<'_> {
    fn snapshot(&mut self) -> Result<Box<dyn Snapshot + '_>> {
        Ok(Box::new(LmdbSnapshot {
            txn: self.txn.nested_read_txn()?,
            tables: self.tables,
            map: None,
            _permit: None,
        }))
    }

    async fn apply(&mut self, effects: &[Effect], now: Time) -> Result<()> {
        // A large transaction writes pages out before its commit.
        let applied = effects.iter().try_for_each(|effect| match effect {
            Effect::Log(entry) => self.log(&Entry { removed_at: None, ..(**entry).clone() }, now),
            Effect::Copy(entry) => self.log(entry, entry.received_at),
            Effect::AppendChange(value) => self.append_change(value),
            Effect::DropStrings(unused) => self.drop_strings(unused),
            Effect::Retire(cdid, status) => self.retire(*cdid, *status, now),
            Effect::Discard(received_at) => self.collect(*received_at, false),
            Effect::Blank(received_at) => self.collect(*received_at, true),
            Effect::SetRow { table, key, value } => self.set_row(*table, key, value.as_deref()),
        });
        applied.map_err(|error| space::explain(error, self.file))
    }

    async fn reindex(&mut self, report: &mut dyn FnMut(u64)) -> Result<()> {
        let log = self.tables.log;
        for table in self.tables.indexes() {
            table.clear(&mut self.txn)?;
        }
        let (mut last, mut done) = (Sequence([0; 8]), 0);
        while let Some((key, bytes)) = log.get_greater_than(&self.txn, &last.0)? {
            last = decode(key)?;
            self.index_logged(Edit::Add, &decode_entry(last, bytes)?, last)?;
            done += 1;
            report(done);
        }
        self.count_rows()?;
        self.changed.add_everything();
        self.reset_checksums(&self.tables.indexes())
    }

    fn mark_damaged(&mut self) -> Result<()> {
        self.changed.add_everything();
        self.set_damage_mark(true)
    }

    fn accept_as_whole(&mut self) -> Result<()> {
        self.changed.add_everything();
        self.set_damage_mark(false)?;
        self.reset_checksums(&[self.tables.log, self.tables.rows])
    }

    async fn commit(mut self: Box<Self>) -> Result<()> {
        let file = self.file;
        // A transaction that has written nothing needs no fsync.
        if !self.changed.is_empty() {
            let stored = self.store_checksums().and_then(|()| self.store_revision());
            stored.map_err(|error| space::explain(error, file))?;
        }
        self.txn.commit().map_err(|error| space::explain(error.into(), file))
    }
}

impl Writer<'_> {
    fn log(&mut self, entry: &Entry, now: Time) -> Result<()> {
        let last = self.tables.log.last(&self.txn)?.map(|(key, _)| decode(key)).transpose()?;
        let sequence = Sequence::after(last, now);
        let bytes = encode_entry(entry);
        // Appending fills each page of the log, where a plain insert would leave it half empty.
        self.tables.log.put_with_flags(&mut self.txn, PutFlags::APPEND, &sequence.0, &bytes)?;
        self.adjust_checksum(self.tables.log, hash(&sequence.0, &bytes), 0);
        self.changed.add_entry(entry);

        self.index_logged(Edit::Add, entry, sequence)
    }

    /// Discards a spent entry, or leaves its tombstone.
    fn collect(&mut self, received_at: Time, leaves_tombstone: bool) -> Result<()> {
        let sequence = Sequence::after(None, received_at);
        let found = self.tables.log.get(&self.txn, &sequence.0)?.map(|bytes| decode_entry(sequence, bytes));
        let Some(entry) = found.transpose()?.filter(Entry::is_spent) else { return Ok(()) };
        self.changed.add_entry(&entry);
        if leaves_tombstone {
            let tombstone = encode_entry(&Entry { signed: Vec::new(), ..entry });
            return self.put_bytes(self.tables.log, &sequence.0, &tombstone);
        }
        self.index_logged(Edit::Remove, &entry, sequence)?;
        self.delete(self.tables.log, &sequence.0)
    }

    fn retire(&mut self, cdid: Cdid, status: Status, now: Time) -> Result<()> {
        let sequence =
            self.reader().sequence(Name::Cdid(cdid))?.ok_or(Error::Damaged("a CDID names no entry"))?;
        let entry = self.reader().entry(sequence)?;
        let posting = self.posting(&entry, sequence)?;
        self.index(Edit::Remove, &entry, posting)?;
        let entry = entry.retired(status, now);
        self.put_bytes(self.tables.log, &sequence.0, &encode_entry(&entry))?;
        self.changed.add_entry(&entry);
        self.index(Edit::Add, &entry, posting)
    }

    pub(super) fn intern(&mut self, word: &str) -> Result<Id> {
        match self.reader().word(word)? {
            Some(id) => Ok(id),
            None => self.new_id(self.tables.words, &encode(word)),
        }
    }

    /// Stores a fresh id under `key`.
    pub(super) fn new_id(&mut self, table: Table, key: &[u8]) -> Result<Id> {
        let id = Counter::LastId.raise(self.tables.counters, &mut self.txn)?;
        self.put(table, key, &id).map(|()| id)
    }

    pub(super) fn reader(&self) -> Reader<'_> {
        Reader { txn: &self.txn, tables: self.tables, map: None }
    }

    pub(super) fn put(&mut self, table: Table, key: &[u8], value: &impl Serialize) -> Result<()> {
        self.put_bytes(table, key, &encode(value))
    }

    fn put_bytes(&mut self, table: Table, key: &[u8], value: &[u8]) -> Result<()> {
        // Most keys are new, and take one descent.
        let replaced = table.get_or_put(&mut self.txn, key, value)?.map(|old| hash(key, old));
        if replaced.is_some() {
            table.put(&mut self.txn, key, value)?;
        }
        self.adjust_checksum(table, hash(key, value), replaced.unwrap_or(0));
        Ok(())
    }

    pub(super) fn delete(&mut self, table: Table, key: &[u8]) -> Result<()> {
        let Some(removed) = table.get(&self.txn, key)?.map(|old| hash(key, old)) else { return Ok(()) };
        self.adjust_checksum(table, 0, removed);
        Ok(table.delete(&mut self.txn, key).map(drop)?)
    }
}
