//! Removals that are too large for one transaction.
//!
//! Closing a large account, or deleting a post with many likes, would hold up all other writes for seconds. So the
//! transaction only records the removal here, and a job carries it out in steps. Until then, readers get a snapshot that
//! hides what is still to go. Writers see the store as it is.

use std::{collections::HashMap, sync::Arc};

use precast_protocol::{Cdid, key};
use precast_store::{Entry, Role, Snapshot, Status};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{shared_tables::PENDING_REMOVALS_ID, table::Table};
use crate::base::Result;

pub(crate) const PENDING_REMOVALS: Table<PendingRemoval> =
    Table::json(PENDING_REMOVALS_ID.0, "pending removals");

const ROWS_PER_READ: usize = 256;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PendingRemoval {
    pub(crate) scope: RemovalScope,
    /// False for a delete.
    pub(crate) is_withdrawal: bool,
    /// Whether the documents' References in timelines go too.
    pub(crate) removes_references: bool,
    /// Who asked for it, as policies see that.
    pub(crate) requester: Value,
    /// Where the next step starts in a namespace's log.
    pub(crate) next_nanos: i64,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum RemovalScope {
    /// All that a CCID holds, but for its Entity Documents and its deletes.
    Namespace(String),
    /// The associations of the record that was at a key.
    Associations(String),
}

impl PendingRemoval {
    /// What its documents become.
    pub(crate) fn status(&self) -> Status {
        if self.is_withdrawal { Status::Withdrawn } else { Status::Deleted }
    }
}

impl RemovalScope {
    /// The namespace that its documents are in.
    pub(crate) fn owner(&self) -> &str {
        match self {
            Self::Namespace(ccid) => ccid,
            Self::Associations(target) => key::owner(target),
        }
    }

    /// A hash, since a record's key can be longer than a row's.
    pub(crate) fn row_key(&self) -> String {
        let (Self::Namespace(subject) | Self::Associations(subject)) = self;
        Cdid::hash_based(subject)
    }
}

/// Whether withdrawing a namespace takes this entry of it.
pub(crate) fn is_withdrawable(entry: &Entry) -> bool {
    entry.is_held() && !matches!(entry.role, Role::Entity(_) | Role::Delete { .. })
}

/// All that is pending in one snapshot.
#[derive(Default)]
pub(super) struct PendingRemovals {
    pub(super) by_namespace: HashMap<String, PendingRemoval>,
    pub(super) by_target: HashMap<String, PendingRemoval>,
}

/// `None` if there are none, as nearly always.
pub(super) async fn load_pending_removals(
    snapshot: &mut dyn Snapshot,
) -> Result<Option<Arc<PendingRemovals>>> {
    let (mut pending, mut after) = (PendingRemovals::default(), String::new());
    loop {
        let rows = PENDING_REMOVALS.page(snapshot, &after, ROWS_PER_READ).await?;
        let is_last_page = rows.len() < ROWS_PER_READ;
        for (key, removal) in rows {
            match removal.scope.clone() {
                RemovalScope::Namespace(ccid) => pending.by_namespace.insert(ccid, removal),
                RemovalScope::Associations(target) => pending.by_target.insert(target, removal),
            };
            after = key;
        }
        if is_last_page {
            return Ok((!after.is_empty()).then(|| Arc::new(pending)));
        }
    }
}
