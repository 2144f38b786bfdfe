//! Applies effects to the log and to what points into it.

use async_trait::async_trait;
use heed::{PutFlags, RwTxn};
use precast_protocol::{Cdid, Time};
use serde::Serialize;

use super::{
    layout::{
        Counter, Id, List, Pointer, Posting, Receipt, Table, Tables, decode, encode, note_key, retained_key,
    },
    reader::Reader,
    snapshot::LmdbSnapshot,
};
use crate::{Effect, Entry, Error, Name, Position, Result, Role, Snapshot, Standing, Transaction};

pub(super) struct Writer<'a> {
    pub(super) txn: RwTxn<'a>,
    pub(super) tables: &'a Tables,
}

#[async_trait(?Send)]
impl Transaction for Writer<'_> {
    fn snapshot(&mut self) -> Result<Box<dyn Snapshot + '_>> {
        Ok(Box::new(LmdbSnapshot { txn: self.txn.nested_read_txn()?, tables: self.tables, _permit: None }))
    }

    async fn apply(&mut self, effects: &[Effect], now: Time) -> Result<()> {
        effects.iter().try_for_each(|effect| match effect {
            Effect::Log(entry) => self.log(entry, now),
            Effect::Retire(cdid, standing) => self.retire(*cdid, *standing),
            Effect::Note { shelf, name, text: Some(text) } => {
                self.put(self.tables.notes, &note_key(*shelf, name), text)
            }
            Effect::Note { shelf, name, text: None } => {
                self.delete(self.tables.notes, &note_key(*shelf, name))
            }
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
        self.tables.log.put_with_flags(&mut self.txn, PutFlags::APPEND, &receipt.0, &encode(entry))?;

        let posting = self.posting(entry, receipt)?;
        let owner = self.intern(entry.owner())?;
        self.point(&Pointer::Cdid(entry.cdid.to_bytes()), receipt)?;
        let position = Position { time: receipt.time(), cdid: entry.cdid };
        self.put(self.tables.lists, &List::Logged(owner).key(position), &posting)?;
        self.index(entry, posting)
    }

    fn retire(&mut self, cdid: Cdid, standing: Standing) -> Result<()> {
        let receipt =
            self.reader().receipt(Name::Cdid(cdid))?.ok_or(Error::Damaged("a CDID names no entry"))?;
        let mut entry = self.reader().entry(receipt)?;
        let posting = self.posting(&entry, receipt)?;
        self.unindex(&entry, posting)?;
        if let (Some(record), Standing::Current, Standing::Deleted) =
            (entry.record(), entry.standing, standing)
        {
            self.point(&Pointer::Deleted(&record.key), receipt)?;
        }
        entry.standing = standing;
        self.put(self.tables.log, &receipt.0, &entry)?;
        self.index(&entry, posting)
    }

    fn index(&mut self, entry: &Entry, posting: Posting) -> Result<()> {
        match (&entry.role, entry.standing) {
            (Role::Entity(_), Standing::Current) => {
                self.point(&Pointer::Entity(&entry.author), posting.receipt)
            }
            (Role::Record(record), Standing::Current) => self.plant(&record.key, entry.position(), posting),
            (Role::Record(record), Standing::Retained) => {
                self.put(self.tables.retained, &retained_key(&record.key, entry.cdid), &())
            }
            _ => Ok(()),
        }
    }

    fn unindex(&mut self, entry: &Entry, posting: Posting) -> Result<()> {
        match (&entry.role, entry.standing) {
            (Role::Entity(_), Standing::Current) => {
                self.unpoint(&Pointer::Entity(&entry.author), posting.receipt)
            }
            (Role::Record(record), Standing::Current) => self.uproot(&record.key, entry.position(), posting),
            (Role::Record(record), Standing::Retained) => {
                self.delete(self.tables.retained, &retained_key(&record.key, entry.cdid))
            }
            _ => Ok(()),
        }
    }

    fn point(&mut self, pointer: &Pointer<'_>, receipt: Receipt) -> Result<()> {
        self.put(self.tables.pointers, &encode(pointer), &receipt)
    }

    /// Leaves a pointer alone that a newer entry has taken over.
    fn unpoint(&mut self, pointer: &Pointer<'_>, receipt: Receipt) -> Result<()> {
        let key = encode(pointer);
        if self.tables.pointers.get(&self.txn, &key)? == Some(&receipt.0) {
            self.delete(self.tables.pointers, &key)?;
        }
        Ok(())
    }

    fn posting(&mut self, entry: &Entry, receipt: Receipt) -> Result<Posting> {
        Ok(Posting { receipt, schema: self.intern(&entry.schema)?, author: self.intern(&entry.author)? })
    }

    fn intern(&mut self, word: &str) -> Result<Id> {
        match self.reader().word(word)? {
            Some(id) => Ok(id),
            None => self.new_id(self.tables.words, &encode(word)),
        }
    }

    /// Stores a fresh id under `key`.
    pub(super) fn new_id(&mut self, table: Table<'static>, key: &[u8]) -> Result<Id> {
        let id = Counter::LastId.get(self.tables.counters, &self.txn)? + 1;
        Counter::LastId.set(self.tables.counters, &mut self.txn, id)?;
        self.put(table, key, &id).map(|()| id)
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
