//! Relaying (CIP-11 §3.1.1): one socket to each peer, shared by all who listen to its namespaces.
//!
//! A prefix is asked only of its owner's home server, and only that owner's events are believed.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    convert::Infallible,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use precast_protocol::{Host, key};
use tokio::{
    sync::watch,
    time::{Instant, interval, sleep, sleep_until},
};
use xxhash_rust::xxh3::xxh3_64;

use super::subscribers::{MAX_PREFIXES, Subscribers};
use crate::{
    access::{TAGS, check_unblocked},
    base::{Result, Tasks},
    engine::{Database, Home, Read, View},
    remote::Purpose,
};

/// Prefixes beyond these get no events.
const MAX_PEERS: usize = 1024;
const MAX_PEERS_PER_SUBSCRIBER: usize = 64;
const MAX_SHARE_OF_A_PEER: usize = 512;

/// As JSON. A full list of these fits into the 1 MiB that peers take. The official client's have about 100 bytes.
const MAX_PREFIX_BYTES: usize = 320;

/// A row with its target is two documents of 32 KiB, each escaped.
const MAX_EVENT_BYTES: usize = 256 << 10;

/// However often clients change their lists, a peer hears of it this often.
const UPDATE_INTERVAL: Duration = Duration::from_millis(200);
const BLOCK_CHECK_INTERVAL: Duration = Duration::from_secs(10);
const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_mins(1);

/// Two servers that each take the other for an owner's home would pass its events to and fro for ever.
const REMEMBERED_EVENTS: usize = 1024;

/// How many subscribers want each prefix.
type Prefixes = BTreeMap<String, usize>;

#[derive(Clone)]
pub(super) struct Relays {
    by_peer: Arc<Mutex<HashMap<Host, watch::Sender<Prefixes>>>>,
    database: Database,
    subscribers: Subscribers,
    tasks: Tasks,
}

/// One subscriber's share of a peer's socket, which closes with the last of them.
pub(super) struct Lease {
    relays: Relays,
    peer: Host,
    prefixes: Vec<String>,
}

impl Relays {
    pub(super) fn new(database: Database, subscribers: Subscribers, tasks: Tasks) -> Self {
        Self { by_peer: Arc::default(), database, subscribers, tasks }
    }

    /// Has the events of those prefixes relayed that are on other servers, for as long as the result lives.
    pub(super) async fn leases_for(&self, prefixes: &BTreeSet<String>) -> Result<Vec<Lease>> {
        let by_peer = self.database.read(ByPeer(prefixes)).await?.into_iter().take(MAX_PEERS_PER_SUBSCRIBER);
        Ok(by_peer.filter_map(|(peer, prefixes)| self.lease(peer, prefixes)).collect())
    }

    fn lease(&self, peer: Host, mut prefixes: Vec<String>) -> Option<Lease> {
        prefixes.retain(|prefix| serde_json::json!(prefix).to_string().len() <= MAX_PREFIX_BYTES);
        prefixes.truncate(MAX_SHARE_OF_A_PEER);
        let mut by_peer = self.by_peer.lock().unwrap_or_else(PoisonError::into_inner);
        // Half the places are kept for hosts that are known to be servers.
        let places = if self.database.remote.is_known_server(&peer) { MAX_PEERS } else { MAX_PEERS / 2 };
        if by_peer.len() >= places && !by_peer.contains_key(&peer) {
            return None;
        }
        let wanted = by_peer.entry(peer.clone()).or_insert_with(|| {
            let (sender, receiver) = watch::channel(Prefixes::new());
            let (relays, peer) = (self.clone(), peer.clone());
            self.tasks.spawn("relay", move || relay(relays.clone(), peer.clone(), receiver.clone()));
            sender
        });
        wanted.send_if_modified(|wanted| {
            let before = wanted.len();
            prefixes.retain(|prefix| {
                let has_room = wanted.len() < MAX_PREFIXES || wanted.contains_key(prefix);
                has_room.then(|| *wanted.entry(prefix.clone()).or_default() += 1).is_some()
            });
            wanted.len() > before
        });
        Some(Lease { relays: self.clone(), peer, prefixes })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut by_peer = self.relays.by_peer.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(wanted) = by_peer.get(&self.peer) else { return };
        wanted.send_if_modified(|wanted| {
            let before = wanted.len();
            for prefix in &self.prefixes {
                wanted.entry(prefix.clone()).and_modify(|count| *count -= 1);
                if wanted.get(prefix) == Some(&0) {
                    wanted.remove(prefix);
                }
            }
            wanted.len() < before
        });
        if wanted.borrow().is_empty() {
            by_peer.remove(&self.peer);
        }
    }
}

