//! The tables of text rows. They share one LMDB table, and each has its count beside it.

use std::ops::Bound::Excluded;

use super::{
    layout::{END, decode, encode, row_count_key, row_key},
    reader::Reader,
    writer::Writer,
};
use crate::{Result, TableId, effect::key_of_next_change};

impl Reader<'_> {
    pub(super) fn row(self, table: TableId, key: &str) -> Result<Option<String>> {
        self.get(self.tables.rows, &row_key(table, key))
    }

    pub(super) fn rows(self, table: TableId, after: &str, limit: usize) -> Result<Vec<(String, String)>> {
        let (first, end) = (row_key(table, after), [table.0, END]);
        let mut rows = Vec::new();
        for pair in self.tables.rows.range(self.txn, &(Excluded(&first[..]), Excluded(&end[..])))?.take(limit)
        {
            let (key, value) = pair?;
            rows.push((String::from_utf8_lossy(&key[1..]).into_owned(), decode(value)?));
        }
        Ok(rows)
    }

    pub(super) fn last_key(self, table: TableId) -> Result<Option<String>> {
        let last = self.tables.rows.get_lower_than(self.txn, &[table.0, END])?;
        let key = last.and_then(|(key, _)| key.strip_prefix(&[table.0]));
        Ok(key.map(|key| String::from_utf8_lossy(key).into_owned()))
    }

    pub(super) fn row_count(self, table: TableId) -> Result<u64> {
        self.tables.counters.get(self.txn, &row_count_key(table))?.map_or(Ok(0), decode)
    }
}

impl Writer<'_> {
    pub(super) fn set_row(&mut self, table: TableId, key: &str, value: Option<&str>) -> Result<()> {
        self.changed.add_table(table);
        let key = row_key(table, key);
        let existed = self.tables.rows.get(&self.txn, &key)?.is_some();
        match value {
            Some(value) => self.put(self.tables.rows, &key, &value)?,
            None => self.delete(self.tables.rows, &key)?,
        }
        if existed == value.is_some() || table == TableId::CHANGES {
            return Ok(());
        }
        let count = self.reader().row_count(table)?.saturating_add_signed(if existed { -1 } else { 1 });
        self.set_row_count(table, count)
    }

    fn set_row_count(&mut self, table: TableId, count: u64) -> Result<()> {
        let (counters, key) = (self.tables.counters, row_count_key(table));
        match count {
            0 => _ = counters.delete(&mut self.txn, &key)?,
            _ => counters.put(&mut self.txn, &key, &encode(&count))?,
        }
        Ok(())
    }

    pub(super) fn append_change(&mut self, value: &str) -> Result<()> {
        let key = key_of_next_change(self.reader().last_key(TableId::CHANGES)?)?;
        self.set_row(TableId::CHANGES, &key, Some(value))
    }

    /// Makes every table's count from its rows.
    pub(super) fn count_rows(&mut self) -> Result<()> {
        let mut counts = [0_u64; 256];
        for pair in self.tables.rows.iter(&self.txn)? {
            counts[usize::from(pair?.0[0])] += 1;
        }
        for (table, count) in (0..=u8::MAX).map(TableId).zip(counts) {
            self.set_row_count(table, if table == TableId::CHANGES { 0 } else { count })?;
        }
        Ok(())
    }
}
