//! Listings, against a list that is filtered and sorted.

use std::collections::{BTreeMap, BTreeSet};

use precast_protocol::{Order, Time};
use precast_store::*;
use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use crate::{log, record, with_store, write};

/// Few directories with many names each, so that walks pause and plans really race.
fn key() -> impl Strategy<Value = String> {
    (select(vec!["o", "oo"]), select(vec!["", "a/", "ab/", "a/é/", "a1/b/"]), "[aé_][0-9]{0,3}")
        .prop_map(|(owner, directory, name)| format!("cckv://{owner}/{directory}{name}"))
}

fn word() -> impl Strategy<Value = &'static str> {
    prop_oneof![60 => Just("common"), 8 => Just("some"), 1 => Just("rare")]
}

#[derive(Debug)]
struct Question {
    cut_key: String,
    schema: Option<&'static str>,
    author: Option<&'static str>,
    times: (i64, i64),
    keys: (Option<String>, Option<String>),
    order: Order,
    limit: usize,
}

prop_compose! {
    fn question()(
        key in key(), cut in 0..18usize,
        schema in prop::option::of(select(vec!["common", "some", "rare", "absent"])),
        author in prop::option::of(select(vec!["common", "rare"])),
        times in (-400..300i64, 200..900i64),
        keys in (prop::option::weighted(0.3, key()), prop::option::weighted(0.3, key())),
        order in select(vec![Order::Asc, Order::Desc]), limit in select(vec![1, 3, 11, 101]),
    ) -> Question {
        Question { cut_key: key.chars().take(cut).collect(), schema, author, times, keys, order, limit }
    }
}

fn first<T>(sorted: impl DoubleEndedIterator<Item = T>, question: &Question) -> Vec<T> {
    match question.order {
        Order::Asc => sorted.take(question.limit).collect(),
        Order::Desc => sorted.rev().take(question.limit).collect(),
    }
}

async fn compare(snapshot: &mut dyn Snapshot, model: &BTreeMap<String, Entry>, question: &Question) {
    let Question { schema, author, order, limit, .. } = *question;
    let filter = Filter { schema, author };
    let passes = |entry: &Entry| {
        schema.is_none_or(|it| it == entry.schema) && author.is_none_or(|it| it == entry.author)
    };
    let since = Position::first_at(Time::from_unix_nanos(question.times.0));
    let until = Position::last_at(Time::from_unix_nanos(question.times.1));
    let prefix = question.cut_key.as_str();
    let parent = precast_protocol::key::parent(prefix).unwrap_or("cckv://o");
    let base = format!("{parent}/");

    for set in [Set::Prefix(prefix), Set::Children(parent)] {
        let is_in = |key: &str| match set {
            Set::Children(_) => key.strip_prefix(&base).is_some_and(|name| !name.contains('/')),
            _ => key.starts_with(prefix),
        };
        let matching = model.iter().filter(|(key, entry)| is_in(key) && passes(entry));
        let sorted: BTreeSet<_> =
            matching.map(|(_, entry)| entry.position()).filter(|at| (since..=until).contains(at)).collect();
        let listed = snapshot.list(&Listing { set, filter, since, until, order, limit }).await.unwrap();
        assert_eq!(
            listed.iter().map(Entry::position).collect::<Vec<_>>(),
            first(sorted.into_iter(), question),
            "{set:?} {question:?}"
        );
    }

    let (since, until) = (question.keys.0.as_deref(), question.keys.1.as_deref());
    let children: BTreeSet<_> = (model.keys().filter_map(|key| key.strip_prefix(&base)))
        .map(|rest| format!("{base}{}", rest.split('/').next().unwrap()))
        .filter(|key| since.is_none_or(|it| it <= key.as_str()) && until.is_none_or(|it| key.as_str() <= it))
        .filter(|key| model.get(key).map_or(filter == Filter::default(), passes))
        .map(|key| (key.clone(), model.get(&key).map(|entry| entry.cdid)))
        .collect();
    let listed =
        snapshot.list_keys(&KeyListing { parent, filter, since, until, order, limit }).await.unwrap();
    let listed: Vec<_> =
        listed.into_iter().map(|child| (child.key, child.entry.map(|entry| entry.cdid))).collect();
    assert_eq!(listed, first(children.into_iter(), question), "{question:?}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3, max_shrink_iters: 0, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn listings_equal_a_filter_and_a_sort(
        writes in prop::collection::vec((key(), 0..500i64, word(), word(), prop::bool::weighted(0.15)), 12_000),
        questions in prop::collection::vec(question(), 200),
    ) {
        with_store(async |store| {
            let mut model: BTreeMap<String, Entry> = BTreeMap::new();
            let mut effects = Vec::new();
            for (salt, (key, nanos, schema, author, deletes)) in writes.iter().enumerate() {
                let replaced = if *deletes {
                    model.remove(key)
                } else {
                    let entry = record(key, *nanos, schema, author, salt);
                    effects.push(log(&entry));
                    model.insert(key.clone(), entry)
                };
                effects.extend(replaced.map(|entry| Effect::Retire(entry.cdid, Status::Forgotten)));
            }
            write(store, &effects).await;
            for question in &questions {
                compare(&mut *store.snapshot().await.unwrap(), &model, question).await;
            }
        });
    }
}
