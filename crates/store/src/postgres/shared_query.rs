//! Lets many requests share one query for the revision, which each needs before it may use a cache.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use tokio::sync::Mutex;

use crate::{Error, Result};

type Outcome = std::result::Result<Option<u64>, String>;

#[derive(Default)]
pub(super) struct SharedQuery {
    /// How many have begun.
    begun: AtomicU64,
    /// The number of the last that has ended, and its outcome. It is locked while one runs.
    last: Mutex<Option<(u64, Outcome)>>,
}

impl SharedQuery {
    /// The outcome of a query that has begun since this call did. One from before could miss a commit that the caller knows of.
    pub(super) async fn run(&self, query: impl Future<Output = Result<Option<u64>>>) -> Result<Option<u64>> {
        let earlier = self.begun.load(SeqCst);
        let mut last = self.last.lock().await;
        if let Some((_, outcome)) = last.as_ref().filter(|(number, _)| *number > earlier) {
            // A failure is shared too, or each would wait it out in turn.
            return outcome.clone().map_err(Error::Away);
        }
        let number = self.begun.fetch_add(1, SeqCst) + 1;
        let outcome = query.await;
        *last = Some((number, outcome.as_ref().copied().map_err(ToString::to_string)));
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn those_who_come_during_a_query_share_the_next() {
        let (shared, count) = (SharedQuery::default(), AtomicU64::new(0));
        let ask = || {
            shared.run(async {
                tokio::task::yield_now().await;
                Ok(Some(count.fetch_add(1, SeqCst)))
            })
        };
        let answers = futures_util::future::try_join_all([ask(), ask(), ask()]).await.unwrap();
        assert_eq!(answers, [Some(0), Some(1), Some(1)]);
        assert_eq!(ask().await.unwrap(), Some(2));
    }
}
