//! Background jobs other than deliveries, as the operator sees them.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Map, Value};

use super::administration::Administration;
use crate::{
    base::Result,
    engine::{JOBS, JobKind},
};

/// The jobs of one kind.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct JobSummary {
    /// Such as `push` or `cleanup`.
    pub kind: String,
    /// How many are waiting or running.
    pub waiting: usize,
    /// How many have been given up in the last 30 days.
    pub given_up: usize,
    /// Why one of them has failed.
    pub error: Option<String>,
}

impl Administration {
    /// Each kind that has any.
    pub async fn jobs(&self) -> Result<Vec<JobSummary>> {
        let mut kinds = BTreeMap::<String, JobSummary>::new();
        for (table, is_given_up) in [(&JOBS.pending, false), (&JOBS.given_up, true)] {
            let add = |key: &str, text: String| {
                let kind = key.split('/').next().unwrap_or_default();
                let summary = kinds
                    .entry(kind.into())
                    .or_insert_with(|| JobSummary { kind: kind.into(), ..JobSummary::default() });
                *if is_given_up { &mut summary.given_up } else { &mut summary.waiting } += 1;
                let job: Value = serde_json::from_str(&text).unwrap_or_default();
                summary.error = job["error"].as_str().map(str::to_owned).or(summary.error.take());
            };
            self.database.for_each_row(table, "", add).await?;
        }
        Ok(kinds.into_values().collect())
    }

    /// Says how many given-up jobs it has brought back.
    pub(super) async fn retry_jobs(&self) -> Result<usize> {
        let mut revived = 0;
        // A push that has failed is no news any more. And the bytes of an upload that is under way have a job that is not due.
        for name in ["cleanup", "erasure", "hiding"] {
            revived += JobKind::<Map<String, Value>>::new(name).retry(&self.database, None).await?;
        }
        Ok(revived
            + JobKind::<Map<String, Value>>::new("files")
                .requeue_given_up(&self.database, None, |_| true)
                .await?)
    }
}
