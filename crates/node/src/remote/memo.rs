//! Remembers what other hosts have answered, failures too. However many requests come, a host is asked each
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

use super::{
    FAILURE_KNOWN_FOR,
    want::{Answer, Want, weigh},
};
use crate::Error;

const MAX_REMEMBERED_BYTES: u64 = 32 << 20;

pub(crate) struct Memo(Cache<Want, Arc<Known>, foldhash::quality::RandomState>);

struct Known {
    answer: Answer,
    due: Time,
    /// Until then, somebody has been told to fetch it again.
    claimed_nanos: AtomicI64,
    /// How many fetches in a row have failed.
    failures: u32,
}

impl Default for Memo {
    fn default() -> Self {
        let weigh = |want: &Want, known: &Arc<Known>| weigh(want, &known.answer) as u32;
        Self(
            Cache::builder()
                .weigher(weigh)
                .max_capacity(MAX_REMEMBERED_BYTES)
                .build_with_hasher(Default::default()),
        )
    }
}

impl Memo {
    /// An answer that may be used, and whether this caller is to have it fetched again.
    pub(super) fn recall(&self, want: &Want, now: Time) -> Option<(Answer, bool)> {
        let known = self.0.get(want)?;
        let grace = want.grace(known.answer.is_err());
        let claim =
            |claimed: i64| (claimed <= now.unix_nanos()).then(|| (now + FAILURE_KNOWN_FOR).unix_nanos());
        let is_usable = now < known.due + grace || grace == Duration::MAX;
        is_usable.then(|| {
            (
                known.answer.clone(),
                now >= known.due && known.claimed_nanos.fetch_update(Relaxed, Relaxed, claim).is_ok(),
            )
        })
    }

    pub(super) fn has(&self, want: &Want) -> bool {
        self.0.contains_key(want)
    }

    /// Whether a host has shown itself to be a server on our layer.
    pub(crate) fn is_familiar(&self, peer: &Host) -> bool {
        self.0.get(&Want::Server(peer.clone())).is_some_and(|known| known.answer.is_ok())
    }

    pub(super) fn forget_failure(&self, want: &Want) {
        if self.0.get(want).is_some_and(|known| known.answer.is_err()) {
            self.forget(want);
        }
    }

    pub(super) fn forget(&self, want: &Want) {
        self.0.invalidate(want);
    }

    /// Remembers a copy from the store, of unknown age.
    pub(super) fn restore(&self, want: &Want, answer: Answer) {
        self.insert(want, answer, Time::from_unix_nanos(0), 0);
    }

    /// Remembers a fetch's outcome, and gives what counts from now on.
    pub(super) fn settle(&self, want: &Want, fetched: Answer, now: Time) -> Answer {
        let previous = self.0.get(want);
        let (lasts, failures) = match (&fetched, previous.as_ref().map_or(0, |known| known.failures)) {
            (Ok(_), _) => (want.fresh_for(now), 0),
            (Err(_), earlier) => (want.failure_known_for(earlier), earlier.saturating_add(1)),
        };
        let is_outage = matches!(fetched, Err(Error::Unavailable(_))) && want.outlasts_outage();
        let answer = previous
            .filter(|known| is_outage && known.answer.is_ok())
            .map_or(fetched, |known| known.answer.clone());
        self.insert(want, answer.clone(), now + lasts, failures);
        answer
    }

    fn insert(&self, want: &Want, answer: Answer, due: Time, failures: u32) {
        self.0.insert(want.clone(), Arc::new(Known { answer, due, claimed_nanos: 0.into(), failures }));
    }
}
