//! What points at an entry, by its role and status. Adding and removing go by the same rules.

use precast_protocol::key;

use super::{
    layout::{Counted, Facet, List, Pointer, Posting, Sequence, StoredCount, decode, encode, retained_key},
    writer::Writer,
};
use crate::{Entry, Position, Result, Role, Side, Status};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Edit {
    Add,
    Remove,
}

impl Writer<'_> {
    pub(super) fn posting(&mut self, entry: &Entry, sequence: Sequence) -> Result<Posting> {
        let author = match &entry.role {
            Role::Ack(ack) if ack.side == Side::From => &ack.to,
            _ => &entry.author,
        };
        Ok(Posting { sequence, schema: self.intern(&entry.schema)?, author: self.intern(author)? })
    }

    /// What it has for being in the log at all, besides [`Self::index`].
    pub(super) fn index_logged(&mut self, edit: Edit, entry: &Entry, sequence: Sequence) -> Result<()> {
        let (posting, owner) = (self.posting(entry, sequence)?, self.intern(entry.owner())?);
        self.point(edit, &Pointer::Cdid(entry.cdid.to_bytes()), sequence)?;
        self.list(edit, [List::Logged(owner)], logged_at(entry, posting), posting)?;
        self.index(edit, entry, posting)
    }

    pub(super) fn index(&mut self, edit: Edit, entry: &Entry, posting: Posting) -> Result<()> {
        if entry.is_spent() {
            self.list(edit, [List::Spent], logged_at(entry, posting), posting)?;
        }
        let facets = [Facet::All, Facet::Schema(posting.schema), Facet::Author(posting.author)];
        match (&entry.role, entry.status) {
            (Role::Entity(_), Status::Current) => {
                self.point(edit, &Pointer::Entity(&entry.author), posting.sequence)
            }
            (Role::Record(record), Status::Current) => match edit {
                Edit::Add => self.add_to_tree(&record.key, entry.position(), posting),
                Edit::Remove => self.remove_from_tree(&record.key, entry.position(), posting),
            },
            (Role::Record(record), Status::Retained) => match edit {
                Edit::Add => self.put(self.tables.retained, &retained_key(&record.key, entry.cdid), &()),
                Edit::Remove => self.delete(self.tables.retained, &retained_key(&record.key, entry.cdid)),
            },
            (Role::Record(record), Status::Deleted | Status::Withdrawn) => match entry.removed_at {
                Some(removed_at) => self.index_removed(
                    edit,
                    &record.key,
                    Position { time: removed_at, cdid: entry.cdid },
                    posting,
                ),
                None => Ok(()),
            },
            (Role::Association(association), Status::Current) => {
                self.point(edit, &Pointer::Association(association.identity), posting.sequence)?;
                let (target, variant) =
                    (self.intern(&association.target)?, self.intern(&association.variant)?);
                let lists = facets.map(|facet| List::Associations(target, facet));
                self.list(
                    edit,
                    lists.into_iter().chain([List::Variant(target, variant)]),
                    entry.position(),
                    posting,
                )?;
                self.count(edit, Counted::Associations(target), &entry.schema, &association.variant)
            }
            (Role::Ack(ack), Status::Current) => {
                self.point(
                    edit,
                    &Pointer::Ack(ack.side, &entry.author, &ack.to, &entry.schema),
                    posting.sequence,
                )?;
                if !ack.is_on {
                    return Ok(());
                }
                let holder = self.intern(entry.owner())?;
                self.list(
                    edit,
                    facets.map(|facet| List::Acks(ack.side, holder, facet)),
                    entry.position(),
                    posting,
                )?;
                self.count(edit, Counted::Acks(ack.side, holder), &entry.schema, "")
            }
            _ => Ok(()),
        }
    }

    /// Remembers a record whose key was emptied. Of several at one key, the last to be logged was the last there.
    fn index_removed(&mut self, edit: Edit, key: &str, removal: Position, posting: Posting) -> Result<()> {
        self.point(edit, &Pointer::Deleted(key), posting.sequence)?;
        let parent = self.intern(key::parent(key).unwrap_or_default())?;
        self.list(edit, [List::Removed(parent)], removal, posting)
    }

    /// Removing leaves a pointer alone that a newer entry has taken over.
    fn point(&mut self, edit: Edit, pointer: &Pointer<'_>, sequence: Sequence) -> Result<()> {
        let key = encode(pointer);
        match edit {
            Edit::Add => self.put(self.tables.pointers, &key, &sequence),
            Edit::Remove if self.tables.pointers.get(&self.txn, &key)? == Some(&sequence.0) => {
                self.delete(self.tables.pointers, &key)
            }
            Edit::Remove => Ok(()),
        }
    }

    fn list(
        &mut self,
        edit: Edit,
        lists: impl IntoIterator<Item = List>,
        position: Position,
        posting: Posting,
    ) -> Result<()> {
        lists.into_iter().map(|list| list.key(position)).try_for_each(|key| match edit {
            Edit::Add => self.put(self.tables.lists, &key, &posting),
            Edit::Remove => self.delete(self.tables.lists, &key),
        })
    }

    fn count(&mut self, edit: Edit, counted: Counted, schema: &str, variant: &str) -> Result<()> {
        let key = encode(&(counted, self.intern(schema)?, self.intern(variant)?));
        let before = self.tables.counts.get(&self.txn, &key)?.map(decode::<StoredCount<'_>>).transpose()?;
        match (edit, before.map_or(0, |(count, ..)| count)) {
            (Edit::Add, count) => self.put(self.tables.counts, &key, &(count + 1, schema, variant)),
            (Edit::Remove, 0 | 1) => self.delete(self.tables.counts, &key),
            (Edit::Remove, count) => self.put(self.tables.counts, &key, &(count - 1, schema, variant)),
        }
    }
}

fn logged_at(entry: &Entry, posting: Posting) -> Position {
    Position { time: posting.sequence.time(), cdid: entry.cdid }
}
