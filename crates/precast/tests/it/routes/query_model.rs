//! Query against a model that filters and sorts a list.

use std::collections::{BTreeMap, BTreeSet};

use precast_protocol::{Cdid, Draft, Time, key};
use proptest::{prelude::*, sample::select};
use serde_json::{Value, json};

use crate::harness::*;

/// Alice owns every key. Bob may write below `w`, and is the one reader that restrictions let in.
const ALICE: usize = 0;
const BOB: usize = 1;
const GUEST: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Lock {
    None,
    Private,
    BelowToBob,
    BelowToNobody,
}

#[derive(Clone, Debug)]
enum Step {
    Put { path: String, millis: u64, schema: &'static str, lock: Lock, href: Option<String> },
    Delete { path: String, suffix: &'static str },
}

#[derive(Clone, Debug)]
struct Question {
    requester: usize,
    path: String,
    /// `Some` for a prefix, cut to this many characters of the path.
    prefix_chars: Option<usize>,
    by_key: bool,
    schema: Option<&'static str>,
    author: Option<usize>,
    millis: (Option<u64>, Option<u64>),
    names: (Option<&'static str>, Option<&'static str>),
    ascending: bool,
    limit: usize,
}

const SEGMENTS: [&str; 8] = ["w", "a", "ab", "a_", "a%", "a b+", "é", "🌏"];

fn path() -> impl Strategy<Value = String> {
    (select(&SEGMENTS[..3]), prop::collection::vec(select(&SEGMENTS[..]), 0..3))
        .prop_map(|(first, rest)| [vec![first], rest].concat().join("/"))
}

fn step() -> impl Strategy<Value = Step> {
    let lock = prop_oneof![8 => Just(Lock::None), 1 => Just(Lock::Private), 1 => Just(Lock::BelowToBob), 1 => Just(Lock::BelowToNobody)];
    prop_oneof![
        12 => (path(), 0..8u64, select(vec!["s", "t"]), lock, prop::option::weighted(0.25, select(&SEGMENTS[..3])))
            .prop_map(|(path, millis, schema, lock, href)| Step::Put { path, millis, schema, lock, href: href.map(|top| format!("{top}/a")) }),
        1 => (path(), select(vec!["", "", "", "*", "/*"])).prop_map(|(path, suffix)| Step::Delete { path, suffix }),
    ]
}

prop_compose! {
    fn question()(
        requester in 0..3usize, path in path(), prefix_chars in prop::option::of(0..5usize), by_key in any::<bool>(),
        schema in prop::option::weighted(0.3, select(vec!["s", "t"])), author in prop::option::weighted(0.2, 0..2usize),
        millis in (prop::option::weighted(0.3, 0..5u64), prop::option::weighted(0.3, 3..8u64)),
        names in (prop::option::weighted(0.3, select(&SEGMENTS[..])), prop::option::weighted(0.3, select(&SEGMENTS[..]))),
        ascending in any::<bool>(), limit in select(vec![1, 2, 5, 100]),
    ) -> Question {
        let by_key = by_key && prefix_chars.is_none();
        Question { requester, path, prefix_chars, by_key, schema, author, millis, names, ascending, limit }
    }
}

#[derive(Clone)]
struct Row {
    item: Value,
    cdid: Cdid,
    created_at: Time,
    time: Time,
    schema: String,
    author: usize,
    lock: Lock,
    href: Option<String>,
}

struct Model {
    users: [User; 3],
    rows: BTreeMap<String, Row>,
}

fn at(millis: u64) -> Time {
    time("2026-08-01T11:00:00Z") + std::time::Duration::from_millis(millis)
}

impl Model {
    fn may_read(&self, requester: usize, uri: &str) -> bool {
        let lock = |uri: &str| self.rows.get(uri).map_or(Lock::None, |row| row.lock);
        let shuts_out = |above| {
            lock(above) == Lock::BelowToNobody || (lock(above) == Lock::BelowToBob && requester != BOB)
        };
        requester == ALICE || !(lock(uri) == Lock::Private || key::ancestors(uri).any(shuts_out))
    }

    async fn apply(&mut self, number: usize, step: &Step) {
        let alice = self.users[ALICE].clone();
        match step {
            // `w` stays as it is, so that Bob can go on writing.
            Step::Put { path, .. } | Step::Delete { path, .. } if path == "w" => {}
            Step::Delete { path, suffix } => {
                let (uri, before) = (alice.key(path), self.rows.len());
                self.rows.retain(|key, _| {
                    !((*key == uri && *suffix != "/*")
                        || (!suffix.is_empty() && key.starts_with(&format!("{uri}/"))))
                });
                alice.delete(&format!("{uri}{suffix}")).await.expect(if self.rows.len() < before {
                    200
                } else {
                    404
                });
            }
            Step::Put { path, millis, schema, lock, href } => {
                let (uri, href) = (alice.key(path), href.as_ref().map(|href| alice.key(href)));
                let is_bobs =
                    path.starts_with("w/") && number.is_multiple_of(2) && !self.rows.contains_key(&uri);
                let author = if is_bobs { BOB } else { ALICE };
                let target = href
                    .as_ref()
                    .and_then(|href| self.rows.get(href).filter(|_| self.may_read(author, href)));
                if href.as_ref() == Some(&uri) || target.is_some_and(|target| target.href.is_some()) {
                    return;
                }
                let draft = match &href {
                    Some(href) => Draft::record(&uri, json!({"href": href, "n": number}))
                        .schema(precast_protocol::schema::REFERENCE),
                    None => Draft::record(&uri, number).schema(*schema),
                };
                let draft = match lock {
                    Lock::None => draft,
                    Lock::Private => draft.policy(private()),
                    Lock::BelowToBob => draft.policy(naming("t/restrict-readers", &[&self.users[BOB]])),
                    Lock::BelowToNobody => draft.policy(naming("t/restrict-readers", &[])),
                };
                let signed = self.users[author].signer.sign(&draft, at(*millis));
                alice.server.commit(&signed).await.expect(200);
                let document = signed.parse().unwrap();
                let item = json!({"document": signed.document, "proof": signed.proof, "cckv": uri, "ccfs": document.ccfs()});
                let (time, schema) = target
                    .map_or((at(*millis), document.schema), |target| (target.time, target.schema.clone()));
                if self.rows.get(&uri).is_none_or(|stored| stored.created_at < at(*millis)) {
                    let row = Row {
                        item,
                        cdid: document.cdid,
                        created_at: at(*millis),
                        time,
                        schema,
                        author,
                        lock: *lock,
                        href,
                    };
                    self.rows.insert(uri, row);
                }
            }
        }
    }

    /// The request, and every row that matches it as its sort key and its URI.
    fn ask(&self, question: &Question) -> (String, Vec<(String, String)>) {
        let alice = &self.users[ALICE];
        let parent = key::parent(&alice.key(&question.path)).unwrap().to_owned();
        let prefix = question
            .prefix_chars
            .map(|chars| alice.key(&question.path.chars().take(chars).collect::<String>()));
        let passes = |row: &Row| {
            question.schema.is_none_or(|it| it == row.schema)
                && question.author.is_none_or(|it| it == row.author)
        };
        let (since, until, mut matches): (_, _, Vec<_>) = if question.by_key {
            let [since, until] =
                [question.names.0, question.names.1].map(|name| name.map(|name| format!("{parent}/{name}")));
            let keys = self.rows.keys().flat_map(|uri| key::ancestors(uri).chain([uri.as_str()]));
            let children: BTreeSet<&str> = keys.filter(|uri| key::parent(uri) == Some(&parent)).collect();
            let matches = (children.into_iter())
                .filter(|uri| {
                    self.rows.get(*uri).map_or(question.schema.is_none() && question.author.is_none(), passes)
                })
                .filter(|uri| {
                    since.as_deref().is_none_or(|it| it <= *uri)
                        && until.as_deref().is_none_or(|it| *uri <= it)
                })
                .map(|uri| (uri.to_owned(), uri.to_owned()))
                .collect();
            (since, until, matches)
        } else {
            let [since, until] = [question.millis.0, question.millis.1].map(|millis| millis.map(at));
            let mut rows: Vec<_> = (self.rows.iter())
                .filter(|(uri, _)| {
                    prefix.as_ref().map_or(key::parent(uri) == Some(&parent), |it| uri.starts_with(it))
                })
                .filter(|(_, row)| {
                    passes(row)
                        && since.is_none_or(|it| it <= row.time)
                        && until.is_none_or(|it| row.time <= it)
                })
                .collect();
            rows.sort_by_key(|(_, row)| (row.time, row.cdid.to_string()));
            let matches = rows.into_iter().map(|(uri, row)| (row.time.to_string(), uri.clone())).collect();
            (since.map(|it| it.to_string()), until.map(|it| it.to_string()), matches)
        };
        if !question.ascending {
            matches.reverse();
        }
        let parameters = [
            ("parent", prefix.is_none().then_some(parent)),
            ("prefix", prefix),
            ("orderby", question.by_key.then(|| "key".into())),
            ("schema", question.schema.map(Into::into)),
            ("author", question.author.map(|author| self.users[author].ccid().into())),
            ("since", since),
            ("until", until),
            ("order", question.ascending.then(|| "asc".into())),
            ("limit", Some(question.limit.to_string())),
        ];
        let parameters =
            parameters.map(|(name, value)| format!("{name}={}", encode(&value.unwrap_or_default())));
        (format!("/api/v2/query?{}", parameters.join("&")), matches)
    }

    fn item(&self, requester: usize, uri: &str) -> Value {
        let Some(row) = self.rows.get(uri) else { return json!({"cckv": uri}) };
        let mut item = row.item.clone();
        if let Some((href, target)) = row.href.as_ref().and_then(|href| self.rows.get_key_value(href))
            && self.may_read(requester, href)
        {
            item["references"] = json!({href: target.item});
        }
        item
    }

    async fn check(&self, question: &Question) {
        let (target, matches) = self.ask(question);
        let pages = self.users[question.requester].pages(&target).await;
        assert_eq!(pages.len(), matches.len().div_ceil(question.limit).max(1), "{question:?}");
        for (number, page) in pages.iter().enumerate() {
            let rest = &matches[number * question.limit..];
            let readable =
                rest.iter().take(question.limit).filter(|(_, uri)| self.may_read(question.requester, uri));
            let items = Value::from_iter(readable.map(|(_, uri)| self.item(question.requester, uri)));
            let [prev, next] = [0, question.limit].map(|index| rest.get(index).map(|(sort_key, _)| sort_key));
            assert_eq!(
                page.json(),
                json!({"items": items, "prev": prev, "next": next}),
                "page {number} of {question:?}"
            );
        }
    }
}

proptest! {
    #![proptest_config(proptest_config(24, 5))]

    #[test]
    fn every_page_equals_the_models(
        steps in prop::collection::vec(step(), 40..120),
        questions in prop::collection::vec(question(), 30),
    ) {
        block_on(async {
            let server = Server::start().await;
            let [alice, bob] = server.users().await;
            let wall = alice.write(Draft::record(alice.key("w"), 0).policy(published("t/write-public", json!({})))).await;
            let document = wall.parse().unwrap();
            let (time, cdid) = (document.created_at, document.cdid);
            let row = Row { item: json!(wall), cdid, created_at: time, time, schema: String::new(), author: ALICE, lock: Lock::None, href: None };
            let mut model = Model { rows: [(alice.key("w"), row)].into(), users: [alice, bob, server.guest()] };
            assert!(model.users[GUEST].token.is_none());
            for (number, step) in steps.iter().enumerate() {
                model.apply(number, step).await;
                // These are asked again and again, so caches answer them, and have to notice each step.
                for requester in [ALICE, BOB, GUEST].into_iter().filter(|_| number % 3 == 0) {
                    model.check(&Question { requester, limit: 100, ..questions[0].clone() }).await;
                }
            }
            for question in &questions {
                model.check(question).await;
            }
        });
    }
}
