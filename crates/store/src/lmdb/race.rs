//! Answers a listing by whichever of several plans is quickest, without knowing beforehand which that is.
//!
//! A plan is a set of walks over indexes that between them meet every match. The plans take turns and share
//! what they find, and the first to run out of walks ends the race, so a page costs a small multiple of its
//! best plan. A walk remembers where it stopped and holds no cursor between turns, which lets a long search
//! give way to other requests and end when its client leaves.

use std::{cmp::Ordering, collections::VecDeque};

use precast_protocol::Order;

use super::{reader::Reader, snapshot::LmdbSnapshot};
use crate::Result;

/// What a descent from the root of a table costs, in steps along an index.
pub(super) const SEEK_STEPS: usize = 16;

/// A walk pauses after this many steps. That is enough for a full page.
pub(super) const PAUSE_STEPS: usize = 256;

/// Other tasks get the thread after this many rounds, which is a fraction of a millisecond.
const ROUNDS_BETWEEN_YIELDS: usize = 4;

pub(super) type Plan<W> = VecDeque<W>;

pub(super) trait Search: Send {
    type Walk: Send;

    /// Follows `walk` for about [`PAUSE_STEPS`], adds what remains of it to `plan`, and returns the steps.
    fn advance(&mut self, reader: Reader<'_>, walk: Self::Walk, plan: &mut Plan<Self::Walk>)
    -> Result<usize>;
}

/// Gives each plan a turn, in order, until one is complete.
pub(super) async fn race<S: Search>(
    snapshot: &mut LmdbSnapshot<'_>,
    search: &mut S,
    mut plans: Vec<Plan<S::Walk>>,
) -> Result<()> {
    loop {
        for _ in 0..ROUNDS_BETWEEN_YIELDS {
            for plan in &mut plans {
                let mut steps = 0;
                while steps < 2 * PAUSE_STEPS
                    && let Some(walk) = plan.pop_front()
                {
                    steps += search.advance(snapshot.reader(), walk, plan)?;
                }
                if plan.is_empty() {
                    return Ok(());
                }
            }
        }
        tokio::task::yield_now().await;
    }
}

/// The first `limit` matches in a listing's order, of those found so far.
pub(super) struct Best<K, V> {
    /// In the listing's order. Most walks find them in that order, so each goes to the end.
    found: Vec<(K, V)>,
    order: Order,
    limit: usize,
}

impl<K: Ord, V> Best<K, V> {
    pub(super) fn new(order: Order, limit: usize) -> Self {
        Self { found: Vec::with_capacity(limit.min(PAUSE_STEPS)), order, limit }
    }

    /// Whether a match at `rank` could still get onto the page.
    pub(super) fn has_room_for(&self, rank: &K) -> bool {
        self.found.len() < self.limit
            || self.found.last().is_some_and(|(last, _)| self.compare(rank, last).is_lt())
    }

    pub(super) fn offer(&mut self, rank: K, value: V) {
        let place = match self.found.last() {
            Some((last, _)) if self.compare(last, &rank).is_lt() => Err(self.found.len()),
            _ => self.found.binary_search_by(|(held, _)| self.compare(held, &rank)),
        };
        if let Err(free) = place {
            self.found.insert(free, (rank, value));
            self.found.truncate(self.limit);
        }
    }

    pub(super) fn into_page(self) -> Vec<(K, V)> {
        self.found
    }

    fn compare(&self, left: &K, right: &K) -> Ordering {
        if self.order == Order::Asc { left.cmp(right) } else { right.cmp(left) }
    }
}

/// What is left of a range when a walk in `order` has come to `next`.
pub(super) fn remaining<T>((first, last): (T, T), next: T, order: Order) -> (T, T) {
    match order {
        Order::Asc => (next, last),
        Order::Desc => (first, next),
    }
}
