//! Looks up many keys of one table side by side.
//!
//! A lookup in a large table mostly waits for memory, and each of its loads needs the one before. LMDB takes one key at
//! a time, so the waits of a page's rows add up. Here all keys take each step down the B-tree together, and the
//! processor overlaps their loads. That needs LMDB's pages, which its API does not give, so they are read from its map.

use std::{hint, marker::PhantomData, ptr, slice};

use heed::{Comparator, Env, RoTxn, WithoutTls};

use super::{
    layout::{ByteOrder, TABLE_NAMES, Table, Tables},
    page::{HEADER_BYTES, Kind, Page, Value, number},
};

/// A core waits for about this many loads at once, and their pages fit into its cache.
const KEYS_AT_ONCE: usize = 16;

const CACHE_LINE_BYTES: usize = 64;

/// The processor fetches the rest of a longer value by itself, as that is copied.
const MAX_PREFETCHED_BYTES: usize = 1024;

/// One table, as a read transaction sees it.
pub(super) struct MappedTable<'txn> {
    map_address: usize,
    used_bytes: usize,
    page_bytes: usize,
    root: u64,
    depth: u64,
    txn: PhantomData<&'txn [u8]>,
}

/// One key's way down. What it looks for is at `first`, or among the `count` keys from there.
#[derive(Clone, Copy)]
struct Lookup<'a, 'txn> {
    key: &'a [u8],
    page: Page<'txn>,
    first: usize,
    count: usize,
    middle_key: &'txn [u8],
}

impl<'txn> MappedTable<'txn> {
    /// `None` for a file with larger pages than this host's, or with damage.
    ///
    /// # Safety
    ///
    /// `txn` must be a read transaction of `env`, and not nested in a write: what that has changed is not in the map.
    #[expect(unsafe_code)]
    pub(super) unsafe fn open(
        env: &Env<WithoutTls>,
        txn: &'txn RoTxn<'_>,
        tables: &Tables,
        table: Table,
    ) -> Option<Self> {
        let page_bytes = env.unnamed_database_stat().page_size as usize;
        if page_bytes > rustix::param::page_size() {
            return None;
        }
        // LMDB does not say where its map is. But what it gives is in the map, and a page starts with its own number.
        let map_address_by = |in_map: &[u8]| {
            let address = in_map.as_ptr().expose_provenance() / page_bytes * page_bytes;
            // SAFETY: The map is aligned to the host's pages, and so this is the page that holds those bytes.
            let page =
                Page(unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(address), page_bytes) });
            address.checked_sub((page.number()? as usize).checked_mul(page_bytes)?)
        };
        // An `MDB_db`.
        let description = tables.main.get(txn, TABLE_NAMES[table.index].as_bytes()).ok()??;
        let map_address = map_address_by(description)?;
        // LMDB reads a page whose number is damaged, so two have to agree.
        if map_address_by(tables.counters.first(txn).ok()??.0)? != map_address {
            return None;
        }
        let info = env.info();
        Some(Self {
            map_address,
            used_bytes: info.map_size.min((info.last_page_number + 1).checked_mul(page_bytes)?),
            page_bytes,
            root: number::<8>(description, 40)?,
            depth: number::<2>(description, 6)?,
            txn: PhantomData,
        })
    }

    /// The value of each key. `None` if the table is empty, or a page does not decode.
    pub(super) fn get_all(&self, keys: &[impl AsRef<[u8]>]) -> Option<Vec<Option<&'txn [u8]>>> {
        let root = self.page(self.root)?;
        let (mut values, mut lookups) = (Vec::with_capacity(keys.len()), Vec::with_capacity(KEYS_AT_ONCE));
        for keys in keys.chunks(KEYS_AT_ONCE) {
            lookups.extend(keys.iter().map(|key| Lookup::new(key.as_ref(), root)));
            for _ in 1..self.depth {
                search_pages(&mut lookups, Kind::Branch)?;
                for lookup in &mut lookups {
                    *lookup = Lookup::new(lookup.key, self.page(lookup.page.child(lookup.first)?)?);
                }
            }
            search_pages(&mut lookups, Kind::Leaf)?;
            for Lookup { key, page, first, .. } in lookups.drain(..) {
                values.push(if page.key(first)? == key { Some(self.value(page, first)?) } else { None });
            }
            values[values.len() - keys.len()..].iter().flatten().for_each(|value| prefetch(value));
        }
        Some(values)
    }

    fn value(&self, leaf: Page<'txn>, index: usize) -> Option<&'txn [u8]> {
        match leaf.value(index)? {
            Value::Inline(value) => Some(value),
            Value::Overflow { page, bytes } => self.bytes(page, HEADER_BYTES + bytes)?.get(HEADER_BYTES..),
        }
    }

    fn page(&self, number: u64) -> Option<Page<'txn>> {
        self.bytes(number, self.page_bytes).map(Page)
    }

    #[expect(unsafe_code)]
    fn bytes(&self, page: u64, length: usize) -> Option<&'txn [u8]> {
        let offset = (page as usize).checked_mul(self.page_bytes)?;
        if offset.checked_add(length)? > self.used_bytes {
            return None;
        }
        // SAFETY: It is within the map, which stays in place while there is a transaction. No writer changes a page that
        // can be reached from a reader's root.
        Some(unsafe {
            slice::from_raw_parts(ptr::with_exposed_provenance(self.map_address + offset), length)
        })
    }
}

impl<'a, 'txn> Lookup<'a, 'txn> {
    fn new(key: &'a [u8], page: Page<'txn>) -> Self {
        Self { key, page, first: 0, count: 0, middle_key: &[] }
    }
}