struct ByPeer<'a>(&'a BTreeSet<String>);

impl Read for ByPeer<'_> {
    type Answer = BTreeMap<Host, Vec<String>>;

    async fn run(&self, mut view: View<'_>) -> Result<Self::Answer> {
        view.load_entities(&self.0.iter().map(|prefix| key::owner(prefix)).collect::<Vec<_>>()).await?;
        let mut by_peer = Self::Answer::new();
        for prefix in self.0 {
            if let Home::Peer(peer) = view.home(key::owner(prefix), None).await? {
                by_peer.entry(peer).or_default().push(prefix.clone());
            }
        }
        Ok(by_peer)
    }
}

/// Keeps a socket to a peer for as long as anyone wants it.
async fn relay(relays: Relays, peer: Host, mut wanted: watch::Receiver<Prefixes>) {
    let mut liveness = wanted.clone();
    let unwanted = async { while liveness.changed().await.is_ok() {} };
    let keep_connected = async {
        let mut backoff = FIRST_BACKOFF;
        loop {
            let began = Instant::now();
            let Err(problem) = pass_on(&relays, &peer, &mut wanted).await;
            tracing::debug!(%peer, reason = ?problem.to_string(), "relay lost");
            if began.elapsed() > MAX_BACKOFF {
                backoff = FIRST_BACKOFF;
            }
            sleep(backoff).await;
            backoff = MAX_BACKOFF.min(backoff * 2);
        }
    };
    tokio::select! {
        () = unwanted => {}
        () = keep_connected => {}
    }
}

async fn pass_on(
    relays: &Relays,
    peer: &Host,
    wanted: &mut watch::Receiver<Prefixes>,
) -> std::result::Result<Infallible, Box<dyn std::error::Error + Send + Sync>> {
    let client = relays.database.remote.client_of(peer, Purpose::Lookup).await?;
    let mut socket = client.realtime().await?;
    let (mut owners, mut recent, mut next_update) = (BTreeSet::new(), VecDeque::new(), Instant::now());
    let mut checks = interval(BLOCK_CHECK_INTERVAL);
    wanted.mark_changed();
    loop {
        let change = async {
            sleep_until(next_update).await;
            wanted.changed().await
        };
        let event = tokio::select! {
            event = socket.next() => event?,
            _ = checks.tick() => {
                check_unblocked(peer.as_str(), relays.database.get(&TAGS, peer.as_str()).await?.as_deref())?;
                continue;
            }
            change = change => {
                change?;
                let prefixes: Vec<String> = wanted.borrow_and_update().keys().cloned().collect();
                socket.listen(&prefixes.iter().map(String::as_str).collect::<Vec<_>>()).await?;
                owners = prefixes.iter().map(|prefix| key::owner(prefix).to_owned()).collect();
                next_update = Instant::now() + UPDATE_INTERVAL;
                continue;
            }
        };
        let text = serde_json::to_string(&event)?;
        let hash = xxh3_64(text.as_bytes());
        if owners.contains(key::owner(&event.source))
            && text.len() <= MAX_EVENT_BYTES
            && !recent.contains(&hash)
        {
            recent.truncate(REMEMBERED_EVENTS);
            recent.push_front(hash);
            relays.subscribers.send(&event.source, &text.into(), true);
        }
        tokio::task::consume_budget().await;
    }
}
