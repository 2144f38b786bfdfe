//! What every store has to do.

#[path = "../../../precast/tests/it/harness/cluster.rs"]
mod cluster;
mod histories;
mod listings;

use std::collections::BTreeSet;

use precast_protocol::{Cdid, Order, Time};
use precast_store::*;

const NOW: Time = Time::from_unix_nanos(1_000_000);

fn with_store(check: impl AsyncFn(&dyn Store)) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { check(&*empty_store().await.0).await });
}

async fn empty_store() -> (Box<dyn Store>, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    match cluster::test_database() {
        Some(url) => (Box::new(Postgres::open(url.parse().unwrap()).await.unwrap()), folder),
        None => (Box::new(Lmdb::open(folder.path()).unwrap()), folder),
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_keeps_the_same_contract() {
    cluster::run_tests_again("").unwrap();
}

fn record(key: &str, nanos: i64, schema: &str, author: &str, salt: usize) -> Entry {
    let time = Time::from_unix_nanos(nanos);
    let record =
        Record { key: key.into(), retain: false, policy: None, distributes: vec![], reference: None };
    Entry {
        cdid: Cdid::of(&format!("{key} {salt}"), time),
        status: Status::Current,
        received_at: Time::MIN,
        removed_at: None,
        created_at: time,
        effective_at: time,
        author: author.into(),
        schema: schema.into(),
        role: Role::Record(record),
        signed: format!("{{\"salt\":{salt}}}").into(),
    }
}

fn log(entry: &Entry) -> Effect {
    Effect::Log(Box::new(entry.clone()))
}

async fn write(store: &dyn Store, effects: &[Effect]) {
    let mut transaction = store.begin().await.unwrap();
    transaction.apply(effects, NOW).await.unwrap();
    transaction.commit().await.unwrap();
}

async fn cdid_of(store: &dyn Store, name: Name<'_>) -> Option<Cdid> {
    store.snapshot().await.unwrap().entry(name).await.unwrap().map(|entry| entry.cdid)
}

#[test]
fn a_transaction_sees_its_own_writes_and_nobody_else_does_until_it_commits() {
    with_store(async |store| {
        let entry = record("cckv://o/a", 1, "", "me", 0);
        let mut earlier = store.snapshot().await.unwrap();
        let mut transaction = store.begin().await.unwrap();
        transaction.apply(&[log(&entry)], NOW).await.unwrap();
        let seen = transaction.snapshot().unwrap().entry(Name::Record("cckv://o/a")).await.unwrap();
        assert_eq!(seen, Some(Entry { received_at: NOW, ..entry.clone() }));
        drop(transaction);
        assert_eq!(cdid_of(store, Name::Cdid(entry.cdid)).await, None);

        write(store, &[log(&entry)]).await;
        assert_eq!(cdid_of(store, Name::Record("cckv://o/a")).await, Some(entry.cdid));
        assert_eq!(earlier.entry(Name::Record("cckv://o/a")).await.unwrap(), None);
    });
}

#[test]
fn receipt_times_rise_even_when_the_clock_stands_still() {
    with_store(async |store| {
        let entries = [0, 1, 2].map(|salt| record(&format!("cckv://o/{salt}"), 1, "", "me", salt));
        write(store, &[log(&entries[0]), log(&entries[1])]).await;
        write(store, &[log(&entries[2])]).await;
        let found =
            store.snapshot().await.unwrap().entries(&entries.map(|entry| Name::Cdid(entry.cdid))).await;
        let times: Vec<_> =
            found.unwrap().iter().flatten().map(|entry| entry.received_at.unix_nanos()).collect();
        assert_eq!(times, [1_000_000, 1_001_000, 1_002_000]);
    });
}

#[test]
fn versions_and_the_last_deleted_record_are_found_by_key() {
    with_store(async |store| {
        let [old, new, below, sibling] = [("a", 0), ("a", 1), ("a/b/c", 2), ("ab", 3)]
            .map(|(key, salt)| record(&format!("cckv://o/{key}"), 1, "", "me", salt));
        write(
            store,
            &[log(&old), log(&new), Effect::Retire(old.cdid, Status::Retained), log(&below), log(&sibling)],
        )
        .await;
        let versions = async |reach| {
            BTreeSet::from_iter(
                store.snapshot().await.unwrap().versions("cckv://o/a", reach, 9).await.unwrap(),
            )
        };
        assert_eq!(versions(Reach::Key).await, [old.cdid, new.cdid].into());
        assert_eq!(versions(Reach::Below).await, [below.cdid].into());
        for (author, expected) in [("me", false), ("you", true)] {
            let mut snapshot = store.snapshot().await.unwrap();
            assert_eq!(snapshot.has_other_author_below("cckv://o/a", author).await.unwrap(), expected);
        }

        write(store, &[new.cdid, old.cdid].map(|cdid| Effect::Retire(cdid, Status::Deleted))).await;
        assert_eq!(versions(Reach::Key).await, [].into());
        assert_eq!(cdid_of(store, Name::Record("cckv://o/a")).await, None);
        assert_eq!(cdid_of(store, Name::Deleted("cckv://o/a")).await, Some(new.cdid));
        assert_eq!(cdid_of(store, Name::Cdid(old.cdid)).await, Some(old.cdid));

        // A copy knows all that too, and so does a copy of the copy.
        let folder = tempfile::tempdir().unwrap();
        let (first, (second, _folder)) = (Lmdb::open(folder.path()).unwrap(), empty_store().await);
        for (from, to) in [(store, &first as &dyn Store), (&first, &*second)] {
            assert_eq!(
                copy((from, Source::Stopped), to, (TableId::SETTINGS, "", None), drop).await.unwrap(),
                4
            );
            assert_eq!(cdid_of(to, Name::Deleted("cckv://o/a")).await, Some(new.cdid));
            let removed = to
                .snapshot()
                .await
                .unwrap()
                .list(&Listing::first(Set::Removed("cckv://o"), Order::Asc, 9))
                .await
                .unwrap();
            assert_eq!(Vec::from_iter(removed.iter().map(|entry| entry.removed_at)), [Some(NOW)]);
            assert!(
                copy((from, Source::Stopped), to, (TableId::SETTINGS, "", None), drop)
                    .await
                    .unwrap_err()
                    .to_string()
                    .contains("not empty")
            );
        }
    });
}

#[test]
fn the_longest_names_are_stored_and_longer_ones_are_simply_not_found() {
    with_store(async |store| {
        let key = format!("cckv://{}/{}", "o".repeat(259), "\0".repeat(1024));
        let entry = record(&key, 1, &"s".repeat(1024), "me", 0);
        let row = |text: Option<&str>| Effect::SetRow {
            table: TableId(3),
            key: "u".repeat(1024),
            value: text.map(Into::into),
        };
        write(store, &[log(&entry), row(Some("text"))]).await;
        assert_eq!(cdid_of(store, Name::Record(&key)).await, Some(entry.cdid));
        assert_eq!(cdid_of(store, Name::Record(&key.repeat(9))).await, None);
        let read = async |table| store.snapshot().await.unwrap().row(table, &"u".repeat(1024)).await.unwrap();
        assert_eq!((read(TableId(3)).await, read(TableId(2)).await), (Some("text".into()), None));

        write(store, &[Effect::Retire(entry.cdid, Status::Retained), row(None)]).await;
        assert_eq!(read(TableId(3)).await, None);
    });
}

#[test]
fn rows_are_counted_and_changes_are_numbered_also_in_a_copy() {
    with_store(async |store| {
        let row = |key: &str, value: Option<&str>| Effect::SetRow {
            table: TableId(200),
            key: key.into(),
            value: value.map(Into::into),
        };
        let change = |text: &str| Effect::AppendChange(text.into());
        write(
            store,
            &[row("a", Some("1")), row("b", Some("1")), row("absent", None), change("x"), change("y")],
        )
        .await;
        write(
            store,
            &[row("a", Some("2")), row("b", None), row("c", Some("1")), row("d", Some("1")), row("d", None)],
        )
        .await;

        let (other, _folder) = empty_store().await;
        copy((store, Source::Stopped), &*other, (TableId::SETTINGS, "", None), drop).await.unwrap();
        for store in [store, &*other] {
            write(store, &[change("z")]).await;
            let mut snapshot = store.snapshot().await.unwrap();
            assert_eq!(snapshot.row_count(TableId(200)).await.unwrap(), 2);
            assert_eq!(snapshot.last_key(TableId(200)).await.unwrap().unwrap(), "c");
            assert_eq!(snapshot.last_key(TableId(201)).await.unwrap(), None);
            let changes = snapshot.rows(TableId::CHANGES, &format!("{:019}", 1), 9).await.unwrap();
            assert_eq!(changes, [(format!("{:019}", 2), "y".into()), (format!("{:019}", 3), "z".into())]);
        }
    });
}

#[tokio::test]
async fn lmdb_drops_the_strings_that_no_entry_uses_and_spares_one_that_has_come_back() {
    let folder = tempfile::tempdir().unwrap();
    let store = Lmdb::open(folder.path()).unwrap();
    let unused = async || store.unused_strings().await.unwrap();
    for schema in ["gone", "returning"] {
        let entry = record("cckv://o/a/b", 1, schema, "me", schema.len());
        write(&store, &[log(&entry), Effect::Retire(entry.cdid, Status::Deleted)]).await;
    }
    write(&store, &[log(&record("cckv://o/c", 1, "held", "me", 0))]).await;
    assert_eq!(unused().await, []);

    let spent =
        store.snapshot().await.unwrap().list(&Listing::first(Set::Spent, Order::Asc, 9)).await.unwrap();
    write(&store, &Vec::from_iter(spent.iter().map(|entry| Effect::Discard(entry.received_at)))).await;
    let found = unused().await.remove(0);
    assert!(["gone", "returning", "cckv://o/a"].iter().all(|string| format!("{found:?}").contains(string)));
    write(&store, &[log(&record("cckv://o/d", 1, "returning", "me", 0)), Effect::DropStrings(found)]).await;
    assert_eq!(unused().await, []);
    for schema in ["held", "returning"] {
        let filter = Filter { schema: Some(schema), author: Some("me") };
        let listing = Listing { filter, ..Listing::first(Set::Children("cckv://o"), Order::Asc, 9) };
        assert_eq!(store.snapshot().await.unwrap().list(&listing).await.unwrap().len(), 1, "{schema}");
    }
}

#[test]
fn associations_and_acks_are_listed_and_counted_while_they_are_current() {
    with_store(async |store| {
        let with_role = |salt: usize, schema: &str, author: &str, role: Role| Entry {
            role,
            ..record("", salt as i64, schema, author, salt)
        };
        let like = |salt: usize, schema, author, variant: &str| {
            let association = Association {
                target: "cckv://o/a".into(),
                variant: variant.into(),
                identity: [salt as u8; 32],
                distributes: vec![],
            };
            with_role(salt, schema, author, Role::Association(association))
        };
        let ack = |salt, side, to: &str, is_on| {
            with_role(salt, "s", "me", Role::Ack(Ack { side, to: to.into(), is_on, distributes: vec![] }))
        };
        let entries = [
            like(0, "s", "me", ""),
            like(1, "s", "you", ""),
            like(2, "s", "you", "v"),
            like(3, "t", "me", "v"),
            ack(4, Side::From, "you", true),
            ack(5, Side::From, "her", true),
            ack(6, Side::To, "you", true),
            ack(7, Side::From, "you", false),
        ];
        write(store, &entries.each_ref().map(log)).await;
        write(store, &[3, 4].map(|index| Effect::Retire(entries[index].cdid, Status::Forgotten))).await;

        let mut snapshot = store.snapshot().await.unwrap();
        for (set, author, expected) in [
            (Set::Associations("cckv://o/a", None), None, vec![0, 1, 2]),
            (Set::Associations("cckv://o/a", Some("")), None, vec![0, 1]),
            (Set::Associations("cckv://o/a", Some("v")), Some("you"), vec![2]),
            (Set::Acks(Side::From, "me"), None, vec![5]),
            (Set::Acks(Side::From, "me"), Some("her"), vec![5]),
            (Set::Acks(Side::To, "you"), Some("me"), vec![6]),
            (Set::Log(Some("me")), None, vec![4, 5, 7]),
            (Set::Log(None), None, (0..8).collect()),
        ] {
            let (mut listed, mut next) = (
                Vec::new(),
                Some(Listing {
                    filter: Filter { schema: None, author },
                    ..Listing::first(set, Order::Asc, 2)
                }),
            );
            while let Some(listing) = next {
                let page = snapshot.list(&listing).await.unwrap();
                listed.extend(page.iter().map(|entry| entry.created_at.unix_nanos()));
                next = listing.after(&page);
            }
            assert_eq!(listed, expected, "{set:?}");
        }
        let counts = snapshot.counts(Set::Associations("cckv://o/a", None)).await.unwrap();
        assert_eq!(
            BTreeSet::from_iter(counts.iter().map(|it| (&*it.schema, &*it.variant, it.count))),
            [("s", "", 2), ("s", "v", 1)].into()
        );
        assert_eq!(snapshot.counts(Set::Acks(Side::From, "me")).await.unwrap()[0].count, 1);
        assert_eq!(
            cdid_of(store, Name::Ack { side: Side::From, from: "me", to: "you", schema: "s" }).await,
            Some(entries[7].cdid)
        );
        assert_eq!(cdid_of(store, Name::Association([3; 32])).await, None);
    });
}
