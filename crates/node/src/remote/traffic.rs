//! The fetches under way. All who want one thing share its fetch, and what strangers can set off is bounded so
//! that hosts that hang, or that are asked too much, take nothing from the others.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use futures_util::{
    FutureExt, StreamExt,
    future::{BoxFuture, Shared},
    stream::FuturesUnordered,
};
use precast_protocol::Host;
use tokio::time::{Instant, timeout_at};

use super::want::{Answer, Want};
use crate::{Budget, Node};

/// Fetches at once: from one server that we know; from all of those; and from everywhere else.
const MAX_PER_PEER: usize = 32;
const MAX_FAMILIAR: usize = 512;
const MAX_STRANGE: usize = 512;

/// It lacks what could not be asked for.
type Fetch = Shared<BoxFuture<'static, Arc<HashMap<Want, Answer>>>>;

pub(crate) struct Traffic {
    underway: Mutex<Underway>,
    /// Names cost nothing, so a budget for each host does not bound how many hosts are tried.
    pub(super) new_hosts: Budget<()>,
    /// Parts of batches, by peer. Feeds have their own, so that they cannot crowd out subkeys and policies. The two
    /// together stay below what a precast peer allows one address.
    pub(super) feed_parts: Budget<Host>,
    pub(super) other_parts: Budget<Host>,
}

#[derive(Default)]
struct Underway {
    by_want: HashMap<Want, Fetch>,
    /// `None` is for the hosts that are not known to be servers.
    counts: HashMap<Option<Host>, usize>,
    familiar: usize,
}

impl Default for Traffic {
    fn default() -> Self {
        Self {
            underway: Mutex::default(),
            new_hosts: Budget::new(20, 1000),
            feed_parts: Budget::new(500, 4000),
            other_parts: Budget::new(100, 2000),
        }
    }
}

impl Traffic {
    fn lock(&self) -> MutexGuard<'_, Underway> {
        self.underway.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Underway {
    fn admit(&mut self, peer: &Option<Host>) -> bool {
        let count = self.counts.get(peer).copied().unwrap_or(0);
        let has_room = if peer.is_some() {
            count < MAX_PER_PEER && self.familiar < MAX_FAMILIAR
        } else {
            count < MAX_STRANGE
        };
        if has_room {
            self.counts.insert(peer.clone(), count + 1);
            self.familiar += usize::from(peer.is_some());
        }
        has_room
    }
}

impl Node {
    /// The answers that are there by `deadline`. The other fetches go on, for whoever asks next.
    pub(super) async fn look_up_all(&self, wants: Vec<Want>, deadline: Instant) -> HashMap<Want, Answer> {
        let (now, mut found, mut missing, mut due) =
            (self.core.clock.now(), HashMap::new(), Vec::new(), Vec::new());
        for want in wants {
            match self.core.memo.recall(&want, now) {
                Some((answer, is_due)) => {
                    due.extend(is_due.then(|| want.clone()));
                    found.insert(want, answer);
                }
                None => missing.push(want),
            }
        }
        let mut fetches = self.start_fetching(missing.iter().cloned().chain(due));
        let answer = |want: Want| {
            let fetch = fetches.remove(&want)?;
            Some(fetch.map(move |answers| Some((answers.get(&want)?.clone(), want))))
        };
        let mut answers: FuturesUnordered<_> = missing.into_iter().filter_map(answer).collect();
        while let Ok(Some(answered)) = timeout_at(deadline, answers.next()).await {
            found.extend(answered.map(|(answer, want)| (want, answer)));
        }
        found
    }

    /// Each fetch is a task of its own, so it ends whether or not anyone waits for it.
    pub(super) fn start_fetching(&self, wants: impl Iterator<Item = Want>) -> HashMap<Want, Fetch> {
        let (mut underway, mut fetches, mut groups) = (self.core.traffic.lock(), HashMap::new(), Vec::new());
        let mut by_peer: HashMap<Host, Vec<Want>> = HashMap::new();
        for want in wants {
            match (underway.by_want.get(&want), &want) {
                (Some(fetch), _) => _ = fetches.insert(want, fetch.clone()),
                (None, Want::At(peer, ..)) => by_peer.entry(peer.clone()).or_default().push(want),
                (None, _) => groups.push(vec![want]),
            }
        }
        for group in groups.into_iter().chain(by_peer.into_values()) {
            let peer = match &group[0] {
                Want::At(peer, ..) | Want::Acks(peer, _) | Want::Server(peer)
                    if self.core.memo.is_familiar(peer) =>
                {
                    Some(peer.clone())
                }
                _ => None,
            };
            if !underway.admit(&peer) {
                continue;
            }
            let (node, wants) = (self.clone(), group.clone());
            let task = tokio::spawn(async move {
                let place = Place { node, wants, peer };
                place.node.fetch(&place.wants).await
            });
            let fetch = task.map(|answers| Arc::new(answers.unwrap_or_default())).boxed().shared();
            for want in group {
                underway.by_want.insert(want.clone(), fetch.clone());
                fetches.insert(want, fetch.clone());
            }
        }
        fetches
    }
}

/// A fetch's place among those under way, which it gives up however it ends.
struct Place {
    node: Node,
    wants: Vec<Want>,
    peer: Option<Host>,
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut underway = self.node.core.traffic.lock();
        for want in &self.wants {
            underway.by_want.remove(want);
        }
        underway.familiar -= usize::from(self.peer.is_some());
        match underway.counts.get_mut(&self.peer) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = underway.counts.remove(&self.peer),
        }
    }
}
