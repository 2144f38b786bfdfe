//! What a transaction has read, kept in line with what it has applied since. Its commits are decided on this.
//!
//! Whatever is not here is read from the database after all pending writes have been sent. So forgetting is always safe.

use std::collections::{HashMap, HashSet};

use futures_util::future::try_join_all;
use precast_protocol::Cdid;

use super::{
    counts::{self, Subject},
    names::{self, NameKey},
    session::Session,
    tables::{self, RowKey},
    versions,
};
use crate::{Count, Entry, Name, Result, Status};

/// Past this it starts again. A group of ordinary commits takes under a tenth of it.
const MAX_BYTES: usize = 32 << 20;
const BYTES_PER_ITEM: usize = 256;

/// A key with more retained versions is not kept here.
const MAX_RETAINED: usize = 64;

/// One thing that can be kept.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Item {
    Entry(NameKey),
    Row(RowKey),
    Counts(Subject),
    /// The retained versions at a key.
    Retained(String),
}

#[derive(Default)]
pub(super) struct Overlay {
    pub(super) entries: HashMap<NameKey, Option<Entry>>,
    pub(super) rows: HashMap<RowKey, Option<String>>,
    pub(super) counts: HashMap<Subject, Vec<Count>>,
    /// `None` if there are too many.
    pub(super) retained: HashMap<String, Option<Vec<Cdid>>>,
    bytes: usize,
}

impl Overlay {
    pub(super) fn has(&self, item: &Item) -> bool {
        match item {
            Item::Entry(name) => self.entries.contains_key(name),
            Item::Row(key) => self.rows.contains_key(key),
            Item::Counts(subject) => self.counts.contains_key(subject),
            Item::Retained(key) => self.retained.contains_key(key),
        }
    }

    pub(super) fn forget_if_full(&mut self) {
        if self.bytes > MAX_BYTES {
            *self = Self::default();
        }
    }

    /// Reads items from the database, in one round trip. Documents of more than `max_bytes` are left out.
    pub(super) async fn fetch(
        &mut self,
        session: &Session,
        items: HashSet<Item>,
        max_bytes: Option<usize>,
    ) -> Result<()> {
        self.bytes += items.len() * BYTES_PER_ITEM;
        let (mut names, mut rows, mut subjects, mut keys) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for item in items {
            match item {
                Item::Entry(name) => names.push(name),
                Item::Row(key) => rows.push(key),
                Item::Counts(subject) => subjects.push(subject),
                Item::Retained(key) => keys.push(key),
            }
        }
        let retained =
            Vec::from_iter(keys.iter().map(|key| versions::retained_at(session, key, MAX_RETAINED + 1)));
        let (entries, values, groups, retained) = futures_util::try_join!(
            names::entries_up_to(session, &names, max_bytes),
            tables::rows_at(session, &rows),
            counts::read(session, &subjects),
            try_join_all(retained),
        )?;

        for (name, entry) in names.into_iter().zip(entries) {
            let Some(entry) = entry else { continue };
            // Whoever replaces or deletes it asks for it again by its CDID.
            if let Some(current) = entry.as_ref().filter(|entry| entry.status == Status::Current) {
                self.set_entry(Name::Cdid(current.cdid).into(), Some(current));
            }
            self.set_entry(name, entry.as_ref());
        }
        rows.into_iter().zip(values).for_each(|(key, value)| self.set_row(key, value));
        self.bytes += groups
            .iter()
            .flatten()
            .map(|it| BYTES_PER_ITEM + it.schema.len() + it.variant.len())
            .sum::<usize>();
        self.counts.extend(subjects.into_iter().zip(groups));
        let retained =
            retained.into_iter().map(|cdids| Some(cdids).filter(|cdids| cdids.len() <= MAX_RETAINED));
        self.retained.extend(keys.into_iter().zip(retained));
        Ok(())
    }

    pub(super) fn set_row(&mut self, key: RowKey, value: Option<String>) {
        self.bytes += BYTES_PER_ITEM + value.as_ref().map_or(0, String::len);
        self.rows.insert(key, value);
    }

    pub(super) fn log(&mut self, entry: &Entry) {
        if entry.status == Status::Current {
            self.set_entry(entry.name().into(), Some(entry));
        }
        self.count(entry, 1);
        self.update(entry);
    }

    pub(super) fn retire(&mut self, before: &Entry, after: &Entry) {
        // A newer entry may have taken its name already.
        if let Some(holder) = self.entries.get_mut(&before.name().into()) {
            holder.take_if(|holder| holder.received_at == before.received_at);
        }
        if let Some(record) = before.record().filter(|_| before.status == Status::Retained) {
            self.retained.remove(&record.key);
        }
        self.count(before, -1);
        self.update(after);
    }

    /// Puts an entry under the names that do not depend on its being current.
    fn update(&mut self, entry: &Entry) {
        self.set_entry(Name::Cdid(entry.cdid).into(), Some(entry));
        let Some(record) = entry.record() else { return };
        if entry.status == Status::Retained {
            self.retained.remove(&record.key);
        }
        // Of several that were removed from one key, the last to be logged counts.
        let deleted = Name::Deleted(&record.key).into();
        let is_last =
            |known: &Option<Entry>| known.as_ref().is_none_or(|it| it.received_at <= entry.received_at);
        if entry.removed_at.is_some() && self.entries.get(&deleted).is_some_and(is_last) {
            self.set_entry(deleted, Some(entry));
        }
    }

    fn set_entry(&mut self, name: NameKey, entry: Option<&Entry>) {
        self.bytes += entry.map_or(0, |entry| BYTES_PER_ITEM + 2 * entry.signed.len());
        self.entries.insert(name, entry.cloned());
    }

    fn count(&mut self, entry: &Entry, step: i64) {
        let Some((subject, schema, variant)) = counts::group_of(entry) else { return };
        let Some(groups) = self.counts.get_mut(&subject) else { return };
        match groups.iter_mut().find(|group| group.schema == schema && group.variant == variant) {
            Some(group) => group.count = group.count.saturating_add_signed(step),
            None => groups.push(Count {
                schema: schema.into(),
                variant: variant.into(),
                count: step.max(0) as u64,
            }),
        }
        groups.retain(|group| group.count > 0);
    }
}
