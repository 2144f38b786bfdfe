//! The servers and their users, and what each step of a schedule does to them.

use std::{
    sync::{Arc, Mutex, atomic::Ordering::SeqCst},
    time::Duration,
};

use precast_protocol::{Draft, SignedDocument, Signer, Time};
use serde_json::json;

use super::{
    model::{Like, Model, Post, Row, SECRET},
    network::Network,
    schedule::{PostId, SERVERS, Step, USERS},
};
use crate::harness::*;

pub(super) const LIKE: &str = "https://schema.concrnt.world/a/like.json";
pub(super) const FOLLOW: &str = "https://schema.concrnt.world/ack/follow.json";

pub(super) struct World {
    pub(super) network: Network,
    pub(super) model: Model,
    /// Each signs with a subkey, which other servers have to fetch.
    signers: Vec<Signer>,
    /// All that guests have been shown, in answers and in events.
    pub(super) shown: Arc<Mutex<String>>,
    now: Time,
    skew_seconds: [i64; SERVERS],
}

impl World {
    pub(super) async fn start(seed: u64) -> Self {
        let network = Network::start(seed).await;
        for number in 0..SERVERS {
            let server = Server::with(config(&network, number)).await;
            network.state().servers.push(server);
        }
        let mut signers = Vec::new();
        for number in 0..USERS {
            let (user, _) = network.server(number % SERVERS).user().await.subkey("keys/1").await;
            user.write(record(&user.key("timeline")).policy(published("t/write-public", json!({})))).await;
            for server in 0..SERVERS {
                let hinted = format!("{}@{}", user.root(), user.server.domain());
                network.server(server).guest().resolve(&hinted).await.expect(200);
            }
            signers.push(user.signer);
        }
        let now = network.server(0).now();
        let mut world = Self {
            network,
            model: Model::default(),
            signers,
            shown: Arc::default(),
            now,
            skew_seconds: [0; SERVERS],
        };
        world.wait(Duration::from_mins(5));
        for server in 0..SERVERS {
            world.listen_at(server).await;
        }
        world.network.state().is_faulty = true;
        world
    }

    /// A user at home.
    pub(super) fn user(&self, number: usize) -> User {
        User::signing_with(&self.network.server(number % SERVERS), self.signers[number].clone())
    }

    pub(super) fn uri(&self, user: usize, path: &str) -> String {
        format!("cckv://{}{path}", self.signers[user].ccid())
    }

    pub(super) fn key_of(&self, (author, number): PostId) -> String {
        self.uri(author, &format!("/posts/{number}"))
    }

    pub(super) async fn take(&mut self, step: Step) {
        self.wait(Duration::from_millis(100));
        match step {
            Step::Post { post, timelines, is_locked } => self.post(post, timelines, is_locked).await,
            Step::Delete(post) => {
                if self.commit(post.0, post.0, Draft::delete(self.key_of(post))).await.is_some() {
                    self.model.delete(post);
                }
            }
            Step::Like { user, post } => self.like(user, post).await,
            Step::Unlike(place) => self.unlike(place).await,
            Step::Follow { user, other, is_on } => self.follow(user, other, is_on).await,
            Step::LockTimeline(user) => self.lock_timeline(user).await,
            Step::Browse(user) => self.browse(user).await,
            Step::Wait(time) => self.wait(time),
            Step::Partition { from, to } => _ = self.network.state().partitions.insert((from, to)),
            Step::FailWrites(server) => self.network.server(server).store.fails_commits.store(true, SeqCst),
            Step::Heal => self.heal(),
            Step::SkewClock { server, seconds } => self.skew_seconds[server] = seconds,
            Step::Restart(server) => self.restart(server).await,
            Step::Release(place) => _ = self.network.release(place).await,
        }
        // Deliveries get a turn, and often do not finish in it.
        tokio::time::sleep(Duration::from_millis(3)).await;
    }

    /// Lets the queues run empty. The late messages come after that, when they can do the most harm.
    pub(super) async fn end_faults(&mut self) {
        self.heal();
        self.network.state().is_faulty = false;
        for _ in 0..600 {
            self.wait(Duration::from_mins(5));
            tokio::time::sleep(Duration::from_millis(50)).await;
            if self.backlog().await == 0 {
                break;
            }
        }
        while self.network.release(usize::MAX).await {}
    }

    pub(super) async fn stop(self) {
        let servers = std::mem::take(&mut self.network.state().servers);
        for server in servers {
            server.node.stop().await.unwrap();
        }
    }

    async fn backlog(&self) -> u64 {
        let mut backlog = 0;
        for server in 0..SERVERS {
            let state = self.network.server(server).node.monitoring().state().await.unwrap();
            backlog += state.backlog + state.jobs;
        }
        backlog
    }

    fn wait(&mut self, time: Duration) {
        self.now = self.now + time;
        for (server, seconds) in self.network.state().servers.iter().zip(self.skew_seconds) {
            server.set_time(skewed(self.now, seconds));
        }
    }

    fn heal(&self) {
        let mut network = self.network.state();
        network.partitions.clear();
        network.servers.iter().for_each(|server| server.store.fails_commits.store(false, SeqCst));
    }

