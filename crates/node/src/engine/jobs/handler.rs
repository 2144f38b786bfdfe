//! What a feature implements to have its jobs run.

use std::time::Duration;

use serde::{Serialize, de::DeserializeOwned};

use super::{job::Job, kind::JobKind};
use crate::base::Result;

pub(crate) trait JobHandler: Send + Sync + 'static {
    type Work: Serialize + DeserializeOwned + Clone + Send + Sync + 'static;

    const KIND: JobKind<Self::Work>;

    /// Makes one attempt, which should end within some seconds. An error or a panic counts as [`JobOutcome::Retry`].
    fn run(&self, queue: &str, job: &Job<Self::Work>) -> impl Future<Output = Result<JobOutcome>> + Send;

    /// Called once it is on disk that jobs of this queue have been given up.
    fn after_giving_up(&self, _queue: &str, _reasons: &[String]) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

/// How an attempt has ended. The texts are reasons, and a duration is how long the other side asked us to wait.
#[derive(Clone)]
pub(crate) enum JobOutcome {
    Done,
    /// It has made progress, and is to run again at once.
    Unfinished,
    /// Later changes have made it pointless.
    Obsolete,
    /// It belongs into this queue now.
    Moved(String),
    GiveUp(String),
    /// It failed, and the queue's other jobs may not.
    Retry(String, Option<Duration>),
    /// It failed, and so would the queue's other jobs.
    PauseQueue(String, Option<Duration>),
}
