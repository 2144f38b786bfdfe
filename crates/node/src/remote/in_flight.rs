//! The fetches under way. All who want one thing share its fetch, and what strangers can set off is bounded so
//! that hosts that hang, or that are asked too much, take nothing from the others.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use futures_util::future::{BoxFuture, Shared};
use precast_protocol::Host;

use super::fetch_key::{Answer, FetchKey};
use crate::base::RateLimiter;

/// Fetches at once: from one server that we know; from all of those; and from everywhere else.
const MAX_PER_PEER: usize = 32;
const MAX_TO_KNOWN_SERVERS: usize = 512;
const MAX_TO_OTHER_HOSTS: usize = 512;

/// It lacks what could not be asked for.
pub(super) type Fetch = Shared<BoxFuture<'static, Arc<HashMap<FetchKey, Answer>>>>;

pub(crate) struct InFlight {
    running: Mutex<Running>,
    /// Names cost nothing, so a budget for each host does not bound how many hosts are tried.
    pub(super) new_hosts: RateLimiter<()>,
    /// Parts of batches, by peer. Feeds have their own, so that they cannot crowd out subkeys and policies. The two
    /// together stay below what a precast peer allows one address.
    pub(super) feed_parts: RateLimiter<Host>,
    pub(super) other_parts: RateLimiter<Host>,
}

#[derive(Default)]
pub(super) struct Running {
    pub(super) by_key: HashMap<FetchKey, Fetch>,
    /// `None` is for the hosts that are not known to be servers.
    counts: HashMap<Option<Host>, usize>,
    to_known_servers: usize,
}

impl Default for InFlight {
    fn default() -> Self {
        Self {
            running: Mutex::default(),
            new_hosts: RateLimiter::new(20, 1000),
            feed_parts: RateLimiter::new(500, 4000),
            other_parts: RateLimiter::new(100, 2000),
        }
    }
}

impl InFlight {
    pub(super) fn lock(&self) -> MutexGuard<'_, Running> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Running {
    /// Counts a fetch, unless too many are running.
    pub(super) fn admit(&mut self, peer: &Option<Host>) -> bool {
        let count = self.counts.get(peer).copied().unwrap_or(0);
        let has_room = if peer.is_some() {
            count < MAX_PER_PEER && self.to_known_servers < MAX_TO_KNOWN_SERVERS
        } else {
            count < MAX_TO_OTHER_HOSTS
        };
        if has_room {
            self.counts.insert(peer.clone(), count + 1);
            self.to_known_servers += usize::from(peer.is_some());
        }
        has_room
    }

    pub(super) fn finish(&mut self, keys: &[FetchKey], peer: &Option<Host>) {
        for key in keys {
            self.by_key.remove(key);
        }
        self.to_known_servers -= usize::from(peer.is_some());
        match self.counts.get_mut(peer) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = self.counts.remove(peer),
        }
    }
}
