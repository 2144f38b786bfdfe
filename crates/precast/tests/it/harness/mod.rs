//! A server on the real router and store, with a clock that tests set.

mod batch;
mod browser;
pub(crate) mod cluster;
mod faulty_store;
mod logged_server;
mod mirror;
mod mock;
mod name_server;
mod network;
mod openapi;
mod operator;
mod process;
mod redis;
mod reply;
mod s3;
mod socket;
mod uploads;
mod user;
mod wire;

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::SeqCst},
    },
    time::Duration,
};

use axum::{body::Body, extract::ConnectInfo, http::Request};
use precast_http::{ConnectionLimiter, Options, Service, Services};
use precast_node::{
    Captcha, Clock, FileLocation, FileSettings, MediaSettings, Node, Outbound, PeerLimits, Registration,
    ServiceSettings, Settings,
};
use precast_protocol::{Draft, SecretKey, SignedDocument, Time};
pub(crate) use precast_store::Store;
use precast_store::{Effect, Lmdb, Postgres, TableId};
use serde_json::{Value, json};
use tempfile::TempDir;
use tower::ServiceExt;

pub(crate) use self::{
    batch::*,
    browser::Browser,
    faulty_store::FaultyStore,
    logged_server::LoggedServer,
    mirror::Mirror,
    mock::{Mock, listen},
    name_server::name_server,
    network::*,
    process::*,
    redis::Redis,
    reply::Reply,
    s3::S3,
    socket::Socket,
    uploads::*,
    user::User,
    wire::Wire,
};

pub(crate) const DOMAIN: &str = "concrnt.test";
pub(crate) const LAYER: &str = "test-layer";

