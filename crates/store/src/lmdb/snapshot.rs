use async_trait::async_trait;
use heed::{RoTxn, WithoutTls};
use precast_protocol::{Cdid, Order, Time};

use super::{
    by_key, by_time,
    layout::{Counted, END, Facet, List, Posting, StoredCount, Tables, cdid_in, decode, encode},
    map::{Map, Permit},
    reader::{ALL_TIME, Reader},
};
use crate::{
    Child, Count, Entry, KeyListing, Listing, Name, Position, Reach, Result, Scope, Set, Snapshot, TableId,
};

/// Reads run on the caller's thread: a look-up in mapped memory costs less than handing it to another.
pub(super) struct LmdbSnapshot<'a> {
    pub(super) txn: RoTxn<'a, WithoutTls>,
    pub(super) tables: &'a Tables,
    /// The map that `txn` reads. `None` within a transaction.
    pub(super) map: Option<&'a Map>,
    /// `None` within a transaction. It is declared after `txn`, so that it is dropped after it.
    pub(super) _permit: Option<Permit<'a>>,
}

impl LmdbSnapshot<'_> {
    pub(super) fn reader(&self) -> Reader<'_> {
        Reader { txn: &self.txn, tables: self.tables, map: self.map }
    }

    fn records_below(&self, key: &str) -> Result<impl Iterator<Item = Result<(Position, Posting)>>> {
        let directory = self.reader().directory(&format!("{key}/"))?;
        let lists = directory
            .into_iter()
            .flat_map(|id| [List::Children(id, Facet::All), List::Deeper(id, Facet::All)]);
        let walks = lists.map(|list| self.reader().postings(list, ALL_TIME, Order::Asc));
        Ok(walks.collect::<Result<Vec<_>>>()?.into_iter().flatten())
    }
}

#[async_trait]
impl Snapshot for LmdbSnapshot<'_> {
    fn revision(&self) -> Option<u64> {
        self.map.map(|_| self.txn.id() as u64)
    }

    async fn changed_since(&mut self, revision: u64) -> Result<Option<Vec<Scope>>> {
        self.reader().changed_since(revision)
    }

    async fn entries(&mut self, names: &[Name<'_>]) -> Result<Vec<Option<Entry>>> {
        self.reader().named_all(names)
    }

    async fn targets(&mut self, names: &[(Name<'_>, Time)]) -> Result<Vec<Option<Entry>>> {
        let reader = self.reader();
        let find =
            |&(name, referred_at): &(Name<'_>, Time)| match reader.logged_just_before(name, referred_at)? {
                None => reader.named(name),
                found => Ok(found),
            };
        names.iter().map(find).collect()
    }

    async fn list(&mut self, listing: &Listing<'_>) -> Result<Vec<Entry>> {
        by_time::list(self, listing).await
    }

    async fn counts(&mut self, set: Set<'_>) -> Result<Vec<Count>> {
        let counted = match set {
            Set::Associations(target, _) => self.reader().word(target)?.map(Counted::Associations),
            Set::Acks(side, holder) => self.reader().word(holder)?.map(|holder| Counted::Acks(side, holder)),
            _ => None,
        };
        let Some(counted) = counted else { return Ok(Vec::new()) };
        let counts = self.tables.counts.prefix_iter(&self.txn, &encode(&counted))?.map(|pair| {
            let (count, schema, variant): StoredCount<'_> = decode(pair?.1)?;
            Ok(Count { schema: schema.into(), variant: variant.into(), count })
        });
        counts.collect()
    }

    async fn list_keys(&mut self, listing: &KeyListing<'_>) -> Result<Vec<Child>> {
        by_key::list(self, listing).await
    }

    async fn versions(&mut self, key: &str, reach: Reach, limit: usize) -> Result<Vec<Cdid>> {
        let (mut versions, separator): (Vec<Cdid>, u8) = match reach {
            Reach::Key => {
                (self.entry(Name::Record(key)).await?.iter().map(|entry| entry.cdid).collect(), END)
            }
            Reach::Below => {
                let current = self.records_below(key)?.take(limit).map(|found| Ok(found?.0.cdid));
                (current.collect::<Result<_>>()?, b'/')
            }
        };
        let retained =
            self.tables.retained.prefix_iter(&self.txn, &[key.as_bytes(), &[separator]].concat())?;
        for pair in retained.take(limit.saturating_sub(versions.len())) {
            versions.push(cdid_in(pair?.0)?);
        }
        Ok(versions)
    }

    async fn has_other_author_below(&mut self, key: &str, author: &str) -> Result<bool> {
        let author = self.reader().word(author)?;
        for found in self.records_below(key)? {
            if Some(found?.1.author) != author {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn row(&mut self, table: TableId, key: &str) -> Result<Option<String>> {
        self.reader().row(table, key)
    }

    async fn rows(&mut self, table: TableId, after: &str, limit: usize) -> Result<Vec<(String, String)>> {
        self.reader().rows(table, after, limit)
    }

    async fn last_key(&mut self, table: TableId) -> Result<Option<String>> {
        self.reader().last_key(table)
    }

    async fn row_count(&mut self, table: TableId) -> Result<u64> {
        self.reader().row_count(table)
    }
}
