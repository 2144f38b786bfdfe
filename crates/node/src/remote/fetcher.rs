//! Answers from the cache, or starts a fetch that all who want the same thing share.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use precast_protocol::Host;
use tokio::time::{Instant, timeout_at};
use tracing::Instrument;

use super::{
    cache::FetchCache,
    failures::not_asked,
    fetch_key::{Answer, FetchKey, Found},
    in_flight::{Fetch, InFlight},
    outbound::{LOOKUP_TIMEOUT, Outbound},
    storage::RemoteStorage,
};
use crate::base::{Clock, Error, Result, ThisServer};

/// For background work, which can outwait one request to another host.
const MAX_WAIT: Duration = LOOKUP_TIMEOUT.saturating_add(Duration::from_secs(1));

/// This server's dealings with other hosts.
pub(crate) struct Remote {
    pub(crate) outbound: Arc<Outbound>,
    pub(super) clock: Clock,
    pub(super) server: Arc<ThisServer>,
    pub(super) cache: FetchCache,
    pub(super) in_flight: InFlight,
    /// Weak, since it is built from parts that hold this.
    storage: OnceLock<Weak<dyn RemoteStorage>>,
}

impl Remote {
    pub(crate) fn new(outbound: Outbound, server: Arc<ThisServer>, clock: Clock) -> Arc<Self> {
        let (cache, in_flight) = (FetchCache::default(), InFlight::default());
        Arc::new(Self {
            outbound: Arc::new(outbound),
            clock,
            server,
            cache,
            in_flight,
            storage: OnceLock::new(),
        })
    }

    pub(crate) fn set_storage(&self, storage: &Arc<dyn RemoteStorage>) {
        self.storage.get_or_init(|| Arc::downgrade(storage));
    }

    pub(super) fn storage(&self) -> Result<Arc<dyn RemoteStorage>> {
        self.storage
            .get()
            .and_then(Weak::upgrade)
            .ok_or_else(|| Error::StoreAway("the server is stopping".into()))
    }

    /// Whether a host has shown itself to be a server on our layer.
    pub(crate) fn is_known_server(&self, peer: &Host) -> bool {
        self.cache.is_known_server(peer)
    }

    pub(super) async fn look_up(self: &Arc<Self>, key: FetchKey) -> Result<Found> {
        let mut found = self.look_up_all(vec![key.clone()], Instant::now() + MAX_WAIT).await;
        found.remove(&key).unwrap_or_else(|| Err(not_asked()))
    }

    /// The answers that are there by `deadline`. The other fetches go on, for whoever asks next.
    pub(super) async fn look_up_all(
        self: &Arc<Self>,
        keys: Vec<FetchKey>,
        deadline: Instant,
    ) -> HashMap<FetchKey, Answer> {
        let now = self.clock.now();
        let (mut found, mut missing, mut stale) = (HashMap::new(), Vec::new(), Vec::new());
        for key in keys {
            let Some((answer, is_due)) = self.cache.get(&key, now) else {
                missing.push(key);
                continue;
            };
            if is_due {
                stale.push(key.clone());
            }
            found.insert(key, answer);
        }
        let mut fetches = self.start_fetching(missing.iter().cloned().chain(stale));
        let mut awaited = FuturesUnordered::new();
        for key in missing {
            if let Some(fetch) = fetches.remove(&key) {
                awaited.push(fetch.map(move |answers| (answers.get(&key).cloned(), key)));
            }
        }
        while let Ok(Some((answer, key))) = timeout_at(deadline, awaited.next()).await {
            found.extend(answer.map(|answer| (key, answer)));
        }
        found
    }

    /// Each fetch is a task of its own, so it ends whether or not anyone waits for it.
    pub(super) fn start_fetching(
        self: &Arc<Self>,
        keys: impl Iterator<Item = FetchKey>,
    ) -> HashMap<FetchKey, Fetch> {
        let mut running = self.in_flight.lock();
        let (mut fetches, mut groups) = (HashMap::new(), Vec::new());
        let mut by_peer: HashMap<Host, Vec<FetchKey>> = HashMap::new();
        for key in keys {
            match (running.by_key.get(&key), &key) {
                (Some(fetch), _) => _ = fetches.insert(key, fetch.clone()),
                (None, FetchKey::At(peer, ..)) => by_peer.entry(peer.clone()).or_default().push(key),
                (None, _) => groups.push(vec![key]),
            }
        }
        for group in groups.into_iter().chain(by_peer.into_values()) {
            let peer = self.known_server_of(&group[0]);
            if !running.admit(&peer) {
                continue;
            }
            let (remote, keys) = (self.clone(), group.clone());
            let fetch = async move {
                let running = RunningFetch { remote, keys, peer };
                running.remote.fetch(&running.keys).await
            };
            let task = tokio::spawn(fetch.in_current_span());
            let fetch = task.map(|answers| Arc::new(answers.unwrap_or_default())).boxed().shared();
            for key in group {
                running.by_key.insert(key.clone(), fetch.clone());
                fetches.insert(key, fetch.clone());
            }
        }
        fetches
    }

    fn known_server_of(&self, key: &FetchKey) -> Option<Host> {
        let (FetchKey::At(peer, ..) | FetchKey::Acks(peer, _) | FetchKey::Server(peer)) = key else {
            return None;
        };
        self.is_known_server(peer).then(|| peer.clone())
    }
}

/// Takes a fetch off the list of those that are running, however it ends.
struct RunningFetch {
    remote: Arc<Remote>,
    keys: Vec<FetchKey>,
    peer: Option<Host>,
}

impl Drop for RunningFetch {
    fn drop(&mut self) {
        self.remote.in_flight.lock().finish(&self.keys, &self.peer);
    }
}