    /// Its tasks end wherever they are, so the outcomes of deliveries that are under way are not recorded.
    async fn restart(&self, number: usize) {
        let old = self.network.server(number);
        old.store.fails_commits.store(false, SeqCst);
        old.node.stop().await.unwrap();
        let new = old.restarted(config(&self.network, number)).await;
        self.network.state().servers[number] = new;
        self.listen_at(number).await;
    }

    async fn listen_at(&self, server: usize) {
        let (realtime, shown) = (self.network.server(server).node.realtime().clone(), self.shown.clone());
        let roots = Vec::from_iter((0..USERS).map(|user| self.uri(user, "/")));
        let mut subscription = realtime.subscribe(true).unwrap();
        realtime.listen(&mut subscription, &Vec::from_iter(roots.iter().map(String::as_str))).await.unwrap();
        tokio::spawn(async move {
            while let Some(event) = subscription.next().await {
                shown.lock().unwrap().push_str(&event);
            }
        });
    }

    /// Sends a user's document to the server of `owner`, and gives it if that has answered 200.
    async fn commit(&self, user: usize, owner: usize, draft: Draft) -> Option<SignedDocument> {
        // Each device's clock is off by another amount, and no two documents have one time.
        let time = skewed(self.now, 20 * user as i64 - 30) + Duration::from_millis(user as u64);
        let signed = self.signers[user].sign(&draft, time);
        let reply = self.network.server(owner % SERVERS).commit(&signed).await;
        let status = reply.status;
        // The target may be locked or gone, the subkey's server out of reach, or the disk full.
        assert!([200, 403, 404, 429, 507].contains(&status), "{status} {}", reply.text());
        (status == 200).then_some(signed)
    }

    /// Commits a document that goes into some timelines.
    async fn distribute(
        &self,
        user: usize,
        owner: usize,
        draft: Draft,
        timelines: Vec<usize>,
    ) -> Option<(Row, String)> {
        let draft =
            timelines.iter().fold(draft, |draft, owner| draft.distribute(self.uri(*owner, "/timeline")));
        let signed = self.commit(user, owner, draft).await?;
        let document = signed.parse().unwrap();
        let href = document.key.as_ref().map_or_else(|| document.ccfs(), ToString::to_string);
        Some((Row { href, time: document.created_at, timelines }, signed.document))
    }

    async fn post(&mut self, id: PostId, timelines: Vec<usize>, is_locked: bool) {
        let timelines = self.model.post(id).map_or(timelines, |earlier| earlier.row.timelines.clone());
        let draft = match is_locked {
            true => Draft::record(self.key_of(id), SECRET).policy(private()),
            false => Draft::record(self.key_of(id), "for everyone"),
        };
        if let Some((row, document)) = self.distribute(id.0, id.0, draft, timelines).await {
            self.model.posts.insert(id, Some(Post { row, document, is_locked }));
        }
    }

    async fn like(&mut self, user: usize, post: PostId) {
        let draft = Draft::association(self.key_of(post), LIKE, json!({"at": self.now.to_string()}));
        if let Some((row, _)) = self.distribute(user, post.0, draft, vec![user, post.0]).await {
            self.model.likes.push(Like { row, user, post });
        }
    }

    async fn unlike(&mut self, place: usize) {
        let Some(index) = place.checked_rem(self.model.likes.len()) else { return };
        let Like { row, user, post } = &self.model.likes[index];
        if self.commit(*user, post.0, Draft::delete(&row.href)).await.is_some() {
            self.model.likes.remove(index);
        }
    }

    async fn follow(&mut self, user: usize, other: usize, is_on: bool) {
        let ccid = self.signers[other].ccid().as_str();
        let draft = if is_on { Draft::ack(ccid, FOLLOW) } else { Draft::unack(ccid, FOLLOW) };
        if user != other && self.commit(user, user, draft).await.is_some() {
            _ = if is_on {
                self.model.follows.insert((user, other))
            } else {
                self.model.follows.remove(&(user, other))
            };
        }
    }

    async fn lock_timeline(&mut self, user: usize) {
        let entries =
            [published("t/write-public", json!({})), naming("t/restrict-readers", &[&self.user(user)])];
        let policy = json!({"entries": entries.map(|policy| policy["entries"][0].clone())});
        if self.commit(user, user, record(&self.uri(user, "/timeline")).policy(policy)).await.is_some() {
            self.model.locked_timelines.insert(user);
        }
    }

    pub(super) async fn browse(&self, user: usize) {
        let guest = self.network.server(user % SERVERS).guest();
        let page =
            guest.query(&format!("prefix={}&limit=100", encode(&self.uri(user, "/")))).await.expect(200);
        self.shown.lock().unwrap().push_str(&page.text());
    }
}

fn config(network: &Network, number: usize) -> Config {
    let routes = (0..SERVERS).map(|peer| (DOMAINS[peer], network.url_of((number, peer))));
    Config { domain: DOMAINS[number], routes: routes.collect(), ..Config::default() }
}

fn skewed(time: Time, seconds: i64) -> Time {
    Time::from_unix_nanos(time.unix_nanos() + seconds * 1_000_000_000)
}