#[derive(Clone)]
pub(crate) struct Config {
    pub(crate) domain: &'static str,
    pub(crate) peer_limits: Option<PeerLimits>,
    pub(crate) name_server: Option<SocketAddr>,
    pub(crate) registration: Registration,
    pub(crate) options: Options,
    pub(crate) routes: Vec<(&'static str, String)>,
    /// Without them, a test can look at what is still to be done.
    pub(crate) runs_jobs: bool,
    pub(crate) file_quota_bytes: u64,
    pub(crate) media_cache_bytes: u64,
    pub(crate) captcha: Option<Captcha>,
    pub(crate) redis: Option<String>,
    pub(crate) quotas: precast_node::Quotas,
}

impl Default for Config {
    fn default() -> Self {
        let public_url = format!("https://{DOMAIN}").parse().unwrap();
        let options = Options {
            public_url,
            rate_limit: None,
            trusted_proxies: Vec::new(),
            meta: Default::default(),
            texts: precast_http::Text::defaults(),
            web_root: None,
            add_ons: Vec::new(),
            certificate_expiry: Default::default(),
        };
        Self {
            domain: DOMAIN,
            peer_limits: None,
            name_server: None,
            registration: Registration::Open,
            options,
            routes: Vec::new(),
            runs_jobs: true,
            file_quota_bytes: 64 << 20,
            media_cache_bytes: 64 << 20,
            captcha: None,
            redis: None,
            quotas: Default::default(),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Server {
    pub(crate) service: Service,
    admin: Service,
    connections: ConnectionLimiter,
    pub(crate) node: Node,
    pub(crate) key: SecretKey,
    nanos: Arc<AtomicI64>,
    pub(crate) store: Arc<FaultyStore>,
    pub(crate) folder: Arc<TempDir>,
}

impl Server {
    pub(crate) async fn start() -> Self {
        Self::with(Config::default()).await
    }

    pub(crate) async fn with(config: Config) -> Self {
        Self::with_key(SecretKey::generate(), config).await
    }

    pub(crate) async fn with_key(key: SecretKey, config: Config) -> Self {
        Self::with_clock(key, config, Arc::new(time("2026-08-01T12:00:00Z").unix_nanos().into())).await
    }

    /// Another server that has the same clock.
    pub(crate) async fn beside(&self, config: Config) -> Self {
        Self::with_clock(SecretKey::generate(), config, self.nanos.clone()).await
    }

    async fn with_clock(key: SecretKey, config: Config, nanos: Arc<AtomicI64>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store: Arc<dyn Store> = match cluster::test_database() {
            Some(url) => Arc::new(Postgres::open(url.parse().unwrap()).await.unwrap()),
            None => Arc::new(Lmdb::open(folder.path()).unwrap()),
        };
        Self::on(config, key, nanos, store, Arc::new(folder)).await
    }

    /// A server on a folder that has an LMDB store, or is to get one.
    pub(crate) async fn in_folder(folder: TempDir, key: SecretKey, now: Time) -> Self {
        let store = Arc::new(Lmdb::open(folder.path()).unwrap());
        Self::on(Config::default(), key, Arc::new(now.unix_nanos().into()), store, folder.into()).await
    }

    /// A server on a PostgreSQL database that may hold a store already.
    pub(crate) async fn in_database(url: &str, key: SecretKey, now: Time) -> Self {
        let store = Arc::new(Postgres::open(url.parse().unwrap()).await.unwrap());
        let folder = tempfile::tempdir().unwrap();
        Self::on(Config::default(), key, Arc::new(now.unix_nanos().into()), store, folder.into()).await
    }

    /// Writes rows behind the server's back.
    pub(crate) async fn set_rows(&self, table: u8, rows: impl IntoIterator<Item = (String, String)>) {
        let set = |(key, value)| Effect::SetRow { table: TableId(table), key, value: Some(value) };
        let (effects, server) = (Vec::from_iter(rows.into_iter().map(set)), self.clone());
        let write = async move || {
            server.store.grow(64 << 20).await?;
            let mut transaction = server.store.begin().await?;
            transaction.apply(&effects, server.now()).await?;
            transaction.commit().await
        };
        tokio::task::spawn_blocking(move || tokio::runtime::Handle::current().block_on(write()))
            .await
            .unwrap()
            .unwrap();
    }

    /// A GET on the admin listener.
    pub(crate) async fn admin(&self, path: &str) -> Reply {
        let request = Request::get(path).body(Body::empty()).unwrap();
        Reply::read(self.admin.clone().oneshot(request).await.unwrap()).await
    }

    /// Fails unless `precast check` would pass.
    pub(crate) async fn check(&self) {
        let findings = self.node.checker().check(|_| ()).await.unwrap();
        assert!(
            [&findings.damaged_documents, &findings.damaged_indexes, &findings.damaged_tables]
                .iter()
                .all(|it| it.is_empty()),
            "{findings:?}"
        );
    }

    /// A second server on the same store, with nothing in its caches.
    pub(crate) async fn restarted(&self, config: Config) -> Self {
        Self::on(config, self.key.clone(), self.nanos.clone(), self.store.clone(), self.folder.clone()).await
    }

    async fn on(
        config: Config,
        key: SecretKey,
        nanos: Arc<AtomicI64>,
        store: Arc<dyn Store>,
        folder: Arc<TempDir>,
    ) -> Self {
        let location = FileLocation::Folder(folder.path().join("files"));
        let services = ServiceSettings {
            backup_interval: None,
            files: Some(FileSettings {
                location,
                quota_bytes: config.file_quota_bytes,
                max_file_bytes: 48 << 20,
            }),
            media: Some(MediaSettings {
                cache_folder: folder.path().join("cache"),
                cache_bytes: config.media_cache_bytes,
            }),
            captcha: config.captcha,
            redis: config.redis.map(|url| url.parse().unwrap()),
        };
        let settings = Settings {
            quotas: config.quotas,
            services,
            domain: config.domain.parse().unwrap(),
            peer_limits: config.peer_limits,
            layer: LAYER.into(),
            registration: config.registration,
        };
        let (shared, store) = (nanos.clone(), Arc::new(FaultyStore::new(store)));
        let clock = Clock::new(move || Time::from_unix_nanos(shared.load(SeqCst)));
        let routes = config.routes.iter().map(|(host, url)| (host.parse().unwrap(), url.parse().unwrap()));
        let outbound = Outbound::new(routes.collect(), true).with_name_server(config.name_server);
        let node = Node::start(settings, key.clone(), store.clone(), clock, outbound).await.unwrap();
        if config.runs_jobs {
            node.start_jobs();
        }
        let Services { public, admin, connections, .. } = Services::new(node.clone(), config.options);
        Self { service: public, admin, connections, node, key, nanos, store, folder }
    }

    pub(crate) fn domain(&self) -> &str {
        self.node.settings().domain.as_str()
    }

    pub(crate) fn now(&self) -> Time {
        Time::from_unix_nanos(self.nanos.load(SeqCst))
    }

    /// Moves the clock on, and gives the new time.
    pub(crate) fn advance(&self, by: Duration) -> Time {
        self.nanos.fetch_add(by.as_nanos() as i64, SeqCst);
        self.now()
    }

    pub(crate) fn set_time(&self, time: Time) {
        self.nanos.store(time.unix_nanos(), SeqCst);
    }

    pub(crate) fn tick(&self) -> Time {
        self.advance(Duration::from_millis(1))
    }

    /// The response with its body unread.
    pub(crate) async fn call(&self, mut request: Request<Body>) -> axum::response::Response {
        request.extensions_mut().get_or_insert(ConnectInfo(SocketAddr::from(([127, 0, 0, 1], 1))));
        self.service.clone().oneshot(request).await.unwrap()
    }

    pub(crate) async fn send(&self, request: Request<impl Into<Body>>) -> Reply {
        let (method, path) = (request.method().clone(), request.uri().path().to_owned());
        let reply = Reply::read(self.call(request.map(Into::into)).await).await;
        openapi::check(self, &method, &path, &reply).await;
        reply
    }

    pub(crate) async fn post(&self, path: &str, body: impl Into<Body>) -> Reply {
        self.send(Request::post(path).body(body).unwrap()).await
    }

    pub(crate) async fn commit(&self, signed: &SignedDocument) -> Reply {
        self.post("/api/v2/commit", json!(signed).to_string()).await
    }

    /// Serves on a loopback socket too, and gives the URL.
    pub(crate) async fn listen(&self) -> String {
        mock::listen_at(self.connections.clone(), self.service.clone()).await
    }

    pub(crate) fn guest(&self) -> User {
        User::guest(self)
    }

    /// A new user who has not registered.
    pub(crate) fn stranger(&self) -> User {
        User::new(self, SecretKey::generate())
    }

    pub(crate) async fn user(&self) -> User {
        let user = self.stranger();
        user.register(json!({})).await.expect(200);
        user
    }

    pub(crate) async fn users<const N: usize>(&self) -> [User; N] {
        let mut users = Vec::new();
        for _ in 0..N {
            users.push(self.user().await);
        }
        users.try_into().ok().unwrap()
    }
}

pub(crate) fn time(text: &str) -> Time {
    text.parse().unwrap()
}

pub(crate) fn encode(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

/// A `policy` member with one of the published policies.
pub(crate) fn published(name: &str, params: Value) -> Value {
    json!({"entries": [{"url": format!("https://policy.concrnt.world/{name}.json"), "params": params}]})
}

pub(crate) fn private() -> Value {
    published("private", json!({}))
}

/// A policy whose `entities` are these users.
pub(crate) fn naming(name: &str, users: &[&User]) -> Value {
    let ccids = Value::from_iter(users.iter().map(|user| user.ccid()));
    published(name, json!({"entities": ccids, "moderators": ccids}))
}

pub(crate) fn record(key: &str) -> Draft {
    Draft::record(key, json!({"body": format!("the text of {key}")}))
}

pub(crate) fn proptest_config(cases: u32, seed: u64) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(seed);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        max_shrink_iters: 64,
        failure_persistence: None,
        ..Default::default()
    }
}

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

/// Waits for something that happens in the background.
pub(crate) async fn eventually(mut is_done: impl AsyncFnMut() -> bool) {
    for _ in 0..3000 {
        if is_done().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("it never happened");
}
