//! A checksum for each table, which shows damage without a look at what the table means.
//!
//! It is the sum of the hashes of the table's keys and values, so a write changes it without reading anything else.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{
    layout::{CHECKSUMS_KEY, TABLE_NAMES, Table, Tables, decode, encode},
    reader::Reader,
    writer::Writer,
};
use crate::Result;

/// By a table's index.
pub(super) type Checksums = [u64; TABLE_NAMES.len()];

/// The table `counters` has no checksum. Its place is 1 in a copy of a damaged store.
const DAMAGE_MARK: usize = 0;

/// LMDB's pages are at least this large.
const PAGE_BYTES: usize = 4096;

/// What [`Store::verify_checksums`](crate::Store::verify_checksums) has found.
#[derive(Debug)]
pub struct ChecksumReport {
    /// How many entries and rows there are.
    pub items: u64,
    /// Whether the log is as it was written.
    pub is_log_whole: bool,
    /// Whether the tables of rows are.
    pub are_rows_whole: bool,
    /// Whether the indexes are.
    pub are_indexes_whole: bool,
    /// Whether they were written from a store that was not whole.
    pub is_copy_of_damaged: bool,
}

impl ChecksumReport {
    /// Whether everything is as it was written.
    pub fn is_whole(&self) -> bool {
        self.is_log_whole && self.are_rows_whole && self.are_indexes_whole && !self.is_copy_of_damaged
    }
}

pub(super) fn hash(key: &[u8], value: &[u8]) -> u64 {
    xxh3_64_with_seed(value, xxh3_64(key))
}

impl Reader<'_> {
    pub(super) fn verify_checksums(self) -> Result<ChecksumReport> {
        let (Tables { log, rows, .. }, stored) = (self.tables, self.stored_checksums()?);
        let are_whole = |tables: &[Table]| {
            tables.iter().try_fold(true, |all, &table| {
                Result::Ok(all && self.checksum(table)? == Some(stored[table.index]))
            })
        };
        Ok(ChecksumReport {
            items: log.len(self.txn)? + rows.len(self.txn)?,
            is_log_whole: are_whole(&[*log])?,
            are_rows_whole: are_whole(&[*rows])?,
            are_indexes_whole: are_whole(&self.tables.indexes())?,
            is_copy_of_damaged: stored[DAMAGE_MARK] != 0,
        })
    }

    /// A new store has none stored, and empty tables sum to zero.
    fn stored_checksums(self) -> Result<Checksums> {
        self.tables.counters.get(self.txn, &CHECKSUMS_KEY)?.map_or(Ok(Checksums::default()), decode)
    }

    /// Reads the whole table. `None` if a search would miss some of it.
    fn checksum(self, table: Table) -> Result<Option<u64>> {
        let (mut sum, mut previous) = (0_u64, None::<&[u8]>);
        let page_of = |key: &[u8]| key.as_ptr().addr() / PAGE_BYTES;
        for pair in table.iter(self.txn)? {
            let (key, value) = pair?;
            sum = sum.wrapping_add(hash(key, value));
            // A scan never looks at the keys that lead a search to a page. A wrong one loses the pair on one side of it.
            if let Some(last) = previous.replace(key).filter(|last| page_of(last) != page_of(key))
                && (table.get(self.txn, last)?.is_none() || table.get(self.txn, key)?.is_none())
            {
                return Ok(None);
            }
        }
        Ok(Some(sum))
    }
}

impl Writer<'_> {
    /// Notes that a pair with the hash `added` has taken the place of one with the hash `removed`. No pair counts as zero.
    pub(super) fn adjust_checksum(&mut self, table: Table, added: u64, removed: u64) {
        let change = &mut self.checksum_changes[table.index];
        *change = change.wrapping_add(added).wrapping_sub(removed);
    }

    /// Takes these tables, as they are now, to be whole.
    pub(super) fn reset_checksums(&mut self, tables: &[Table]) -> Result<()> {
        let stored = self.reader().stored_checksums()?;
        for &table in tables {
            self.checksum_changes[table.index] =
                self.reader().checksum(table)?.unwrap_or_default().wrapping_sub(stored[table.index]);
        }
        Ok(())
    }

    pub(super) fn set_damage_mark(&mut self, is_damaged: bool) -> Result<()> {
        let stored = self.reader().stored_checksums()?;
        self.checksum_changes[DAMAGE_MARK] = u64::from(is_damaged).wrapping_sub(stored[DAMAGE_MARK]);
        Ok(())
    }

    pub(super) fn store_checksums(&mut self) -> Result<()> {
        let stored = self.reader().stored_checksums()?;
        let sums: Checksums =
            std::array::from_fn(|index| stored[index].wrapping_add(self.checksum_changes[index]));
        Ok(self.tables.counters.put(&mut self.txn, &CHECKSUMS_KEY, &encode(&sums))?)
    }
}
