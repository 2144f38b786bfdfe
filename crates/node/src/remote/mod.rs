//! What the server needs from other hosts.
//!
//! A view never waits on the network. It answers from a cache, or notes what it wants and goes on as if
//! refused. The snapshot is then let go, the wanted things are fetched together, and the work is done again.

mod policies;
mod servers;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use futures_util::future::join_all;
pub(crate) use policies::Policies;
use precast_policy::Policy;
use precast_protocol::Host;
pub(crate) use servers::Servers;

use crate::Node;

/// What one request may have fetched at a time. The rest waits for a later round.
const MAX_WANTS_PER_ROUND: usize = 64;

/// What is still missing after this many rounds counts as a refusal.
const MAX_ROUNDS: usize = 4;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Want {
    Policy(String),
    Server(Host),
}

enum Found {
    Policy(Option<Arc<Policy>>),
    Server(servers::Answer),
}

/// One request's dealings with other hosts.
#[derive(Default)]
pub(crate) struct Lookups {
    /// Kept here as well as in the caches, so that an eviction cannot undo a round.
    found: HashMap<Want, Found>,
    wanted: HashSet<Want>,
    /// Policies to fetch again in the background.
    stale: Vec<String>,
    rounds: usize,
}

impl Lookups {
    /// Whether the work has to be done again after a fetch.
    pub(crate) fn is_waiting(&self) -> bool {
        !self.wanted.is_empty()
    }

    /// Gives the next write of a run its own rounds.
    pub(crate) fn renew_patience(&mut self) {
        self.rounds = 0;
    }

    fn get(&mut self, want: Want) -> Option<&Found> {
        let found = self.found.get(&want);
        if found.is_none() && self.rounds < MAX_ROUNDS && self.wanted.len() < MAX_WANTS_PER_ROUND {
            self.wanted.insert(want);
        }
        found
    }
}

impl Node {
    /// Fetches what a view wanted, and says whether there was anything.
    pub(crate) async fn fetch_wanted(&self, lookups: &mut Lookups) -> bool {
        for url in lookups.stale.drain(..) {
            self.refresh_policy_later(url);
        }
        if !lookups.is_waiting() {
            return false;
        }
        lookups.rounds += 1;
        let fetches = lookups.wanted.drain().map(async |want| {
            let found = match &want {
                Want::Policy(url) => self.load_policy(url).await.map(Found::Policy),
                Want::Server(domain) => self.load_server(domain).await.map(Found::Server),
            };
            Some((want, found?))
        });
        // Rarely taken, and too large to have in every request's future.
        let found = Box::pin(join_all(fetches)).await;
        lookups.found.extend(found.into_iter().flatten());
        true
    }
}
