//! The audit log: who did what, when and why.

use std::time::Duration;

use precast_protocol::Time;
use precast_store::Effect;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    action::{Actor, AdminRole},
    administration::Administration,
};
use crate::{base::Result, engine::Table};

/// The keys are `all <id>`, and `<CCID> <id>` for a copy of each entry about that user.
const AUDIT_LOG: Table<AuditEntry> = Table::json(31, "audit log");
const ALL: &str = "all";
const KEPT_FOR: Duration = Duration::from_hours(2 * 366 * 24);

/// One action.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AuditEntry {
    /// A later entry has a lower one.
    pub id: String,
    /// In RFC 3339.
    pub at: String,
    /// The actor's name.
    pub who: String,
    /// The actor's role.
    pub role: AdminRole,
    /// Such as `take down`.
    pub action: String,
    /// What it was done to.
    pub subject: String,
    /// As the actor gave it.
    pub reason: String,
    /// What came of it. `None` if the process ended before that was known.
    pub outcome: Option<String>,
}

impl AuditEntry {
    pub(super) fn new(actor: &Actor, (action, subject): (&str, String), reason: &str, now: Time) -> Self {
        // The UUID orders the entries of one instant, since it never repeats or falls within a process.
        let id = format!("{:019}-{:032x}", i64::MAX - now.unix_nanos(), !Uuid::now_v7().as_u128());
        let (who, role) = (actor.name.clone(), actor.role);
        Self {
            id,
            at: now.to_string(),
            who,
            role,
            action: action.into(),
            subject,
            reason: reason.into(),
            outcome: None,
        }
    }

    pub(super) fn store(&self, about_user: Option<&str>) -> Vec<Effect> {
        [ALL]
            .into_iter()
            .chain(about_user)
            .map(|list| AUDIT_LOG.put(&format!("{list} {}", self.id), self))
            .collect()
    }

    pub(super) fn discard(&self) -> Vec<Effect> {
        vec![AUDIT_LOG.remove(&format!("{ALL} {}", self.id))]
    }
}

impl Administration {
    /// The newest entries that are older than the one with the id `after`: all, or those about one user.
    pub async fn audit_log(&self, user: Option<&str>, after: &str, limit: usize) -> Result<Vec<AuditEntry>> {
        let prefix = format!("{} ", user.unwrap_or(ALL));
        let rows =
            AUDIT_LOG.page_within(&mut *self.database.raw_snapshot().await?, &prefix, after, limit).await?;
        Ok(rows.into_iter().map(|(_, entry)| entry).collect())
    }

    pub(super) async fn trim_audit_log(&self) -> Result<()> {
        let oldest = self.database.now() - KEPT_FOR;
        let is_old = |entry: &AuditEntry| entry.at.parse().is_ok_and(|at: Time| at < oldest);
        let remove_old =
            |key: &str, entry: AuditEntry| Vec::from_iter(is_old(&entry).then(|| AUDIT_LOG.remove(key)));
        self.database.update_rows(&AUDIT_LOG, "", remove_old).await.map(drop)
    }
}
