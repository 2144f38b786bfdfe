//! What a Concrnt server does, apart from HTTP: it takes commits, and answers reads under policy.
//!
//! Internal to precast. The modules below are layers, and each imports only those before it. This file builds their
//! parts and hands each what it needs.

// The blank lines keep rustfmt from sorting them.
mod base;

mod remote;

mod engine;

mod access;

mod fanout;

mod commit;

mod read;

mod features;

mod admin;

use std::{sync::Arc, time::Duration};

pub use access::{
    Authenticator, BLOCKED, Basis, BasisSlot, FILE_QUOTA, RECORD_QUOTA, Requester, Subject, system_token,
};
pub use admin::*;
pub use base::{
    Captcha, Clock, Cursor, Error, FileLocation, FileSettings, MediaSettings, PEER_UNAVAILABLE, PeerLimits,
    Quotas, Rate, RateLimiter, RedisAddress, Registration, Result, ServiceSettings, Settings, Tasks,
};
pub use commit::{CommitRequest, Committer, ExpectedVersion, Precondition};
pub use engine::{Change, ChangeFeed, ChangeSet, Revision};
pub use fanout::{Realtime, Subscription};
pub use features::*;
pub use precast_policy::Action as RecordAction;
use precast_protocol::{Host, SecretKey};
pub use precast_store::Side;
use precast_store::Store;
pub use read::{
    Acks, Associations, CHUNK_SECONDS, Counts, KeyRange, Next, Page, Query, Question, QuestionActor, Reader,
    Resolved, Selection, Window,
};
pub use remote::{FAILURE_KNOWN_FOR, Outbound, SERVER_AGENT};
use tokio_util::sync::DropGuard;

use crate::{
    access::AccessControl,
    base::ThisServer,
    commit::CleanupWorker,
    engine::{CountLog, Database, start_scheduler},
    fanout::DeliverySender,
    remote::{Remote, RemoteStorage},
};

const COLLECTION_INTERVAL: Duration = Duration::from_hours(6);

/// A running server. Clones share it, and its background tasks end with the last one.
#[derive(Clone)]
pub struct Node(Arc<Parts>);

/// The parts that have state of their own. A feature that has none is made when it is asked for.
struct Parts {
    access: AccessControl,
    administration: Administration,
    authenticator: Authenticator,
    changes: Changes,
    change_feed: ChangeFeed,
    committer: Committer,
    files: Option<Files>,
    media: Option<(Pictures, Summaries)>,
    /// `None` for an operator's command, which must write nothing unasked.
    vapid: Option<Arc<Vapid>>,
    reader: Reader,
    realtime: Realtime,
    searcher: Searcher,
    browsing: Browsing,
    tasks: Tasks,
    _remote_storage: Arc<dyn RemoteStorage>,
    _stop_tasks: DropGuard,
}

/// Why a server cannot start.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StartError(Error);

impl Node {
    /// Starts a server on `store`. The first start records the domain, the key's CSID and the layer, and a later one
    /// fails if any differs.
    pub async fn start(
        settings: Settings,
        key: SecretKey,
        store: Arc<dyn Store>,
        clock: Clock,
        outbound: Outbound,
    ) -> std::result::Result<Self, StartError> {
        let started = async {
            let node = Self::build(ThisServer::new(settings, key), store, clock, outbound, false).await?;
            // For a new store this one step is all. Sampling takes the others.
            node.database().write(CountLog).await?;
            node.event_feed().apply_settings().await?;
            node.accounts().withdraw_moved_users().await?;
            Ok(node)
        };
        started.await.map_err(StartError)
    }

    /// Opens the store of a server that may be running, for an operator's command. It calls no other host.
    pub async fn attach(key: SecretKey, store: Arc<dyn Store>) -> Result<Self> {
        let domain = StoredSettings::domain_of(&*store).await?;
        let domain = domain.ok_or_else(|| Error::NotFound("no server has run on this store".into()))?;
        let node = Self::build_offline(domain, key, store).await?;
        node.stored_settings().check_identity().await?;
        Ok(node)
    }

