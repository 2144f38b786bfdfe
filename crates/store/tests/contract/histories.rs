//! Random histories of every effect, with everything read back after each step.

use precast_protocol::{Order, Time};
use precast_store::*;
use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use crate::{NOW, log, record, with_store, write};

const KEYS: [&str; 5] = ["cckv://o/a", "cckv://o/a/1", "cckv://o/a/2", "cckv://o/ab/c/d", "cckv://p/a"];
const TABLE: TableId = TableId(200);

#[derive(Clone, Debug)]
enum Step {
    Put(&'static str, Status),
    Like(&'static str),
    Join,
    /// Each of these takes an entry by its place in the log.
    Remove(usize, Status),
    Return(usize),
    Collect(usize, bool),
    SetRow(Option<u8>),
    AppendChange,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        6 => (select(&KEYS[..]), select(vec![Status::Retained, Status::Forgotten])).prop_map(|(key, old)| Step::Put(key, old)),
        3 => select(&KEYS[..2]).prop_map(Step::Like),
        1 => Just(Step::Join),
        6 => (0..99usize, select(vec![Status::Deleted, Status::Withdrawn])).prop_map(|(at, status)| Step::Remove(at, status)),
        4 => (0..99usize).prop_map(Step::Return),
        1 => (0..99usize, any::<bool>()).prop_map(|(at, leaves_tombstone)| Step::Collect(at, leaves_tombstone)),
        1 => any::<Option<u8>>().prop_map(Step::SetRow),
        1 => Just(Step::AppendChange),
    ]
}

async fn whole_log(snapshot: &mut dyn Snapshot) -> Vec<Entry> {
    snapshot.list(&Listing::first(Set::Log(None), Order::Asc, 999)).await.unwrap()
}

/// Only what a server would do: a name has one current entry, and only what is held is retired.
fn effects_of(step: &Step, salt: usize, entries: &[Entry]) -> Vec<Effect> {
    let holder =
        |entry: &Entry| entries.iter().find(|it| it.status == Status::Current && it.name() == entry.name());
    let replace = |entry: Entry, status| {
        [log(&entry)].into_iter().chain(holder(&entry).map(|old| Effect::Retire(old.cdid, status))).collect()
    };
    let pick = |at: usize, is_fit: &dyn Fn(&&Entry) -> bool| entries.iter().filter(is_fit).cycle().nth(at);
    let with_role = |role| Entry { role, ..record("", salt as i64, "s", "me", salt) };
    match *step {
        Step::Put(key, old) => replace(record(key, salt as i64, "s", "me", salt), old),
        Step::Like(key) => {
            let (identity, variant) = ([salt as u8; 32], (salt % 2).to_string());
            vec![log(&with_role(Role::Association(Association {
                target: key.into(),
                variant,
                identity,
                distributes: vec![],
            })))]
        }
        Step::Join => replace(
            with_role(Role::Entity(Entity { domain: "a.test".into(), alias: None })),
            Status::Retained,
        ),
        Step::Remove(at, status) => {
            Vec::from_iter(pick(at, &|it| it.is_held()).map(|it| Effect::Retire(it.cdid, status)))
        }
        Step::Return(at) => {
            let is_last = |entry: &Entry| entries.iter().rfind(|it| it.cdid == entry.cdid) == Some(entry);
            let left = pick(at, &|it| it.status == Status::Withdrawn && is_last(it) && holder(it).is_none());
            Vec::from_iter(left.map(|entry| log(&Entry { status: Status::Current, ..entry.clone() })))
        }
        Step::Collect(at, leaves_tombstone) => {
            let collect = if leaves_tombstone { Effect::Blank } else { Effect::Discard };
            // The oldest goes first, and the newest stays, since LMDB numbers entries from it.
            let spent = entries.iter().rev().skip(1).rfind(|it| !it.is_held());
            Vec::from_iter(spent.filter(|_| at < 50).map(|it| collect(it.received_at)))
        }
        Step::SetRow(value) => {
            vec![Effect::SetRow { table: TABLE, key: "k".into(), value: value.map(|it| it.to_string()) }]
        }
        Step::AppendChange => vec![Effect::AppendChange(salt.to_string())],
    }
}

/// The reads that a transaction can answer from memory, each with its scope and its result.
async fn point_reads(snapshot: &mut dyn Snapshot, entries: &[Entry]) -> Vec<(Option<Scope>, String)> {
    let mut names = Vec::from_iter(KEYS.iter().flat_map(|key| [Name::Record(key), Name::Deleted(key)]));
    names.push(Name::Entity("me"));
    names.extend(entries.iter().flat_map(|entry| [Name::Cdid(entry.cdid), entry.name()]));
    let found = snapshot.entries(&names).await.unwrap();
    let mut reads = Vec::from_iter(
        names.iter().zip(found).map(|(name, it)| (Scope::of_name(*name), format!("{name:?} {it:?}"))),
    );
    for key in KEYS {
        let set = Set::Associations(key, None);
        let (mut counts, mut versions) =
            (snapshot.counts(set).await.unwrap(), snapshot.versions(key, Reach::Key, 99).await.unwrap());
        counts.sort_by(|left, right| left.variant.cmp(&right.variant));
        versions.sort();
        reads.extend([(Scope::of_set(set), format!("{counts:?}")), (None, format!("{versions:?}"))]);
    }
    reads.push((Some(Scope::table(TABLE)), format!("{:?}", snapshot.row(TABLE, "k").await.unwrap())));
    reads.push((
        Some(Scope::table(TableId::CHANGES)),
        format!("{:?}", snapshot.last_key(TableId::CHANGES).await.unwrap()),
    ));
    reads
}

async fn all_reads(snapshot: &mut dyn Snapshot, entries: &[Entry]) -> Vec<(Option<Scope>, String)> {
    let mut reads = point_reads(snapshot, entries).await;
    // Wherever a Reference stands in the log, its target is what has that name.
    let near = Vec::from_iter(entries.iter().map(|entry| (Name::Record(KEYS[0]), entry.received_at)));
    let named = snapshot.entry(Name::Record(KEYS[0])).await.unwrap();
    assert!(snapshot.targets(&near).await.unwrap().iter().all(|target| *target == named));

    let parents = ["cckv://o", "cckv://o/a", "cckv://o/ab"];
    let prefixes =
        ["", "cc", "cckv://", "cckv://o", "cckv://o/", "cckv://o/a", "cckv://o/a/", "cckv://o/ab/c/d"];
    let sets = prefixes.map(Set::Prefix).into_iter().chain(parents.map(Set::Children));
    for set in sets.chain([Set::Associations(KEYS[0], Some("1"))]) {
        let listed = snapshot.list(&Listing::first(set, Order::Asc, 99)).await.unwrap();
        reads.push((Scope::of_set(set), format!("{set:?} {listed:?}")));
    }
    for parent in parents {
        let listing = KeyListing {
            parent,
            filter: Filter::default(),
            since: None,
            until: None,
            order: Order::Asc,
            limit: 99,
        };
        reads
            .push((Some(Scope::below(parent)), format!("{:?}", snapshot.list_keys(&listing).await.unwrap())));
    }
    reads
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 8, max_shrink_iters: 0, rng_seed: RngSeed::Fixed(19), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn no_read_changes_unless_its_scope_is_reported(steps in prop::collection::vec(step(), 50)) {
        with_store(async |store| {
            for (salt, step) in steps.iter().enumerate() {
                let mut earlier = store.snapshot().await.unwrap();
                let entries = whole_log(&mut *earlier).await;
                let effects = effects_of(step, salt, &entries);
                write(store, &effects).await;

                let mut later = store.snapshot().await.unwrap();
                assert_eq!(later.revision(), store.revision().await.unwrap());
                assert_eq!(later.revision() > earlier.revision(), !effects.is_empty());
                let Some(changed) = later.changed_since(earlier.revision().unwrap()).await.unwrap() else {
                    assert!(matches!(step, Step::Collect(..)));
                    continue;
                };
                let entries = [entries, whole_log(&mut *later).await].concat();
                let (before, after) = (all_reads(&mut *earlier, &entries).await, all_reads(&mut *later, &entries).await);
                for ((scope, before), (_, after)) in before.into_iter().zip(after) {
                    assert!(before == after || scope.is_none_or(|it| changed.contains(&it)), "{step:?}: {after}");
                }
            }
            assert!(store.verify_checksums().await.unwrap().is_none_or(|report| report.is_whole()));
        });
    }

    /// The model is an LMDB store that commits after every step.
    #[test]
    fn a_transaction_reads_what_it_has_applied(groups in prop::collection::vec(prop::collection::vec(step(), 1..14), 6)) {
        with_store(async |store| {
            let (folder, mut salt) = (tempfile::tempdir().unwrap(), 0);
            let model = Lmdb::open(folder.path()).unwrap();
            let mut entries = Vec::new();
            for (number, steps) in groups.iter().enumerate() {
                let mut transaction = store.begin().await.unwrap();
                if number % 2 == 0 {
                    point_reads(&mut *transaction.preview().unwrap(), &entries).await;
                    transaction.prefetch().await.unwrap();
                }
                for step in steps {
                    salt += 1;
                    let effects = effects_of(step, salt, &entries);
                    transaction.apply(&effects, NOW).await.unwrap();
                    write(&model, &effects).await;
                    let mut expected = model.snapshot().await.unwrap();
                    entries = whole_log(&mut *expected).await;
                    // Reading what is not in memory sends the pending writes, and some groups are to keep theirs.
                    if number % 3 > 0 {
                        let found = point_reads(&mut *transaction.snapshot().unwrap(), &entries).await;
                        assert_eq!(found, point_reads(&mut *expected, &entries).await, "{step:?}");
                    }
                }
                transaction.commit().await.unwrap();
                let found = all_reads(&mut *store.snapshot().await.unwrap(), &entries).await;
                assert_eq!(found, all_reads(&mut *model.snapshot().await.unwrap(), &entries).await);
            }
        });
    }
}

#[test]
fn a_write_reports_nothing_beside_it_and_a_reader_that_is_far_behind_is_told_so() {
    with_store(async |store| {
        let revision = async || store.revision().await.unwrap().unwrap();
        let since = async |earlier| store.snapshot().await.unwrap().changed_since(earlier).await.unwrap();
        let first = revision().await;
        write(store, &[log(&record("cckv://o/new/1", 1, "", "me", 0))]).await;
        let changed = since(first).await.unwrap();
        assert!(
            ![Scope::below("cckv://o/old"), Scope::key("cckv://o/new")].iter().any(|it| changed.contains(it))
        );
        // No such revision has led to this one, as after a restore.
        assert_eq!(since(revision().await + 1).await, None);

        for number in 0..256 {
            assert!(since(first).await.is_some());
            write(store, &[Effect::AppendChange(number.to_string())]).await;
        }
        assert_eq!(since(first).await, None);
        assert_eq!(store.begin().await.unwrap().snapshot().unwrap().revision(), None);
    });
}

#[tokio::test]
async fn a_copy_of_the_file_has_checksums_that_hold_and_none_of_what_was_erased() {
    let (source, folder) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let store = Lmdb::open(source.path()).unwrap();
    let row =
        |value: Option<&str>| Effect::SetRow { table: TABLE, key: "k".into(), value: value.map(Into::into) };
    write(&store, &[log(&record(KEYS[0], 1, "", "me", 0)), row(Some("erased text"))]).await;
    write(&store, &[row(None)]).await;
    store.copy_file_to(folder.path(), Pages::InUse).await.unwrap();
    let file = std::fs::read(folder.path().join(Lmdb::FILE)).unwrap();
    assert_eq!(memchr::memmem::find(&file, b"erased text"), None);
    let copy = Lmdb::open(folder.path()).unwrap();
    let mut transaction = copy.begin().await.unwrap();
    transaction.apply(&[row(Some("new"))], Time::MIN).await.unwrap();
    transaction.commit().await.unwrap();
    let report = copy.verify_checksums().await.unwrap().unwrap();
    assert!(report.is_whole() && report.items == 2, "{report:?}");
}

#[tokio::test]
async fn checksums_notice_a_key_that_misleads_a_search() {
    let (source, folder) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let store = Lmdb::open(source.path()).unwrap();
    let row = |number| Effect::SetRow {
        table: TABLE,
        key: format!("row {number:04}"),
        value: Some("x".repeat(500)),
    };
    write(&store, &Vec::from_iter((0..100).map(row))).await;
    store.copy_file_to(folder.path(), Pages::InUse).await.unwrap();

    // The first key of a leaf also stands in the branch page, and there no value follows it.
    let path = folder.path().join(Lmdb::FILE);
    let mut file = std::fs::read(&path).unwrap();
    let in_branch =
        memchr::memmem::find_iter(&file, b"row 005").find(|start| file[start + 12] != b'x').unwrap();
    file[in_branch + 7] = b'~';
    std::fs::write(path, file).unwrap();
    assert!(!Lmdb::open(folder.path()).unwrap().verify_checksums().await.unwrap().unwrap().are_rows_whole);
}
