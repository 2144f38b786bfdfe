//! What a feature implements to have its jobs run.

use std::time::Duration;

use serde::{Serialize, de::DeserializeOwned};

use super::{job::Job, kind::JobKind};
use crate::base::Result;

pub(crate) trait JobHandler: Send + Sync + 'static {
    type Work: Serialize + DeserializeOwned + Clone + Send + Sync + 'static;

    const KIND: JobKind<Self::Work>;

    /// Outcomes are recorded after this many jobs. After a kill those jobs run again.
    const JOBS_PER_WRITE: usize = 32;

    /// Makes one attempt, which should end within some seconds. An error or a panic counts as [`JobOutcome::Retry`].
    fn run(&self, queue: &str, job: &Job<Self::Work>) -> impl Future<Output = Result<JobOutcome>> + Send;

    /// For a handler that gains by running jobs together. It attempts the first of those that are due, and as many of
    /// the next as it likes, and gives an outcome for each.
    fn run_first(
        &self,
        queue: &str,
        due: &[Job<Self::Work>],
    ) -> impl Future<Output = Vec<Result<JobOutcome>>> + Send {
        async { vec![self.run(queue, &due[0]).await] }
    }

    /// Called once it is on disk that jobs of this queue have been given up.
    fn after_giving_up(&self, _queue: &str, _reasons: &[String]) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

/// How an attempt has ended. The texts are reasons, and a duration is how long the other side asked us to wait.
#[derive(Clone)]
pub(crate) enum JobOutcome {
    Done,
    /// It keeps its place, and is to run again at once.
    Unfinished,
    /// Later changes have made it pointless.
    Obsolete,
    /// It belongs into this queue now.
    Moved(String),
    GiveUp(String),
    /// It failed, and the queue's other jobs may not.
    Retry(String, Option<Duration>),
    /// It failed, and so would the queue's other jobs. It steps back behind them, in case it is the cause.
    PauseQueue(String, Option<Duration>),
    /// The same, but it cannot be the cause, and keeps its place.
    HoldQueue(String, Option<Duration>),
}

impl JobOutcome {
    pub(crate) fn stops_queue(&self) -> bool {
        matches!(self, Self::PauseQueue(..) | Self::HoldQueue(..))
    }
}