    /// Starts a node that serves nobody and calls no other host, on a store that may be new.
    pub async fn start_offline(domain: Host, key: SecretKey, store: Arc<dyn Store>) -> Result<Self> {
        let node = Self::build_offline(domain, key, store).await?;
        node.stored_settings().record_identity().await?;
        Ok(node)
    }

    async fn build_offline(domain: Host, key: SecretKey, store: Arc<dyn Store>) -> Result<Self> {
        let settings = Settings {
            domain,
            layer: String::new(),
            registration: Registration::Close,
            peer_limits: None,
            services: ServiceSettings::default(),
            quotas: Quotas::default(),
        };
        Self::build(
            ThisServer::new(settings, key),
            store,
            Clock::system(),
            Outbound::new(Default::default(), true),
            true,
        )
        .await
    }

    async fn build(
        server: ThisServer,
        store: Arc<dyn Store>,
        clock: Clock,
        outbound: Outbound,
        is_offline: bool,
    ) -> Result<Self> {
        let (server, tasks) = (Arc::new(server), Tasks::default());
        let remote = Remote::new(outbound, server.clone(), clock.clone());
        let notifications = store.watch_changes().await?;
        let has_other_servers = is_offline || notifications.is_some();
        let database = Database::start(store, has_other_servers, server, clock, remote.clone())?;
        let (vapid, services) = match is_offline {
            true => (None, ServiceSettings::default()),
            false => {
                StoredSettings::new(database.clone()).record_identity().await?;
                (Some(Vapid::load(&database).await?.into()), database.server.settings.services.clone())
            }
        };
        let files = services.files.map(|settings| Files::open(database.clone(), &settings)).transpose()?;
        if let Some(files) = files.as_ref().filter(|_| !has_other_servers) {
            files.remove_unfinished_uploads().await?;
        }
        let pictures =
            services.media.map(|settings| Pictures::open(database.clone(), &settings)).transpose()?;
        let media = pictures.map(|pictures| (pictures, Summaries::new(database.clone())));
        let change_feed = ChangeFeed::start(database.clone(), notifications, &tasks);
        let access = AccessControl::new(database);
        let realtime = Realtime::start(access.clone(), change_feed.clone(), &tasks);
        let committer = Committer::new(access.clone(), realtime.clone());
        let remote_storage: Arc<dyn RemoteStorage> = Arc::new(committer.clone());
        remote.set_storage(&remote_storage);
        let reader = Reader::new(access.clone());
        Ok(Self(Arc::new(Parts {
            administration: Administration::new(access.clone(), reader.clone()),
            authenticator: Authenticator::new(access.clone()),
            changes: Changes::start(access.clone(), change_feed.clone(), &tasks),
            reader,
            searcher: Searcher::new(access.clone()),
            browsing: Browsing::new(access.clone()),
            _remote_storage: remote_storage,
            _stop_tasks: tasks.stop_on_drop(),
            access,
            change_feed,
            committer,
            files,
            media,
            vapid,
            realtime,
            tasks,
        })))
    }

    /// Starts working on every kind of job, and on the event feed.
    pub fn start_jobs(&self) {
        let (tasks, database) = (self.tasks(), self.database());
        start_scheduler(tasks, &database, DeliverySender(database.clone()));
        start_scheduler(tasks, &database, CleanupWorker(self.access()));
        start_scheduler(tasks, &database, SweepWorker(self.access()));
        start_scheduler(tasks, &database, ErasureWorker(self.access()));
        if let Some(files) = self.files() {
            start_scheduler(tasks, &database, files.clone());
        }
        if let Some(vapid) = self.0.vapid.clone() {
            start_scheduler(tasks, &database, PushSender { access: self.access(), vapid });
        }
        if let Some(redis) = self.settings().services.redis.clone() {
            EventFeedPublisher::start(self.access(), self.change_feed().clone(), redis, tasks);
        }
    }

    /// Collects garbage and samples the daily figures in the background, now and from time to time.
    pub fn start_housekeeping(&self) {
        self.administration().start_sampling(self.tasks());
        // The task must not keep the server alive.
        let parts = Arc::downgrade(&self.0);
        self.tasks().repeat("garbage collection", COLLECTION_INTERVAL, move || {
            let node = parts.upgrade().map(Self);
            async move {
                if let Some(node) = node
                    && let documents @ 1.. = node.collect_garbage().await?
                {
                    tracing::info!(documents, "collected");
                }
                Ok(())
            }
        });
    }

