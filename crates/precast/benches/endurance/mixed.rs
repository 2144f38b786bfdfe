//! The load of the Go reference server's k6 suite (concrnt/xk6-concrnt), which imitates the official web app.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, HashSet, VecDeque},
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::{SinkExt, StreamExt, TryStreamExt, future::try_join_all, stream};
use precast_protocol::{Claims, Draft, SecretKey, Signer};
use serde_json::{Value, json};
use tokio::{sync::Mutex, time::sleep_until};
use tokio_tungstenite::tungstenite::{Message, protocol::WebSocketConfig};

use crate::{
    http::{Call, Connection},
    site::{Site, User, percentile_ms, policy},
};

pub(crate) struct Preset {
    users: usize,
    sessions: usize,
    /// Reactions and page views come twice as often.
    posts_per_second: u32,
    duration: Duration,
}

/// Ten times the suite's medium preset.
pub(crate) const FULL: Preset =
    Preset { users: 10_000, sessions: 3000, posts_per_second: 30, duration: Duration::from_mins(10) };
pub(crate) const SHORT: Preset =
    Preset { users: 25, sessions: 5, posts_per_second: 2, duration: Duration::from_secs(3) };

const FOLLOWS: usize = 20;
const FIRST_POSTS: usize = 10;
const FIRST_LIKES: usize = 5;
const POST: &str = "https://schema.concrnt.world/m/markdown.json";
const REACTION: &str = "https://schema.concrnt.world/a/reaction.json";

struct Town {
    site: Site,
    users: Vec<User>,
    /// Connections that are free, as a proxy would keep them.
    pool: RefCell<VecDeque<Connection>>,
    times: RefCell<BTreeMap<&'static str, Vec<Duration>>>,
    events: Cell<usize>,
}

struct Session {
    user: usize,
    token: String,
    /// The app resolves each document once.
    resolved: HashSet<String>,
}

pub(crate) async fn run(preset: &Preset) -> Result<()> {
    // All come from one address here.
    let site = Site::start("--rate-limit-exempt 127.0.0.1")?;
    let users = Vec::from_iter((0..preset.users).map(|_| User(Signer::master(SecretKey::generate()))));
    let town =
        Town { site, users, pool: RefCell::default(), times: RefCell::default(), events: Cell::new(0) };
    town.seed().await?;
    let sessions = stream::iter(0..preset.sessions).map(|user| town.start_session(user)).buffer_unordered(8);
    let (sessions, listeners): (Vec<Mutex<Session>>, Vec<_>) = sessions.try_collect().await?;

    let (began, rate, mut memory) = (Instant::now(), preset.posts_per_second, Vec::new());
    let before: usize = town.times.borrow().values().map(Vec::len).sum();
    let anyone = || fastrand::usize(..town.users.len());
    let post = async |number: u32| {
        town.send("commit", town.post(anyone(), FIRST_POSTS + number as usize)).await.map(drop)
    };
    let react = async |number: u32| {
        town.send("commit", town.react(anyone(), FIRST_LIKES + number as usize)).await.map(drop)
    };
    let view =
        async |_| town.view(&mut *fastrand::choice(&sessions).context("no session")?.lock().await).await;
    let watch_memory = async {
        for tenth in 1..=10 {
            sleep_until((began + preset.duration * tenth / 10).into()).await;
            memory.push(format!("{:.0}", town.site.server.anonymous_mib()?));
        }
        Ok(())
    };
    let load = async {
        tokio::try_join!(
            paced(preset, rate, post),
            paced(preset, 2 * rate, react),
            paced(preset, 2 * rate, view),
            watch_memory
        )
    };
    tokio::select! {
        done = load => done.map(drop)?,
        closed = try_join_all(listeners) => drop(closed?),
    }

    let (mut times, elapsed) = (town.times.take(), began.elapsed());
    let requests: usize = times.values().map(Vec::len).sum::<usize>() - before;
    println!(
        "A mixed load: {requests} requests in {elapsed:.0?}, after {before} as sessions began, all answered with 200; {} events.",
        town.events.get()
    );
    println!(
        "Memory in MiB after each tenth: {}.\n\n| Route | Requests | p50 / p95, ms |\n|---|---|---|",
        memory.join(", ")
    );
    for (route, times) in &mut times {
        println!(
            "| {route} | {} | {:.1} / {:.1} |",
            times.len(),
            percentile_ms(times, 50),
            percentile_ms(times, 95)
        );
    }
    ensure!(town.events.get() > 0, "no event came");
    Ok(())
}

/// Starts work at a steady rate, whether or not the earlier work is done.
async fn paced(preset: &Preset, per_second: u32, work: impl AsyncFn(u32) -> Result<()>) -> Result<()> {
    let (began, count) = (tokio::time::Instant::now(), per_second * preset.duration.as_secs() as u32);
    let due = stream::iter(0..count).then(async |number| {
        sleep_until(began + preset.duration * number / count).await;
        Ok(number)
    });
    due.try_for_each_concurrent(256, |number| work(number)).await
}

impl Town {
    fn key(&self, user: usize, path: &str) -> String {
        self.users[user].key(&format!("concrnt.world/profiles/main{path}"))
    }

    /// The user itself, and then those whom it follows.
    fn circle(&self, user: usize) -> impl Iterator<Item = usize> {
        (0..=FOLLOWS).map(move |step| (user + step * (self.users.len() / (FOLLOWS + 1))) % self.users.len())
    }

    fn timelines(&self, user: usize) -> Vec<String> {
        self.circle(user).map(|followed| self.key(followed, "/home-timeline")).collect()
    }

