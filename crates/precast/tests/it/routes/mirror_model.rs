//! Under random writes and policies, a copy that is kept through `changes` equals query, and so does a search after a
//! plain filter.

use precast_protocol::Draft;
use proptest::{prelude::*, sample::select};
use serde_json::{Value, json};

use crate::harness::*;

#[derive(Clone, Copy, Debug)]
enum Lock {
    None,
    Private,
    BelowToBob,
    BelowToNobody,
}

#[derive(Clone, Debug)]
enum Step {
    /// To Carol's timeline of that number, if any.
    Put {
        path: String,
        number: u8,
        lock: Lock,
        timeline: Option<usize>,
        retains: bool,
    },
    Delete {
        path: String,
        suffix: &'static str,
    },
    SetTimeline {
        timeline: usize,
        lock: Lock,
    },
    /// One mirror takes one answer, and so is mostly left halfway.
    Poll {
        mirror: usize,
        limit: usize,
    },
    CatchUp {
        mirror: usize,
        limit: usize,
    },
}

const MIRRORS: usize = 12;
const WORDS: [&str; 3] = ["Heron", "天気", "ＦＡＳＴ heron"];

type Plain = fn(&Value) -> bool;
const FILTERS: [(&str, &str, Plain); 5] = [
    ("", "", |_| true),
    ("@.value.number < 4", "", |value| value["number"].as_u64().is_some_and(|it| it < 4)),
    ("@.value.word == '天気' && @.value.number != 1", "", |value| {
        value["word"] == "天気" && value["number"] != 1
    }),
    ("", "HERON", |value| value["word"] == WORDS[0] || value["word"] == WORDS[2]),
    ("!@.value.href", "fast", |value| value["word"] == WORDS[2]),
];

fn step(has_locks: bool) -> impl Strategy<Value = Step> {
    let path =
        || prop::collection::vec(select(&["a", "ab", "b"][..]), 1..4).prop_map(|segments| segments.join("/"));
    let lock = move |none: usize| {
        let locks =
            [Lock::Private, Lock::BelowToBob, Lock::BelowToNobody].into_iter().filter(move |_| has_locks);
        select(Vec::from_iter(locks.chain(vec![Lock::None; none])))
    };
    let limit = || select(&[1, 2, 7, 100][..]);
    prop_oneof![
        20 => (path(), 0..9u8, lock(12), prop::option::weighted(0.25, 0..2usize), any::<bool>())
            .prop_map(|(path, number, lock, timeline, retains)| Step::Put { path, number, lock, timeline, retains }),
        4 => (path(), select(&["", "", "", "*", "/*"][..])).prop_map(|(path, suffix)| Step::Delete { path, suffix }),
        1 => (0..2usize, lock(2)).prop_map(|(timeline, lock)| Step::SetTimeline { timeline, lock }),
        20 => (0..MIRRORS, limit()).prop_map(|(mirror, limit)| Step::Poll { mirror, limit }),
        10 => (0..MIRRORS, limit()).prop_map(|(mirror, limit)| Step::CatchUp { mirror, limit }),
    ]
}

fn policy_entries(lock: Lock, bob: &User) -> Vec<Value> {
    let policy = match lock {
        Lock::None => return Vec::new(),
        Lock::Private => private(),
        Lock::BelowToBob => naming("t/restrict-readers", &[bob]),
        Lock::BelowToNobody => naming("t/restrict-readers", &[]),
    };
    vec![policy["entries"][0].clone()]
}