    /// Removes all that is no longer needed, and says how many documents were among that.
    pub async fn collect_garbage(&self) -> Result<usize> {
        self.takedowns().collect().await?;
        self.administration().collect().await?;
        let documents = GarbageCollector::new(self.database(), self.change_feed().clone()).collect().await?;
        self.push().collect().await?;
        if let Some(files) = self.files() {
            files.collect().await?;
        }
        Ok(documents)
    }

    /// The public key that browsers subscribe to pushes with.
    pub fn vapid_public_key(&self) -> &str {
        self.0.vapid.as_ref().map_or("", |vapid| &vapid.public_key)
    }

    /// Waits until the writes that are under way or queued are on disk.
    pub async fn flush(&self) -> Result<()> {
        self.database().write(Vec::new()).await.map(drop)
    }

    /// Ends the background tasks, and then flushes.
    pub async fn stop(&self) -> Result<()> {
        self.tasks().stop().await;
        self.flush().await
    }

    /// What the server was started with.
    pub fn settings(&self) -> &Settings {
        &self.0.access.database.server.settings
    }

    /// The server's identifier.
    pub fn csid(&self) -> &str {
        &self.0.access.database.server.csid
    }

    fn access(&self) -> AccessControl {
        self.0.access.clone()
    }

    fn database(&self) -> Database {
        self.0.access.database.clone()
    }
}

#[expect(missing_docs, reason = "each gives a type that says what it is for")]
impl Node {
    pub fn administration(&self) -> &Administration {
        &self.0.administration
    }

    pub fn authenticator(&self) -> &Authenticator {
        &self.0.authenticator
    }

    pub fn browsing(&self) -> &Browsing {
        &self.0.browsing
    }

    pub fn change_feed(&self) -> &ChangeFeed {
        &self.0.change_feed
    }

    pub fn changes(&self) -> &Changes {
        &self.0.changes
    }

    pub fn committer(&self) -> &Committer {
        &self.0.committer
    }

    pub fn files(&self) -> Option<&Files> {
        self.0.files.as_ref()
    }

    pub fn pictures(&self) -> Option<&Pictures> {
        self.0.media.as_ref().map(|(pictures, _)| pictures)
    }

    pub fn summaries(&self) -> Option<&Summaries> {
        self.0.media.as_ref().map(|(_, summaries)| summaries)
    }

    pub fn reader(&self) -> &Reader {
        &self.0.reader
    }

    pub fn realtime(&self) -> &Realtime {
        &self.0.realtime
    }

    pub fn searcher(&self) -> &Searcher {
        &self.0.searcher
    }

    pub fn tasks(&self) -> &Tasks {
        &self.0.tasks
    }

    pub fn accounts(&self) -> Accounts {
        Accounts::new(self.access())
    }

    pub fn checker(&self) -> Checker {
        Checker::new(self.database())
    }

    pub fn event_feed(&self) -> EventFeed {
        EventFeed::new(self.database())
    }

    pub fn exporter(&self) -> Exporter {
        Exporter::new(self.access())
    }

    pub fn file_inventory(&self) -> FileInventory {
        FileInventory::new(self.database())
    }

    pub fn push(&self) -> PushSubscriptions {
        PushSubscriptions::new(self.database())
    }

    pub fn importer(&self) -> Importer {
        Importer::new(self.committer().clone())
    }

    pub fn monitoring(&self) -> Monitoring {
        Monitoring::new(self.access(), self.realtime().clone())
    }

    pub fn peers(&self) -> Peers {
        Peers::new(self.database())
    }

    pub fn reports(&self) -> Reports {
        Reports::new(self.access(), self.reader().clone())
    }

    pub fn stored_settings(&self) -> StoredSettings {
        StoredSettings::new(self.database())
    }

    pub fn takedowns(&self) -> Takedowns {
        Takedowns::new(self.access())
    }

    pub fn tags(&self) -> Tags {
        Tags::new(self.database())
    }

    pub async fn begin_takeover(&self) -> Result<Takeover> {
        Takeover::begin(self.access()).await
    }
}
