//! Figures for Prometheus. No label comes from a client, so their number is fixed.

use std::time::Duration;

use axum::http::StatusCode;
use precast_node::{BackupState, EventFeedState, State};
use prometheus_client::{
    encoding::{EncodeLabelSet, text::encode},
    metrics::{
        counter::ConstCounter,
        family::Family,
        gauge::ConstGauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

pub(crate) const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) struct Metrics {
    requests: Family<Labels, Histogram>,
    batches: Histogram,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Labels {
    route: &'static str,
    status: u16,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            requests: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.000_25, 2.0, 16))),
            batches: Histogram::new(exponential_buckets(1.0, 4.0, 6)),
        }
    }
}

impl Metrics {
    pub(crate) fn count_request(&self, route: &'static str, status: StatusCode, took: Duration) {
        self.requests.get_or_create(&Labels { route, status: status.as_u16() }).observe(took.as_secs_f64());
    }

    pub(crate) fn count_batch(&self, parts: usize) {
        self.batches.observe(parts as f64);
    }

    /// Without `state`, as when the store is away, its figures are left out.
    pub(crate) fn render(
        &self,
        connections: usize,
        held_bytes: usize,
        state: Option<State>,
        backups: Option<BackupState>,
        event_feed: Option<EventFeedState>,
    ) -> String {
        let mut registry = Registry::with_prefix("precast");
        registry.register(
            "request_duration_seconds",
            "The time until an answer begins",
            self.requests.clone(),
        );
        registry.register("batch_parts", "The parts of a batch", self.batches.clone());
        let mut gauges = vec![
            ("connections", "Open connections, realtime sockets included", connections as u64),
            ("held_bytes", "Memory in bodies that are under way", held_bytes as u64),
        ];
        if let Some(state) = state {
            registry.register(
                "policy_refusals",
                "Decisions that a policy refused",
                ConstCounter::new(state.refusals),
            );
            gauges.extend([
                ("realtime_sockets", "Open realtime sockets", state.subscribers),
                ("outbox_backlog", "Deliveries that are owed to peers", state.backlog),
                ("outbox_given_up", "Deliveries that were given up in the last 30 days", state.given_up),
                ("jobs_backlog", "Other background jobs that are waiting or running", state.jobs),
                ("jobs_given_up", "Other jobs that were given up in the last 30 days", state.jobs_given_up),
                ("store_bytes", "The store's size on disk", state.store_bytes),
            ]);
        }
        if let Some(backups) = backups {
            let succeeded_at = backups.succeeded_at().map_or(0, |time| time.unix_seconds() as u64);
            gauges.extend([
                (
                    "backup_success_timestamp_seconds",
                    "When the last good scheduled backup began, or 0",
                    succeeded_at,
                ),
                (
                    "backup_failing",
                    "1 if the last scheduled backup has failed",
                    backups.error.is_some().into(),
                ),
            ]);
        }
        if let Some(feed) = event_feed {
            gauges.extend([
                ("event_feed_backlog", "Changes that have not been published to Redis yet", feed.backlog),
                ("event_feed_failing", "1 if Redis does not take them", feed.error.is_some().into()),
            ]);
        }
        for (name, help, value) in gauges {
            registry.register(name, help, ConstGauge::new(value as i64));
        }
        let mut text = String::new();
        encode(&mut text, &registry).expect("a String takes any write");
        text
    }
}
