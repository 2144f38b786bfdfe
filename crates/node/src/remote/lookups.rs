//! What one request has asked of other hosts, and what it still lacks.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use tokio::time::Instant;

use super::{
    failures::not_asked,
    fetch_key::{Answer, FetchKey, Found, Question},
    fetcher::Remote,
};
use crate::base::Result;

/// The longest that a request waits for all its lookups together. A Go reference server waits three seconds for us.
/// A fetch that takes longer goes on, so the sender's next attempt finds its answer.
const MAX_WAIT: Duration = Duration::from_millis(2500);
const EXTRA_WAIT_FOR_POLICIES: Duration = Duration::from_millis(1500);

/// What one request may have fetched at a time. The rest waits for a later round.
const MAX_KEYS_PER_ROUND: usize = 128;

/// What is still missing after this many rounds counts as a refusal.
const MAX_ROUNDS: usize = 6;

/// Its getters never wait. What the cache lacks is noted for [`Self::fetch_missing`].
pub(crate) struct Lookups {
    pub(super) remote: Arc<Remote>,
    /// Held here as well as in the cache, so that an eviction cannot undo a round.
    found: HashMap<FetchKey, Answer>,
    missing: HashSet<FetchKey>,
    /// To be fetched in the background.
    stale: HashSet<FetchKey>,
    rounds: usize,
    max_wait: Duration,
    deadline: Option<Instant>,
}

#[derive(Default)]
pub(crate) struct Missing(HashSet<FetchKey>);

impl Lookups {
    pub(crate) fn new(remote: &Arc<Remote>) -> Self {
        Self::within(remote, MAX_WAIT)
    }

    /// For work that waits no longer than this for all its lookups together.
    pub(crate) fn within(remote: &Arc<Remote>, max_wait: Duration) -> Self {
        let (found, missing, stale) = Default::default();
        Self { remote: remote.clone(), found, missing, stale, rounds: 0, max_wait, deadline: None }
    }

    /// Whether the work has to be done again after a fetch.
    pub(crate) fn is_missing_any(&self) -> bool {
        !self.missing.is_empty()
    }

    /// Gives the next piece of work its own rounds and time.
    pub(crate) fn reset_limits(&mut self) {
        (self.rounds, self.deadline) = (0, None);
    }

    /// What is missing now.
    pub(crate) fn missing(&self) -> Missing {
        Missing(self.missing.clone())
    }

    /// Has all else that is missing fetched in the background.
    pub(crate) fn wait_only_for(&mut self, Missing(needed): Missing) {
        self.stale.extend(self.missing.extract_if(|key| !needed.contains(key)));
    }

    /// Fetches what was missing, and says whether there was anything.
    pub(crate) async fn fetch_missing(&mut self) -> bool {
        if !self.stale.is_empty() {
            self.remote.start_fetching(self.stale.drain());
        }
        if self.missing.is_empty() {
            return false;
        }
        let deadline = *self.deadline.get_or_insert(Instant::now() + self.max_wait);
        // To give up on a policy is to refuse, which is worse than a late answer. So its fetch is outwaited.
        let is_policy =
            |key: &FetchKey| matches!(key, FetchKey::Policy(_) | FetchKey::At(_, _, Question::Destination));
        let is_patient = self.max_wait == MAX_WAIT && self.missing.iter().any(is_policy);
        let deadline = if is_patient { deadline + EXTRA_WAIT_FOR_POLICIES } else { deadline };
        // Rarely taken, and too large to have in every request's future.
        let found = Box::pin(self.remote.look_up_all(self.missing.drain().collect(), deadline)).await;
        self.found.extend(found);
        self.rounds = if Instant::now() < deadline { self.rounds + 1 } else { MAX_ROUNDS };
        true
    }

    /// `None` while it is still to be fetched.
    pub(super) fn get(&mut self, key: FetchKey) -> Option<Answer> {
        let Some((answer, is_due)) = self.remote.cache.get(&key, self.remote.clock.now()) else {
            return self.get_from_earlier_round(key);
        };
        if is_due {
            self.stale.insert(key);
        }
        Some(answer)
    }

    /// For work that cannot go on without it.
    pub(super) fn require(&mut self, key: FetchKey) -> Result<Found> {
        self.get(key).unwrap_or_else(|| Err(not_asked()))
    }

    /// If there is nothing, the next round asks for it.
    pub(super) fn get_from_earlier_round(&mut self, key: FetchKey) -> Option<Answer> {
        let found = self.found.get(&key).cloned();
        if found.is_none() && self.rounds < MAX_ROUNDS && self.missing.len() < MAX_KEYS_PER_ROUND {
            self.missing.insert(key);
        }
        found
    }

    /// Has it fetched in the background, unless it is fresh.
    pub(super) fn prefetch(&mut self, key: FetchKey) {
        if self.stale.len() < MAX_KEYS_PER_ROUND
            && self.remote.cache.get(&key, self.remote.clock.now()).is_none_or(|(_, is_due)| is_due)
        {
            self.stale.insert(key);
        }
    }
}
