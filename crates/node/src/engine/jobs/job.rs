//! Jobs and queues as they are stored. This JSON is part of the store's format.

use std::time::Duration;

use precast_protocol::Time;
use serde::{Deserialize, Serialize};

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_hours(1);
const MAX_RETRY_AFTER: Duration = Duration::from_hours(24);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Job<W> {
    /// Tells it from others that are due at the same time.
    pub(super) id: String,
    #[serde(flatten)]
    pub(crate) work: W,
    /// If it fails after this, it is given up.
    pub(crate) expires_at_nanos: i64,
    pub(super) attempts: u32,
    /// Why the last attempt failed.
    pub(crate) error: Option<String>,
}

impl<W> Job<W> {
    /// `id` only has to differ from that of a job that is due at the same time in the same queue.
    pub(crate) fn new(id: String, work: W, expires_at: Time) -> Self {
        Self { id, work, expires_at_nanos: expires_at.unix_nanos(), attempts: 0, error: None }
    }

    pub(crate) fn has_expired(&self, now: Time) -> bool {
        now.unix_nanos() > self.expires_at_nanos
    }
}

/// A job's row key. It sorts by queue and then by time: when the job is due, or when it was given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct JobKey<'a> {
    /// It has no space.
    pub(crate) queue: &'a str,
    pub(crate) time: Time,
    pub(super) id: &'a str,
}

impl<'a> JobKey<'a> {
    pub(super) fn parse(key: &'a str) -> Self {
        let mut fields = key.splitn(3, ' ');
        let [queue, nanos, id] = [(); 3].map(|()| fields.next().unwrap_or_default());
        Self { queue, time: Time::from_unix_nanos(nanos.parse().unwrap_or(0)), id }
    }

    pub(super) fn encode(self) -> String {
        format!("{} {:019} {}", self.queue, self.time.unix_nanos(), self.id)
    }
}

/// How work on a queue has gone.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct QueueState {
    /// How often in a row it has been paused.
    pub(crate) failures: u32,
    pub(crate) paused_until_nanos: i64,
    pub(crate) error: Option<String>,
    #[serde(rename = "deliveredAtNanos")]
    pub(crate) succeeded_at_nanos: Option<i64>,
    /// 0 until a job has been tried.
    pub(crate) updated_at_nanos: i64,
    /// How often the operator has asked for a retry. A worker notices by this that one came during its attempt.
    #[serde(default)]
    pub(super) retries: u32,
    /// Whether the other side has asked for the pause, which no sign of life then ends.
    #[serde(default)]
    pub(super) is_pause_asked_for: bool,
    /// When a sign of life last ended a pause.
    #[serde(default)]
    pub(super) resumed_at_nanos: i64,
}

impl QueueState {
    /// A state that does not parse is started anew, since it must not stop its queue.
    pub(super) fn parse(text: &str) -> Self {
        let parsed = serde_json::from_str(text);
        parsed
            .inspect_err(|error| tracing::warn!(%error, "a queue's state does not parse"))
            .unwrap_or_default()
    }

    /// When the job with this row key may run.
    pub(super) fn due(&self, key: &str) -> Time {
        JobKey::parse(key).time.max(Time::from_unix_nanos(self.paused_until_nanos))
    }
}

/// `asked` is how long the other side has asked us to wait.
pub(super) fn backoff(earlier_failures: u32, asked: Option<Duration>) -> Duration {
    let own = MAX_BACKOFF.min(FIRST_BACKOFF * (1 << earlier_failures.min(12)));
    own.max(asked.unwrap_or_default().min(MAX_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_round_trip_and_sort_by_queue_and_then_by_time() {
        let key = |queue, nanos| JobKey { queue, time: Time::from_unix_nanos(nanos), id: "an id" };
        let keys = [key("a.test", 9), key("a.test", 10), key("a.test.b", 1)];
        assert!(keys.map(JobKey::encode).is_sorted());
        assert_eq!(JobKey::parse(&keys[1].encode()), keys[1]);
    }

    #[test]
    fn the_backoff_doubles_up_to_an_hour_and_obeys_a_request_up_to_a_day() {
        assert_eq!([0, 3, 40].map(|failures| backoff(failures, None).as_secs()), [1, 8, 3600]);
        assert_eq!(
            [0, 90, 1 << 40].map(|asked| backoff(1, Some(Duration::from_secs(asked))).as_secs()),
            [2, 90, 86_400]
        );
    }
}