async fn check_search(
    user: &User,
    selector: &str,
    (filter, words, plain): (&str, &str, Plain),
    limit: usize,
) {
    let selector = format!("{selector}&order={}", if limit.is_multiple_of(2) { "asc" } else { "desc" });
    let mut expected = user.all_items(&selector).await;
    expected.retain(|item| {
        let target = item["references"].as_object().and_then(|targets| targets.values().next());
        plain(&serde_json::from_str::<Value>(target.unwrap_or(item)["document"].as_str().unwrap()).unwrap()["value"])
    });
    let search = format!("{selector}&where={}&q={}", encode(filter), encode(words));
    let pages = user.search_pages(&format!("{search}&limit={limit}")).await;
    let pages = Vec::from_iter(pages.iter().map(|page| page["items"].as_array().unwrap().as_slice()));
    assert_eq!(
        pages,
        if expected.is_empty() { vec![&[][..]] } else { expected.chunks(limit).collect() },
        "{search}"
    );
    assert_eq!(
        user.search(&format!("{search}&count=true")).await.json(),
        json!({"count": expected.len(), "next": null})
    );
}

/// Gives how often a mirror had to start again.
async fn run(steps: &[Step]) -> usize {
    let server = Server::start().await;
    let [alice, bob, carol] = server.users().await;
    let timeline = |number: usize| carol.key(&format!("timelines/{number}"));
    let set_timeline = async |number: usize, lock: Lock| {
        let entries =
            [vec![published("t/write-public", json!({}))["entries"][0].clone()], policy_entries(lock, &bob)];
        carol.write(record(&timeline(number)).policy(json!({"entries": entries.concat()}))).await;
    };
    set_timeline(0, Lock::None).await;
    set_timeline(1, Lock::None).await;
    let selectors = [
        ("prefix", alice.key("")),
        ("prefix", alice.key("a/a")),
        ("parent", alice.key("b")),
        ("prefix", carol.key("timelines/")),
    ];
    let readers = [alice.clone(), bob.clone(), server.guest()];
    let mut mirrors = Vec::from_iter(
        readers
            .iter()
            .flat_map(|user| selectors.iter().map(|(name, uri)| Mirror::new(user, format!("{name}={uri}")))),
    );

    for step in steps {
        match *step {
            Step::Put { ref path, number, lock, timeline: sent_to, retains } => {
                let draft = Draft::record(
                    alice.key(path),
                    json!({"number": number, "word": WORDS[usize::from(number) % 3]}),
                );
                let draft = policy_entries(lock, &bob)
                    .into_iter()
                    .fold(draft, |draft, entry| draft.policy(json!({"entries": [entry]})));
                let draft = sent_to.map(timeline).into_iter().fold(draft, Draft::distribute);
                // Some have one time, so that pages end among ties.
                let signed = alice.signer.sign(
                    &if retains { draft.retain() } else { draft },
                    if number < 3 { server.now() } else { server.tick() },
                );
                server.commit(&signed).await.expect(200);
            }
            Step::Delete { ref path, suffix } => {
                assert!([200, 404].contains(&alice.delete(&(alice.key(path) + suffix)).await.status))
            }
            Step::SetTimeline { timeline, lock } => set_timeline(timeline, lock).await,
            Step::Poll { mirror, limit } => _ = mirrors[mirror].step(limit).await,
            Step::CatchUp { mirror, limit } => _ = mirrors[mirror].catch_up(limit).await,
        }
    }
    for (index, mirror) in mirrors.iter_mut().enumerate() {
        mirror.catch_up(3).await;
        for (number, filter) in FILTERS.into_iter().enumerate() {
            check_search(&mirror.user, &mirror.selector, filter, [1, 2, 5, 100][(index + number) % 4]).await;
        }
    }
    mirrors.iter().map(|mirror| mirror.resyncs).sum()
}

proptest! {
    #![proptest_config(proptest_config(10, 14))]

    #[test]
    fn mirrors_and_searches_equal_query(steps in prop::collection::vec(step(true), 150..300)) {
        block_on(run(&steps));
    }

    #[test]
    fn ordinary_writes_never_call_for_a_resync(steps in prop::collection::vec(step(false), 60..120)) {
        prop_assert_eq!(block_on(run(&steps)), 0);
    }
}
