//! Applies effects to the log.

use async_trait::async_trait;
use heed::{PutFlags, RwTxn};
use precast_protocol::{Cdid, Time};
use serde::Serialize;

use super::{
    index::Edit,
    layout::{Counter, Id, Receipt, Table, Tables, decode, decode_entry, encode, encode_entry, note_key},
    map::Permit,
    reader::Reader,
    snapshot::LmdbSnapshot,
};
use crate::{Effect, Entry, Error, Name, Result, Shelf, Snapshot, Standing, Transaction};

pub(super) struct Writer<'a> {
    pub(super) txn: RwTxn<'a>,
    pub(super) tables: &'a Tables,
    /// Declared after the transaction, so that it is dropped after it.
    pub(super) _permit: Permit<'a>,
}

#[async_trait(?Send)]
impl Transaction for Writer<'_> {
    fn snapshot(&mut self) -> Result<Box<dyn Snapshot + '_>> {
        Ok(Box::new(LmdbSnapshot { txn: self.txn.nested_read_txn()?, tables: self.tables, permit: None }))
    }

    async fn apply(&mut self, effects: &[Effect], now: Time) -> Result<()> {
        effects.iter().try_for_each(|effect| match effect {
            Effect::Log(entry) => self.log(&Entry { removed_at: None, ..(**entry).clone() }, now),
            Effect::Copy(entry) => self.log(entry, entry.received_at),
            Effect::Bulletin(_) => Ok(()),
            Effect::Retire(cdid, standing) => self.retire(*cdid, *standing, now),
            Effect::Discard(received_at) => self.collect(*received_at, false),
            Effect::Blank(received_at) => self.collect(*received_at, true),
            Effect::Note { shelf, name, text } => self.note(*shelf, name, text.as_deref()),
        })
    }

    async fn reindex(&mut self, report: &mut dyn FnMut(u64)) -> Result<()> {
        let Tables { pointers, words, directories, children, lists, retained, counts, log, .. } =
            *self.tables;
        for table in [pointers, words, directories, children, lists, retained, counts] {
            table.clear(&mut self.txn)?;
        }
        let (mut last, mut done) = (Receipt([0; 8]), 0);
        while let Some((key, bytes)) = log.get_greater_than(&self.txn, &last.0)? {
            last = decode(key)?;
            self.enrol(Edit::Add, &decode_entry(last, bytes)?, last)?;
            done += 1;
            report(done);
        }
        self.raise_generation()
    }

    async fn commit(self: Box<Self>) -> Result<()> {
        Ok(self.txn.commit()?)
    }
}

impl Writer<'_> {
    fn log(&mut self, entry: &Entry, now: Time) -> Result<()> {
        let last = self.tables.log.last(&self.txn)?.map(|(key, _)| decode(key)).transpose()?;
        let receipt = Receipt::after(last, now);
        // Appending fills each page of the log, where a plain insert would leave it half empty.
        self.tables.log.put_with_flags(&mut self.txn, PutFlags::APPEND, &receipt.0, &encode_entry(entry))?;

        self.enrol(Edit::Add, entry, receipt)
    }

    /// Discards a spent entry, or leaves its tombstone.
    fn collect(&mut self, received_at: Time, leaves_tombstone: bool) -> Result<()> {
        let receipt = Receipt::after(None, received_at);
        let found = self.tables.log.get(&self.txn, &receipt.0)?.map(|bytes| decode_entry(receipt, bytes));
        let Some(entry) = found.transpose()?.filter(Entry::is_spent) else { return Ok(()) };
        if leaves_tombstone {
            return Ok(self.tables.log.put(
                &mut self.txn,
                &receipt.0,
                &encode_entry(&Entry { signed: Vec::new(), ..entry }),
            )?);
        }
        self.enrol(Edit::Remove, &entry, receipt)?;
        self.delete(self.tables.log, &receipt.0)
    }

    fn retire(&mut self, cdid: Cdid, standing: Standing, now: Time) -> Result<()> {
        let receipt =
            self.reader().receipt(Name::Cdid(cdid))?.ok_or(Error::Damaged("a CDID names no entry"))?;
        let entry = self.reader().entry(receipt)?;
        let posting = self.posting(&entry, receipt)?;
        self.index(Edit::Remove, &entry, posting)?;
        let entry = entry.retired(standing, now);
        self.tables.log.put(&mut self.txn, &receipt.0, &encode_entry(&entry))?;
        self.index(Edit::Add, &entry, posting)
    }

    fn note(&mut self, shelf: Shelf, name: &str, text: Option<&str>) -> Result<()> {
        if shelf == Shelf::Tags {
            self.raise_generation()?;
        }
        match text {
            Some(text) => self.put(self.tables.notes, &note_key(shelf, name), &text),
            None => self.delete(self.tables.notes, &note_key(shelf, name)),
        }
    }

    pub(super) fn intern(&mut self, word: &str) -> Result<Id> {
        match self.reader().word(word)? {
            Some(id) => Ok(id),
            None => self.new_id(self.tables.words, &encode(word)),
        }
    }

    /// Stores a fresh id under `key`.
    pub(super) fn new_id(&mut self, table: Table<'static>, key: &[u8]) -> Result<Id> {
        let id = Counter::LastId.raise(self.tables.counters, &mut self.txn)?;
        self.put(table, key, &id).map(|()| id)
    }

    pub(super) fn raise_generation(&mut self) -> Result<()> {
        Counter::Generation.raise(self.tables.counters, &mut self.txn).map(drop)
    }

    pub(super) fn reader(&self) -> Reader<'_> {
        Reader { txn: &self.txn, tables: self.tables }
    }

    pub(super) fn put(&mut self, table: Table<'static>, key: &[u8], value: &impl Serialize) -> Result<()> {
        Ok(table.put(&mut self.txn, key, &encode(value))?)
    }

    pub(super) fn delete(&mut self, table: Table<'static>, key: &[u8]) -> Result<()> {
        Ok(table.delete(&mut self.txn, key).map(drop)?)
    }
}
