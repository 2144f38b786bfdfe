//! A server with full caches against one with none, while a third changes their store.

use std::{cell::Cell, sync::atomic::Ordering::SeqCst, time::Duration};

use precast_node::Action;
use precast_protocol::{Draft, SignedDocument};
use proptest::{prelude::*, sample::select};
use serde_json::{Value, json};

use crate::harness::*;

/// Alice's posts, her directory and her profile above that.
const PATHS: [&str; 4] = ["profile/posts/1", "profile/posts/2", "profile/posts", "profile"];

#[derive(Clone, Copy, Debug)]
enum Lock {
    None,
    Private,
    ToBob,
    /// Each of these is at a URL, and asks something else: the document, the requester's tags, or acks.
    Fetched(&'static str),
}

#[derive(Clone, Debug)]
enum Step {
    Put { path: &'static str, lock: Lock, is_in_club: bool },
    Delete(&'static str),
    LockClub(Lock),
    DeleteClub,
    Like { count: usize },
    Follow(bool),
    Tag(&'static str, bool),
    Hide { is_alice: bool, is_on: bool },
    TakeDown(bool),
    RevokeSubkey,
    CloseAccount,
}

fn lock() -> impl Strategy<Value = Lock> {
    let fetched = select(vec!["odd", "tagged", "followers"]).prop_map(Lock::Fetched);
    prop_oneof![5 => Just(Lock::None), 1 => Just(Lock::Private), 2 => Just(Lock::ToBob), 4 => fetched]
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        24 => (select(&PATHS[..]), lock(), any::<bool>()).prop_map(|(path, lock, is_in_club)| Step::Put { path, lock, is_in_club }),
        6 => select(&PATHS[..]).prop_map(Step::Delete),
        6 => lock().prop_map(Step::LockClub),
        2 => Just(Step::DeleteClub),
        6 => select(vec![1, 1, 1, 70]).prop_map(|count| Step::Like { count }),
        4 => any::<bool>().prop_map(Step::Follow),
        6 => (select(vec!["vip", "vip", "_blocked"]), any::<bool>()).prop_map(|(tag, is_on)| Step::Tag(tag, is_on)),
        5 => (any::<bool>(), prop::bool::weighted(0.4)).prop_map(|(is_alice, is_on)| Step::Hide { is_alice, is_on }),
        3 => any::<bool>().prop_map(Step::TakeDown),
        2 => Just(Step::RevokeSubkey),
        1 => Just(Step::CloseAccount),
    ]
}

fn denying_reads_unless(condition: Value) -> Value {
    let deny =
        |action| json!({"action": action, "emit": "deny", "condition": {"op": "Not", "args": [condition]}});
    json!({"versions": {"2025-12-23": {"statements": [deny("record:read"), deny("association:read")]}}})
}

fn load(path: &str) -> Value {
    json!({"op": "Load", "const": path})
}

fn constant(value: impl Into<Value>) -> Value {
    json!({"op": "Const", "const": value.into()})
}

struct World {
    config: Config,
    policies: Mock,
    /// Those of the server that writes. Bob has the club, and Carol reads with a subkey.
    users: [User; 3],
    subkey: (User, SignedDocument),
    warm: Server,
    /// How many of its answers have needed no snapshot.
    hits: Cell<usize>,
}

impl World {
    async fn new() -> Self {
        let policies = Mock::start().await;
        // No job runs, so that the store stands still between steps, with any large removal still pending.
        let config = Config {
            routes: vec![("policy.test", policies.url.clone())],
            runs_jobs: false,
            ..Config::default()
        };
        let writer = Server::with(config.clone()).await;
        let users = writer.users().await;
        let [alice, _, carol] = &users;
        let equals = |path, value: Value| json!({"op": "Eq", "args": [load(path), value]});
        let (alice, api) = (constant(alice.ccid()), constant(precast_protocol::endpoint::ACKNOWLEDGES));
        let call = json!({"op": "ConcrntCall", "args": [alice, api, constant("from"), load("requester.ccid"), constant("to"), alice]});
        policies.set("/odd", denying_reads_unless(equals("self.value.isOdd", constant(true))));
        let tag_is_vip = json!({"action": "record:read", "emit": "ok", "condition": equals("requester.tag", constant("vip"))});
        policies.set("/tagged", json!({"versions": {"2025-12-23": {"statements": [tag_is_vip], "defaults": {"record:read": "ng"}}}}));
        policies.set("/followers", denying_reads_unless(json!({"op": "IsNotEmpty", "args": [call]})));
        Self {
            subkey: carol.subkey("keys/1").await,
            warm: writer.restarted(config.clone()).await,
            config,
            policies,
            users,
            hits: Cell::new(0),
        }
    }

    fn locked(&self, draft: Draft, lock: Lock) -> Draft {
        let mut entries = published("t/write-public", json!({}))["entries"].as_array().unwrap().clone();
        match lock {
            Lock::None => return draft,
            Lock::Private => entries.push(private()["entries"][0].clone()),
            Lock::ToBob => {
                entries.push(naming("t/restrict-readers", &[&self.users[1]])["entries"][0].clone())
            }
            Lock::Fetched(name) => entries.push(json!({"url": format!("https://policy.test/{name}")})),
        }
        draft.policy(json!({"entries": entries}))
    }

    /// A refused step is as good as any other.
    async fn apply(&self, number: usize, step: &Step) {
        let [alice, bob, carol] = &self.users;
        let (club, server) = (bob.key("club"), &alice.server);
        match *step {
            Step::Put { path, lock, is_in_club } => {
                let draft =
                    self.locked(Draft::record(alice.key(path), json!({"isOdd": number % 2 == 1})), lock);
                alice.commit(if is_in_club { draft.distribute(&club) } else { draft }).await;
            }
            Step::Delete(path) => _ = alice.delete(&alice.key(path)).await,
            Step::LockClub(Lock::None) => {
                _ = bob.write(record(&club).policy(published("t/write-public", json!({})))).await
            }
            Step::LockClub(lock) => _ = bob.write(self.locked(record(&club), lock)).await,
            Step::DeleteClub => _ = bob.delete(&club).await,
            Step::Like { count } => {
                let like = |index| {
                    Draft::association(
                        alice.key(PATHS[0]),
                        "like",
                        json!({"isOdd": number % 2 == 1, "n": [number, index]}),
                    )
                };
                bob.batch(&Vec::from_iter((0..count).map(|index| commit_message(&bob.sign(like(index))))))
                    .await;
            }
            Step::Follow(true) => _ = carol.commit(Draft::ack(alice.ccid(), "follow")).await,
            Step::Follow(false) => _ = carol.commit(Draft::unack(alice.ccid(), "follow")).await,
            Step::Tag(tag, true) => _ = server.node.tags().add(carol.ccid(), &[tag.into()]).await.unwrap(),
            Step::Tag(tag, false) => _ = server.node.tags().remove(carol.ccid(), &[tag.into()]).await,
            Step::Hide { is_alice, is_on } => {
                let ccid = if is_alice { alice } else { bob }.signer.ccid().clone();
                _ = server
                    .try_as_operator(if is_on { Action::Hide(ccid) } else { Action::Unhide(ccid) })
                    .await;
            }
            Step::TakeDown(is_on) => {
                let action = if is_on { Action::TakeDown } else { Action::UndoTakedown };
                _ = server.try_as_operator(action(alice.key(PATHS[0]))).await;
            }
            Step::RevokeSubkey => _ = carol.commit(Draft::revoke(carol.key("keys/1"), &self.subkey.1)).await,
            Step::CloseAccount => _ = server.node.accounts().remove(alice.signer.ccid()).await,
        }
    }

    fn targets(&self) -> Vec<String> {
        let [alice, bob, _] = &self.users;
        let (post, posts) = (alice.key(PATHS[0]), alice.key(PATHS[2]));
        let targets = [
            format!("query?parent={posts}"),
            format!("query?parent={}&orderby=key", alice.key("profile")),
            format!("query?parent={}", bob.key("club")),
            format!("query?prefix={}&limit=2", alice.root()),
            format!("resolve?uri={post}"),
            format!("resolve?uri={}", alice.root()),
            format!("associations?uri={post}&limit=3"),
            format!("association-counts?uri={post}"),
        ];
        targets.map(|target| format!("/api/v2/{target}")).into()
    }

    async fn compare(&self, steps: &[Step]) {
        let cold = self.users[0].server.restarted(self.config.clone()).await;
        let mut readers = [&self.users[0], &self.users[1], &self.subkey.0, &cold.guest()].map(User::clone);
        // Whoever asks first fills the cache, so each gets that turn.
        readers.rotate_left(steps.len() % 4);
        for target in self.targets() {
            for (number, reader) in readers.iter().enumerate() {
                let ask = async |server: &Server, more: String| {
                    let request =
                        reader.request("GET", &format!("{target}{more}")).header("accept-encoding", "zstd");
                    let reply = Reply::read(server.call(request.body("".into()).unwrap()).await).await;
                    let headers = ["etag", "link", "cache-control", "www-authenticate"]
                        .map(|it| reply.header(it).map(str::to_owned));
                    (reply.status, headers, reply.unpacked().text())
                };
                let expected = ask(&cold, format!("&unique={number}")).await;
                let before = self.warm.store.read_count.load(SeqCst);
                assert_eq!(
                    ask(&self.warm, String::new()).await,
                    expected,
                    "{target} by {} after {steps:#?}",
                    reader.ccid()
                );
                self.hits
                    .update(|hits| hits + usize::from(self.warm.store.read_count.load(SeqCst) == before));
            }
        }
    }
}

proptest! {
    #![proptest_config(proptest_config(10, 19))]

    #[test]
    fn no_cache_changes_any_answer(steps in prop::collection::vec(step(), 30)) {
        block_on(async {
            let world = World::new().await;
            world.apply(0, &Step::LockClub(Lock::None)).await;
            for (number, step) in steps.iter().enumerate() {
                world.apply(number, step).await;
                world.compare(&steps[..=number]).await;
            }
            assert!(world.hits.get() > 2 * steps.len(), "only {:?} answers came from the cache", world.hits);
        });
    }
}

#[tokio::test]
async fn a_policy_that_changes_at_its_url_closes_a_kept_answer() {
    let world = World::new().await;
    world.policies.set("/switch", denying_reads_unless(constant(true)));
    world.apply(0, &Step::Put { path: PATHS[0], lock: Lock::Fetched("switch"), is_in_club: false }).await;
    let (guest, post) = (world.warm.guest(), world.users[0].key(PATHS[0]));
    for _ in 0..3 {
        guest.resolve(&post).await.expect(200);
    }
    world.policies.set("/switch", denying_reads_unless(constant(false)));
    // A fetch that is under way may still bring the old text, so it has to fall due more than once.
    eventually(async || {
        world.warm.advance(Duration::from_hours(1));
        guest.resolve(&post).await.status == 403
    })
    .await;
}
