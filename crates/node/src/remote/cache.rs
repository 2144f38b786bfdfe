//! Caches what other hosts have answered, failures too. However many requests come, a host is asked each
//! question once while its answer is fresh.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use moka::sync::Cache;
use precast_protocol::{Host, Time};

use super::fetch_key::{Answer, FAILURE_KNOWN_FOR, FetchKey, weigh};
use crate::base::Error;

const MAX_REMEMBERED_BYTES: u64 = 32 << 20;

pub(crate) struct FetchCache(Cache<FetchKey, Arc<Cached>, foldhash::quality::RandomState>);

struct Cached {
    answer: Answer,
    due: Time,
    /// Until then, somebody has been told to fetch it again.
    claimed_nanos: AtomicI64,
    /// How many fetches in a row have failed.
    failures: u32,
}

impl Default for FetchCache {
    fn default() -> Self {
        let weigh = |key: &FetchKey, cached: &Arc<Cached>| weigh(key, &cached.answer) as u32;
        Self(
            Cache::builder()
                .weigher(weigh)
                .max_capacity(MAX_REMEMBERED_BYTES)
                .build_with_hasher(Default::default()),
        )
    }
}

impl FetchCache {
    /// An answer that may be used, and whether this caller is to have it fetched again.
    pub(super) fn get(&self, key: &FetchKey, now: Time) -> Option<(Answer, bool)> {
        let cached = self.0.get(key)?;
        let usable_when_stale_for = key.usable_when_stale_for(cached.answer.is_err());
        let claim =
            |claimed: i64| (claimed <= now.unix_nanos()).then(|| (now + FAILURE_KNOWN_FOR).unix_nanos());
        let is_usable = now < cached.due + usable_when_stale_for || usable_when_stale_for == Duration::MAX;
        is_usable.then(|| {
            (
                cached.answer.clone(),
                now >= cached.due && cached.claimed_nanos.fetch_update(Relaxed, Relaxed, claim).is_ok(),
            )
        })
    }

    pub(super) fn has(&self, key: &FetchKey) -> bool {
        self.0.contains_key(key)
    }

    /// Whether a host has shown itself to be a server on our layer.
    pub(crate) fn is_known_server(&self, peer: &Host) -> bool {
        self.0.get(&FetchKey::Server(peer.clone())).is_some_and(|cached| cached.answer.is_ok())
    }

    pub(super) fn forget_failure(&self, key: &FetchKey) {
        if self.0.get(key).is_some_and(|cached| cached.answer.is_err()) {
            self.forget(key);
        }
    }

    pub(super) fn forget(&self, key: &FetchKey) {
        self.0.invalidate(key);
    }

    /// Remembers a copy from the store, of unknown age.
    pub(super) fn restore(&self, key: &FetchKey, answer: Answer) {
        self.insert(key, answer, Time::from_unix_nanos(0), 0);
    }

    /// Remembers a fetch's outcome, and gives what counts from now on.
    pub(super) fn record(&self, key: &FetchKey, fetched: Answer, now: Time) -> Answer {
        let previous = self.0.get(key);
        let (lasts, failures) = match (&fetched, previous.as_ref().map_or(0, |cached| cached.failures)) {
            (Ok(_), _) => (key.fresh_for(now), 0),
            (Err(_), earlier) => (key.failure_known_for(earlier), earlier.saturating_add(1)),
        };
        let is_outage = matches!(fetched, Err(Error::Unavailable(_))) && key.outlasts_outage();
        let answer = previous
            .filter(|cached| is_outage && cached.answer.is_ok())
            .map_or(fetched, |cached| cached.answer.clone());
        self.insert(key, answer.clone(), now + lasts, failures);
        answer
    }

    fn insert(&self, key: &FetchKey, answer: Answer, due: Time, failures: u32) {
        self.0.insert(key.clone(), Arc::new(Cached { answer, due, claimed_nanos: 0.into(), failures }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::remote::fetch_key::{Found, Question};

    fn key(question: Question) -> FetchKey {
        FetchKey::At("a.test".parse().unwrap(), "cckv://a.test/k".into(), question)
    }

    fn at(seconds: i64) -> Time {
        Time::from_unix_nanos(seconds * 1_000_000_000)
    }

    #[test]
    fn a_stale_answer_is_used_for_a_while_and_only_one_caller_refreshes_it() {
        let (cache, key) = (FetchCache::default(), key(Question::Destination));
        assert!(cache.record(&key, Ok(Found::Destination("{}".into())), at(0)).is_ok());
        let is_due = |seconds| cache.get(&key, at(seconds)).map(|(_, is_due)| is_due);
        assert_eq!(
            [is_due(59), is_due(61), is_due(62), is_due(121)],
            [Some(false), Some(true), Some(false), None]
        );
    }

    #[test]
    fn a_policy_outlasts_an_outage_and_an_entity_does_not() {
        for (question, is_kept) in [(Question::Destination, true), (Question::Entity, false)] {
            let (cache, key) = (FetchCache::default(), key(question));
            assert!(cache.record(&key, Ok(Found::Entity), at(0)).is_ok());
            assert_eq!(cache.record(&key, Err(Error::Unavailable(String::new())), at(1)).is_ok(), is_kept);
        }
    }
}