    fn post(&self, user: usize, number: usize) -> Call {
        let post = Draft::record(
            self.key(user, &format!("/posts/{number}")),
            json!({ "body": "A walk by the river. ".repeat(5) }),
        );
        self.users[user].commit(&post.schema(POST).distribute(self.key(user, "/home-timeline")))
    }

    fn react(&self, user: usize, number: usize) -> Call {
        let other = fastrand::usize(..self.users.len());
        let post = self.key(other, &format!("/posts/{}", fastrand::usize(..FIRST_POSTS)));
        let reaction = Draft::association(post, REACTION, json!({ "number": number })).variant("👍");
        self.users[user].commit(&reaction.distribute(self.key(other, "/notify-timeline")))
    }

    async fn seed(&self) -> Result<()> {
        let (everyone, open) =
            (0..self.users.len(), policy("https://policy.concrnt.world/t/write-public.json", json!({})));
        stream::iter(&self.users)
            .map(Ok)
            .try_for_each_concurrent(64, async |user| self.send("", user.registration()).await.map(drop))
            .await?;
        let own = everyone.clone().flat_map(|user| {
            let [profile, home, inbox] = ["", "/home-timeline", "/notify-timeline"]
                .map(|path| Draft::record(self.key(user, path), json!({})));
            let follows = self
                .circle(user)
                .skip(1)
                .map(|other| Draft::ack(self.users[other].0.ccid().as_str(), "follow"));
            let drafts = [profile, home, inbox.policy(open.clone())].into_iter().chain(follows);
            drafts
                .map(move |draft| self.users[user].commit(&draft))
                .chain((0..FIRST_POSTS).map(move |number| self.post(user, number)))
        });
        let likes = everyone.flat_map(|user| (0..FIRST_LIKES).map(move |number| self.react(user, number)));
        self.site.commit_all(own.chain(likes)).await?;
        // The server has closed the idle connections by now.
        self.pool.take();
        self.times.take();
        Ok(())
    }

    /// Gives the session, and its socket's work, which ends only in failure.
    async fn start_session(&self, user: usize) -> Result<(Mutex<Session>, impl Future<Output = Result<()>>)> {
        let (ccid, expiry) = (self.users[user].0.ccid(), SystemTime::now() + Duration::from_hours(1));
        let token =
            self.users[user].0.token(&Claims::new(ccid.as_str(), Claims::USER, "localhost", expiry.into()));
        let mut session = Session { user, token, resolved: HashSet::new() };
        for selector in
            ["prefix=/posts/", "prefix=/lists/", "prefix=/home", "prefix=/notify-timeline/", "parent="]
        {
            let (name, path) = selector.split_once('=').unwrap_or_default();
            self.get(&session, "query", format!("{name}={}&limit=100", self.key(user, path))).await?;
        }
        for side in ["from", "to"] {
            self.get(&session, "acknowledges", format!("{side}={ccid}&limit=100")).await?;
        }
        self.view(&mut session).await?;
        let (url, config) = (
            format!("ws://{}/api/v2/realtime", self.site.server.address),
            WebSocketConfig::default().read_buffer_size(4096),
        );
        let (mut socket, _) = tokio_tungstenite::connect_async_with_config(url, Some(config), true).await?;
        socket
            .send(Message::text(json!({ "type": "listen", "prefixes": self.timelines(user) }).to_string()))
            .await?;
        // A task of its own answers pings from now on.
        let (sender, mut events) = tokio::sync::mpsc::unbounded_channel();
        tokio::spawn(async move {
            while let Some(Ok(message)) = socket.next().await {
                if message.to_text().is_ok_and(|text| text.contains("\"uri\"")) && sender.send(()).is_err() {
                    break;
                }
            }
        });
        let listening = async move {
            while events.recv().await.is_some() {
                self.events.set(self.events.get() + 1);
            }
            anyhow::bail!("a socket was closed")
        };
        Ok((Mutex::new(session), listening))
    }

    /// The home timeline, and what the app asks about each of its 16 posts.
    async fn view(&self, session: &mut Session) -> Result<()> {
        let feed = self
            .get(session, "timeline/recent", format!("uris={}", self.timelines(session.user).join(",")))
            .await?;
        let feed: Vec<Value> = serde_json::from_slice(&feed)?;
        ensure!(feed.len() == 16, "a feed has {} posts", feed.len());
        for post in feed.iter().filter_map(|entry| entry["href"].as_str()) {
            for uri in [Some(post), post.split("/posts/").next(), post.split("/concrnt.world").next()]
                .into_iter()
                .flatten()
            {
                if session.resolved.insert(uri.into()) {
                    self.get(session, "resolve", format!("uri={uri}")).await?;
                }
            }
            self.get(
                session,
                "associations",
                format!("uri={post}&author={}", self.users[session.user].0.ccid()),
            )
            .await?;
            for filter in [String::new(), format!("&schema={REACTION}")] {
                self.get(session, "association-counts", format!("uri={post}{filter}")).await?;
            }
        }
        Ok(())
    }

    async fn get(&self, session: &Session, route: &'static str, parameters: String) -> Result<Bytes> {
        self.send(route, Call::get(&format!("/api/v2/{route}?{parameters}"), Some(&session.token))).await
    }

    async fn send(&self, route: &'static str, call: Call) -> Result<Bytes> {
        // The longest idle comes first, so that none is idle for long enough to be closed.
        let free = self.pool.borrow_mut().pop_front();
        let (mut connection, began) = (
            match free {
                Some(connection) => connection,
                None => self.site.connect().await?,
            },
            Instant::now(),
        );
        let body = connection.send(&call).await?;
        self.times.borrow_mut().entry(route).or_default().push(began.elapsed());
        self.pool.borrow_mut().push_back(connection);
        Ok(body)
    }
}
