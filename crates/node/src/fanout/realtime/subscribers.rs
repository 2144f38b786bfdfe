//! Who listens to what. Subscribers are found from the event's source, and never by asking each in turn.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    ops::Bound,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use precast_protocol::Uri;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use crate::base::{Error, Result};

const MAX_SUBSCRIBERS: usize = 16_384;
/// As on the Go reference server. A longer list is cut.
pub(super) const MAX_PREFIXES: usize = 3000;
const MAX_PREFIX_BYTES: usize = 2048;
/// Some thousands of events. A subscriber that falls further behind is disconnected, and holds up nobody.
const MAX_QUEUED_BYTES: usize = 4 << 20;

type QueuedEvent = (Arc<str>, OwnedSemaphorePermit);

#[derive(Clone)]
pub(super) struct Subscribers(Arc<Mutex<Index>>);

#[derive(Default)]
struct Index {
    last_id: u64,
    by_id: HashMap<u64, Subscriber>,
    by_prefix: BTreeMap<Vec<u8>, HashSet<u64>>,
    /// Whether `by_prefix` has any.
    has_listeners: Arc<AtomicBool>,
}

struct Subscriber {
    prefixes: BTreeSet<String>,
    queue: mpsc::UnboundedSender<QueuedEvent>,
    room: Arc<Semaphore>,
    is_server: bool,
}

/// One subscriber's end of its queue. Dropping it takes the subscriber off the index.
pub(super) struct Inbox {
    id: u64,
    subscribers: Subscribers,
    queue: mpsc::UnboundedReceiver<QueuedEvent>,
}

impl Subscribers {
    pub(super) fn new(has_listeners: Arc<AtomicBool>) -> Self {
        Self(Arc::new(Mutex::new(Index { has_listeners, ..Index::default() })))
    }

    pub(super) fn join(&self, is_server: bool) -> Result<Inbox> {
        let mut index = self.lock();
        if index.by_id.len() >= MAX_SUBSCRIBERS {
            return Err(Error::Refused(format!(
                "this server has {MAX_SUBSCRIBERS} subscribers already; try later"
            )));
        }
        index.last_id += 1;
        let (id, (sender, queue)) = (index.last_id, mpsc::unbounded_channel());
        index.by_id.insert(
            id,
            Subscriber {
                prefixes: BTreeSet::new(),
                queue: sender,
                room: Arc::new(Semaphore::new(MAX_QUEUED_BYTES)),
                is_server,
            },
        );
        Ok(Inbox { id, subscribers: self.clone(), queue })
    }

    pub(super) fn count(&self) -> usize {
        self.lock().by_id.len()
    }

    pub(super) fn are_present(&self) -> bool {
        !self.lock().by_prefix.is_empty()
    }

    pub(super) fn has_any(&self, source: &str) -> bool {
        self.lock().matching(source).next().is_some()
    }

    /// Queues an event once for each subscriber that has a prefix of `source`.
    pub(super) fn send(&self, source: &str, event: &Arc<str>, is_relayed: bool) {
        let mut index = self.lock();
        for id in index.matching(source).flatten().copied().collect::<HashSet<u64>>() {
            let Subscriber { queue, room, is_server, .. } = &index.by_id[&id];
            if is_relayed && *is_server {
                continue;
            }
            let room = room.clone().try_acquire_many_owned(event.len() as u32).ok();
            if room.and_then(|room| queue.send((event.clone(), room)).ok()).is_none() {
                index.remove(id);
            }
        }
    }

    pub(super) fn disconnect_all(&self) {
        let mut index = self.lock();
        index.by_id.clear();
        index.by_prefix.clear();
        index.has_listeners.store(false, Relaxed);
    }

    fn lock(&self) -> MutexGuard<'_, Index> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Index {
    /// The subscribers of each prefix of `source`. The greatest key up to a text is either a prefix of it, or
    /// shows how much of the text no prefix can have.
    fn matching<'a>(&'a self, source: &'a str) -> impl Iterator<Item = &'a HashSet<u64>> {
        let mut rest = source.as_bytes();
        std::iter::from_fn(move || {
            loop {
                let (prefix, ids) =
                    self.by_prefix.range::<[u8], _>((Bound::Unbounded, Bound::Included(rest))).next_back()?;
                let shared = prefix.iter().zip(rest).take_while(|(left, right)| left == right).count();
                if shared == prefix.len() {
                    rest = &rest[..shared - 1];
                    return Some(ids);
                }
                rest = &rest[..shared];
            }
        })
    }

    fn set_prefixes(&mut self, id: u64, prefixes: BTreeSet<String>) {
        let Some(subscriber) = self.by_id.get_mut(&id) else { return };
        for dropped in subscriber.prefixes.difference(&prefixes).map(String::as_bytes) {
            if self.by_prefix.get_mut(dropped).is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
                self.by_prefix.remove(dropped);
            }
        }
        for added in prefixes.difference(&subscriber.prefixes) {
            self.by_prefix.entry(added.as_bytes().into()).or_default().insert(id);
        }
        subscriber.prefixes = prefixes;
        self.has_listeners.store(!self.by_prefix.is_empty(), Relaxed);
    }

    fn remove(&mut self, id: u64) {
        self.set_prefixes(id, BTreeSet::new());
        self.by_id.remove(&id);
    }
}

impl Inbox {
    /// Replaces the list, and gives what is on it now. A prefix with no owner is ignored (§3.1).
    pub(super) fn listen<'a>(&self, prefixes: impl IntoIterator<Item = &'a str>) -> BTreeSet<String> {
        let is_valid = |prefix: &&str| prefix.len() <= MAX_PREFIX_BYTES && prefix.parse::<Uri>().is_ok();
        let prefixes: BTreeSet<String> =
            prefixes.into_iter().filter(is_valid).take(MAX_PREFIXES).map(str::to_owned).collect();
        self.subscribers.lock().set_prefixes(self.id, prefixes.clone());
        prefixes
    }

    /// The next event's JSON, or `None` once events have been missed.
    pub(super) async fn next(&mut self) -> Option<Arc<str>> {
        self.queue.recv().await.map(|(event, _)| event)
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        self.subscribers.lock().remove(self.id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_is_queued_once_for_each_subscriber_with_a_prefix_of_its_source() {
        let has_listeners = Arc::new(AtomicBool::new(false));
        let subscribers = Subscribers::new(has_listeners.clone());
        let lists = [
            &["cckv://a.test/t", "cckv://a.test/t/"][..],
            &["cckv://a.test/t/0", "cckv://a.test/u"],
            &["cckv://a.test"],
        ];
        let inboxes = lists.map(|prefixes| {
            let inbox = subscribers.join(false).unwrap();
            inbox.listen(prefixes.iter().copied());
            inbox
        });
        subscribers.send("cckv://a.test/t/1", &"event".into(), false);
        assert_eq!(inboxes.each_ref().map(|inbox| inbox.queue.len()), [1, 0, 1]);

        assert!(has_listeners.load(Relaxed));
        drop(inboxes);
        assert!(!has_listeners.load(Relaxed));
    }

    #[test]
    fn a_subscriber_that_falls_too_far_behind_is_dropped() {
        let subscribers = Subscribers::new(Arc::default());
        let inbox = subscribers.join(false).unwrap();
        inbox.listen(["cckv://a.test"]);
        let event = "x".repeat(MAX_QUEUED_BYTES / 2 + 1).into();
        (0..2).for_each(|_| subscribers.send("cckv://a.test/1", &event, false));
        assert_eq!(subscribers.count(), 0);
    }
}
