//! Applies effects to the log.

use async_trait::async_trait;
use heed::{PutFlags, RwTxn};
use precast_protocol::{Cdid, Time};
use serde::Serialize;

use super::{
    index::Edit,
    layout::{Counter, Id, List, Pointer, Receipt, Table, Tables, decode, encode, encode_entry, note_key},
    reader::Reader,
    snapshot::LmdbSnapshot,
};
use crate::{Effect, Entry, Error, Name, Position, Result, Shelf, Snapshot, Standing, Transaction};

pub(super) struct Writer<'a> {
    pub(super) txn: RwTxn<'a>,
    pub(super) tables: &'a Tables,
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
            Effect::Note { shelf, name, text } => self.note(*shelf, name, text.as_deref()),
        })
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

        let posting = self.posting(entry, receipt)?;
        let owner = self.intern(entry.owner())?;
        self.point(Edit::Add, &Pointer::Cdid(entry.cdid.to_bytes()), receipt)?;
        let position = Position { time: receipt.time(), cdid: entry.cdid };
        self.put(self.tables.lists, &List::Logged(owner).key(position), &posting)?;
        self.index(Edit::Add, entry, posting)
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