/// Takes each lookup to the last key of its page that is not above its own, or else to the first.
fn search_pages(lookups: &mut [Lookup<'_, '_>], kind: Kind) -> Option<()> {
    for lookup in lookups.iter_mut() {
        // LMDB never reads a tree's depth, so no check would notice damage to it.
        lookup.page.kind().filter(|found| *found == kind)?;
        lookup.count = lookup.page.key_count().filter(|count| *count > 0)?;
    }
    while lookups.iter().any(|lookup| lookup.count > 1) {
        // Two loops, since the processor cannot guess a comparison, and would start no later load before it is done.
        for lookup in lookups.iter_mut() {
            lookup.middle_key = lookup.page.key(lookup.first + lookup.count / 2)?;
        }
        for lookup in lookups.iter_mut() {
            let half = lookup.count / 2;
            let is_beyond = ByteOrder::compare(lookup.middle_key, lookup.key).is_le();
            lookup.first += hint::select_unpredictable(is_beyond, half, 0);
            lookup.count -= half;
        }
    }
    Some(())
}

/// Loads a byte of each cache line.
fn prefetch(value: &[u8]) {
    let start = &value[..value.len().min(MAX_PREFETCHED_BYTES)];
    hint::black_box(start.chunks(CACHE_LINE_BYTES).fold(0, |all, line| all ^ line[0]));
}

#[cfg(test)]
mod tests {
    use std::{fs::File, os::unix::fs::FileExt};

    use precast_protocol::Time;
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::{
        super::{layout::row_key, snapshot::LmdbSnapshot},
        MappedTable,
    };
    use crate::{Effect, Lmdb, Store, TableId};

    const TABLE: TableId = TableId(5);

    /// Many start alike, and some are the start of others.
    fn key(number: u16) -> String {
        format!("{}{}", "k".repeat(usize::from(number % 5) * 40), number / 5)
    }

    /// Each is a key's number, and the length of its value or `None` to remove it.
    async fn write(store: &Lmdb, rows: &[(u16, Option<usize>)]) {
        let row = |&(number, bytes): &(u16, Option<usize>)| Effect::SetRow {
            table: TABLE,
            key: key(number),
            value: bytes.map(|bytes| number.to_string().chars().cycle().take(bytes).collect()),
        };
        let mut transaction = store.begin().await.unwrap();
        transaction.apply(&Vec::from_iter(rows.iter().map(row)), Time::MIN).await.unwrap();
        transaction.commit().await.unwrap();
    }

    /// Gives the depth of the tree.
    fn check(store: &Lmdb, snapshot: &LmdbSnapshot<'_>) -> u64 {
        let mut keys = Vec::from_iter((0..3000).map(|number| row_key(TABLE, &key(number))));
        keys.extend([vec![0], vec![0xff; 9]]);
        let (reader, rows) = (snapshot.reader(), store.tables.rows);
        let expected = Vec::from_iter(keys.iter().map(|key| rows.get(reader.txn, key).unwrap()));
        let table = reader.mapped(rows).unwrap();
        assert!(table.get_all(&keys).unwrap() == expected);
        table.depth
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2, max_shrink_iters: 0, rng_seed: RngSeed::Fixed(19), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn it_finds_what_lmdb_finds_in_old_and_new_snapshots(
            rounds in prop::collection::vec(
                prop::collection::vec((0..3000u16, prop::option::of(prop_oneof![9 => 0..1500usize, 1 => 0..20_000usize])), 3000),
                4,
            ),
        ) {
            tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
                let folder = tempfile::tempdir().unwrap();
                let store = Lmdb::open(folder.path()).unwrap();
                write(&store, &[(7, Some(1))]).await;
                let mut depths = Vec::new();
                for rows in rounds {
                    // The map moves.
                    store.grow(0).await.unwrap();
                    let before = store.read().await.unwrap();
                    write(&store, &rows).await;
                    depths.extend([check(&store, &before), check(&store, &store.read().await.unwrap())]);
                }
                assert!(depths[0] == 1 && depths[7] > 1, "{depths:?}");
            });
        }
    }

    #[tokio::test]
    async fn a_damaged_root_or_depth_gives_no_answer() {
        let folder = tempfile::tempdir().unwrap();
        let store = Lmdb::open(folder.path()).unwrap();
        write(&store, &Vec::from_iter((0..100).map(|number| (number, Some(500))))).await;
        let snapshot = store.read().await.unwrap();
        let table = snapshot.reader().mapped(store.tables.rows).unwrap();
        assert_eq!(table.get_all(&["a"]), Some(vec![None]));
        for root in [0, (table.used_bytes / table.page_bytes) as u64, 1 << 40, u64::MAX] {
            assert_eq!(MappedTable { root, ..table }.get_all(&["a"]), None, "{root}");
        }
        for depth in [table.depth - 1, table.depth + 1] {
            assert_eq!(MappedTable { depth, ..table }.get_all(&["a"]), None, "{depth}");
        }
    }

    #[tokio::test]
    async fn a_damaged_page_number_is_not_taken_for_the_place_of_the_map() {
        let folder = tempfile::tempdir().unwrap();
        let store = Lmdb::open(folder.path()).unwrap();
        write(&store, &[(7, Some(1))]).await;
        let snapshot = store.read().await.unwrap();
        let table = snapshot.reader().mapped(store.tables.rows).unwrap();
        let in_main = store.tables.main.get(&snapshot.txn, b"log").unwrap().unwrap();
        let page = (in_main.as_ptr().addr() - table.map_address) / table.page_bytes;
        let file = File::options().write(true).open(folder.path().join(Lmdb::FILE)).unwrap();
        file.write_all_at(&(page as u64 | 1 << 20).to_le_bytes(), (page * table.page_bytes) as u64).unwrap();
        assert!(snapshot.reader().mapped(store.tables.rows).is_none());
    }
}
