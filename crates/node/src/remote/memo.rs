//! Remembers what other hosts have answered, failures too, and lets all who want one thing share its fetch.
//! However many requests come, a host is asked each question once while its answer is fresh.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use futures_util::{
    FutureExt, StreamExt,
    future::{BoxFuture, Shared},
    stream::FuturesUnordered,
};
use moka::sync::Cache;
use precast_protocol::{Host, Time};
use tokio::time::{Instant, timeout_at};

use super::want::{Answer, Stale, Want, weigh};
use crate::{Budget, Error, Node};

const MAX_REMEMBERED_BYTES: u64 = 32 << 20;

/// Bounds the sockets and the memory of the fetches under way.
const MAX_PENDING: usize = 8192;
const MAX_FETCHES: usize = 256;

/// Names cost nothing, so the budget for each host does not bound how many hosts are tried.
const NEW_HOSTS_PER_SECOND: u32 = 20;
const NEW_HOST_BURST: u32 = 1000;

/// It lacks what could not be asked for.
type Fetch = Shared<BoxFuture<'static, Arc<HashMap<Want, Answer>>>>;

pub(crate) struct Memo {
    known: Cache<Want, Arc<Known>>,
    pending: Mutex<HashMap<Want, Fetch>>,
    slots: Arc<tokio::sync::Semaphore>,
    pub(super) new_hosts: Budget<()>,
}

struct Known {
    answer: Answer,
    due_nanos: AtomicI64,
}

impl Default for Memo {
    fn default() -> Self {
        let weigh = |want: &Want, known: &Arc<Known>| weigh(want, &known.answer) as u32;
        Self {
            known: Cache::builder().weigher(weigh).max_capacity(MAX_REMEMBERED_BYTES).build(),
            pending: Mutex::default(),
            slots: Arc::new(tokio::sync::Semaphore::new(MAX_FETCHES)),
            new_hosts: Budget::new(NEW_HOSTS_PER_SECOND, NEW_HOST_BURST),
        }
    }
}

impl Memo {
    /// An answer that may be used, and whether this caller is to have it fetched again.
    pub(super) fn recall(&self, want: &Want, now: Time) -> Option<(Answer, bool)> {
        let known = self.known.get(want)?;
        if now.unix_nanos() < known.due_nanos.load(Relaxed) {
            return Some((known.answer.clone(), false));
        }
        (want.stale(known.answer.is_err()) == Stale::Always).then(|| {
            known.due_nanos.store((now + want.failure_known_for()).unix_nanos(), Relaxed);
            (known.answer.clone(), true)
        })
    }

    pub(super) fn has(&self, want: &Want) -> bool {
        self.known.contains_key(want)
    }

    pub(super) fn forget_failure(&self, want: &Want) {
        if self.known.get(want).is_some_and(|known| known.answer.is_err()) {
            self.known.invalidate(want);
        }
    }

    pub(super) fn forget(&self, want: &Want) {
        self.known.invalidate(want);
    }

    pub(super) fn remember(&self, want: Want, answer: Answer, due: Time) {
        self.known.insert(want, Arc::new(Known { answer, due_nanos: due.unix_nanos().into() }));
    }

    /// Remembers a fetch's outcome, and gives what counts from now on.
    pub(super) fn settle(&self, want: &Want, fetched: Answer, now: Time) -> Answer {
        let lasts = if fetched.is_ok() { want.fresh_for(now) } else { want.failure_known_for() };
        let is_outage = matches!(fetched, Err(Error::Unavailable(_))) && want.stale(false) != Stale::Never;
        let last_good = self.known.get(want).filter(|known| is_outage && known.answer.is_ok());
        let answer = last_good.map_or(fetched, |known| known.answer.clone());
        self.remember(want.clone(), answer.clone(), now + lasts);
        answer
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
        let mut pending = self.core.memo.pending.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut fetches, mut groups) = (HashMap::new(), Vec::new());
        let mut by_peer: HashMap<Host, Vec<Want>> = HashMap::new();
        for want in wants {
            match (pending.get(&want), &want) {
                (Some(fetch), _) => drop(fetches.insert(want, fetch.clone())),
                (None, Want::At(peer, ..)) => by_peer.entry(peer.clone()).or_default().push(want),
                (None, _) => groups.push(vec![want]),
            }
        }
        for group in groups.into_iter().chain(by_peer.into_values()) {
            let slot = self.core.memo.slots.clone().try_acquire_owned();
            let Some(slot) = slot.ok().filter(|_| pending.len() < MAX_PENDING) else { break };
            let (node, wants) = (self.clone(), group.clone());
            let task = tokio::spawn(async move {
                let (underway, _slot) = (Underway { node, wants }, slot);
                underway.node.fetch(&underway.wants).await
            });
            let fetch = task.map(|answers| Arc::new(answers.unwrap_or_default())).boxed().shared();
            for want in group {
                pending.insert(want.clone(), fetch.clone());
                fetches.insert(want, fetch.clone());
            }
        }
        fetches
    }
}

/// Takes its wants off the pending list, however their fetch ends.
struct Underway {
    node: Node,
    wants: Vec<Want>,
}

impl Drop for Underway {
    fn drop(&mut self) {
        let mut pending = self.node.core.memo.pending.lock().unwrap_or_else(PoisonError::into_inner);
        for want in &self.wants {
            pending.remove(want);
        }
    }
}
