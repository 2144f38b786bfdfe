//! Supervises background tasks: one that panics is logged, reported and started again.

use std::{
    collections::BTreeMap,
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use futures_util::FutureExt;
use tokio::time::{Instant, sleep};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

use super::error::Result;

const FIRST_RESTART_DELAY: Duration = Duration::from_secs(1);

/// Also the longest delay. A task counts as failing until it has run for this long again.
const RECOVERY_TIME: Duration = Duration::from_secs(30);

/// The background tasks of one server.
#[derive(Clone, Default)]
pub struct Tasks {
    tracker: TaskTracker,
    stopping: CancellationToken,
    /// Until when each task that has panicked counts as failing.
    failures: Arc<Mutex<BTreeMap<&'static str, Instant>>>,
}

impl Tasks {
    /// Runs `task` until it returns or the server stops, and again whenever it panics.
    ///
    /// It is dropped at an `await` when the server stops, so it has to be safe to kill.
    pub fn spawn<F>(&self, name: &'static str, task: impl Fn() -> F + Send + 'static)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let failures = self.failures.clone();
        let supervised = async move {
            let mut delay = FIRST_RESTART_DELAY;
            loop {
                let (began, run) = (Instant::now(), task());
                if AssertUnwindSafe(run).catch_unwind().await.is_ok() {
                    return;
                }
                if began.elapsed() > RECOVERY_TIME {
                    delay = FIRST_RESTART_DELAY;
                }
                tracing::error!(task = name, restart_in = ?delay, "background task panicked");
                let recovered_at = Instant::now() + delay + RECOVERY_TIME;
                failures.lock().unwrap_or_else(PoisonError::into_inner).insert(name, recovered_at);
                sleep(delay).await;
                delay = RECOVERY_TIME.min(2 * delay);
            }
        };
        self.tracker.spawn(self.stopping.clone().run_until_cancelled_owned(supervised));
    }

    /// Runs `work` now, and then again `interval` after each end. A failure is logged under `name`.
    pub(crate) fn repeat<F>(
        &self,
        name: &'static str,
        interval: Duration,
        work: impl Fn() -> F + Clone + Send + 'static,
    ) where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.spawn(name, move || {
            let work = work.clone();
            async move {
                loop {
                    work().await.unwrap_or_else(|error| error.log(&format!("{name} has failed")));
                    sleep(interval).await;
                }
            }
        });
    }

    /// The names of the tasks that have panicked lately.
    pub fn failing(&self) -> Vec<&'static str> {
        let failures = self.failures.lock().unwrap_or_else(PoisonError::into_inner);
        failures.iter().filter(|(_, until)| **until > Instant::now()).map(|(name, _)| *name).collect()
    }

    /// Ends every task, and waits until they are gone.
    pub(crate) async fn stop(&self) {
        self.stopping.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }

    /// Ends every task when the result is dropped.
    pub(crate) fn stop_on_drop(&self) -> DropGuard {
        self.stopping.clone().drop_guard()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_task_that_panics_is_restarted_and_reported_until_it_has_recovered() {
        let (tasks, starts) = (Tasks::default(), Arc::new(AtomicUsize::new(0)));
        let counter = starts.clone();
        tasks.spawn("flaky", move || {
            let start = counter.fetch_add(1, SeqCst);
            async move {
                assert!(start >= 2, "on purpose");
                std::future::pending().await
            }
        });
        sleep(Duration::from_secs(10)).await;
        assert_eq!((starts.load(SeqCst), tasks.failing()), (3, vec!["flaky"]));
        sleep(RECOVERY_TIME).await;
        assert!(tasks.failing().is_empty());

        tasks.stop().await;
        assert_eq!(Arc::strong_count(&starts), 1);
    }
}
