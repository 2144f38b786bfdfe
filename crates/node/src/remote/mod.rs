//! What the server needs from other hosts.
//!
//! A view never waits on the network. It answers from the [`Memo`], or notes what it wants and goes on as if
//! refused. The snapshot is then let go, the wanted things are fetched together, and the work is done again.

mod acks;
mod aliases;
mod documents;
mod entities;
mod feeds;
mod fetch;
mod memo;
mod policies;
mod servers;
mod traffic;
mod want;

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

pub(crate) use acks::AckList;
pub(crate) use entities::Home;
pub(crate) use feeds::Span;
pub(crate) use memo::Memo;
use tokio::time::Instant;
pub(crate) use traffic::Traffic;
pub use want::FAILURE_KNOWN_FOR;
use want::{Answer, Found, Want};

use crate::{Error, Node, Result, view::View};

/// What one request may have fetched at a time. The rest waits for a later round.
const MAX_WANTS_PER_ROUND: usize = 128;

/// What is still missing after this many rounds, or this long, counts as a refusal.
const MAX_ROUNDS: usize = 6;
const PATIENCE: Duration = Duration::from_secs(4);

/// One request's dealings with other hosts.
pub(crate) struct Lookups {
    /// Kept here as well as in the memo, so that an eviction cannot undo a round.
    found: HashMap<Want, Answer>,
    wanted: HashSet<Want>,
    /// To be fetched in the background.
    later: HashSet<Want>,
    rounds: usize,
    patience: Duration,
    deadline: Option<Instant>,
}

impl Default for Lookups {
    fn default() -> Self {
        Self::within(PATIENCE)
    }
}

impl Lookups {
    /// For work that waits no longer than this for all its lookups together.
    pub(crate) fn within(patience: Duration) -> Self {
        Self {
            found: HashMap::new(),
            wanted: HashSet::new(),
            later: HashSet::new(),
            rounds: 0,
            patience,
            deadline: None,
        }
    }

    /// Whether the work has to be done again after a fetch.
    pub(crate) fn is_waiting(&self) -> bool {
        !self.wanted.is_empty()
    }

    /// Gives the next write of a run its own rounds.
    pub(crate) fn renew_patience(&mut self) {
        (self.rounds, self.deadline) = (0, None);
    }

    /// What an earlier round of this request has brought. If there is nothing, the next round asks for it.
    fn get(&mut self, want: Want) -> Option<Answer> {
        let found = self.found.get(&want).cloned();
        if found.is_none() && self.rounds < MAX_ROUNDS && self.wanted.len() < MAX_WANTS_PER_ROUND {
            self.wanted.insert(want);
        }
        found
    }
}

impl View<'_> {
    /// `None` while it is still to be fetched.
    fn remote(&mut self, want: Want) -> Option<Answer> {
        match self.core.memo.recall(&want, self.now) {
            Some((answer, true)) => {
                self.lookups.later.insert(want);
                Some(answer)
            }
            Some((answer, false)) => Some(answer),
            None => self.lookups.get(want),
        }
    }

    /// For work that cannot go on without it.
    fn required(&mut self, want: Want) -> Result<Found> {
        self.remote(want).unwrap_or_else(|| Err(not_asked()))
    }

    /// Has it fetched in the background, unless it is fresh.
    fn prefetch(&mut self, want: Want) {
        if self.lookups.later.len() < MAX_WANTS_PER_ROUND
            && self.core.memo.recall(&want, self.now).is_none_or(|(_, is_due)| is_due)
        {
            self.lookups.later.insert(want);
        }
    }
}

impl Node {
    /// Fetches what a view wanted, and says whether there was anything.
    pub(crate) async fn fetch_wanted(&self, lookups: &mut Lookups) -> bool {
        if !lookups.later.is_empty() {
            self.start_fetching(lookups.later.drain());
        }
        if !lookups.is_waiting() {
            return false;
        }
        let deadline = *lookups.deadline.get_or_insert(Instant::now() + lookups.patience);
        // Rarely taken, and too large to have in every request's future.
        let found = Box::pin(self.look_up_all(lookups.wanted.drain().collect(), deadline)).await;
        lookups.found.extend(found);
        lookups.rounds = if Instant::now() < deadline { lookups.rounds + 1 } else { MAX_ROUNDS };
        true
    }

    async fn look_up(&self, want: Want) -> Result<Found> {
        let mut found = self.look_up_all(vec![want.clone()], Instant::now() + PATIENCE).await;
        found.remove(&want).unwrap_or_else(|| Err(not_asked()))
    }
}

fn not_asked() -> Error {
    Error::Unavailable("its server could not be asked just now".into())
}

/// Takes out what a want of that kind is answered with.
macro_rules! found {
    ($variant:ident, $found:expr) => {
        match $found {
            $crate::remote::Found::$variant(value) => value,
            _ => unreachable!("each want has one kind of answer"),
        }
    };
}
use found;
