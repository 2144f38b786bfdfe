//! The tables that several layers read. Every other table is declared by the one feature that uses it.

use std::time::Duration;

use precast_store::TableId;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::table::Table;

/// The server's own values, such as its domain and its certificate.
pub(crate) const SETTINGS: Table<String> = Table::text(TableId::SETTINGS.0, "settings");

/// The numbers of the two tables that change what any read gives: what moderators have hidden, and what is being removed.
pub(crate) const HIDDEN_ID: TableId = TableId(29);
pub(super) const PENDING_REMOVALS_ID: TableId = TableId(17);

/// The setting that says when the store was last restored from a backup.
pub(crate) const RESTORED_AT: &str = "restored at";
/// Who lives here, by CCID.
pub(crate) const ACCOUNTS: Table<Account> = Table::json(1, "accounts");

/// The accounts that have been closed and have not come back, by CCID.
pub(crate) const CLOSED_ACCOUNTS: Table<ClosedAccount> = Table::json(22, "closed accounts");
/// For this long, the owner of a closed account can bring it back as it was.
pub(crate) const WITHDRAWN_KEPT_FOR: Duration = Duration::from_hours(30 * 24);
/// The last good copy of each Policy Document, by URL.
pub(crate) const POLICY_COPIES: Table<String> = Table::text(3, "policy copies");

/// The last known `policy` member of other servers' timelines, by their keys.
pub(crate) const TIMELINE_POLICY_COPIES: Table<String> = Table::text(9, "timeline policy copies");

/// The discovery documents of the home servers of the entities that are held here, by domain.
pub(crate) const SERVERS: Table<String> = Table::text(4, "servers");

/// Those servers' domains, by CSID.
pub(crate) const SERVER_DOMAINS: Table<String> = Table::text(10, "server domains");

/// A whole network uses some dozens. At 64 KiB each these take 256 MiB.
pub(crate) const MAX_POLICY_COPIES: u64 = 4096;

/// One for each timeline on another server that anything here was sent to.
pub(crate) const MAX_TIMELINE_POLICY_COPIES: u64 = 100_000;

/// About half the servers of the largest federated network.
pub(crate) const MAX_SERVERS: u64 = 16_384;

/// What is stored of a resident besides its documents.
#[derive(Serialize, Deserialize)]
pub(crate) struct Account {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) inviter: Option<String>,
    pub(crate) meta: Value,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ClosedAccount {
    pub(crate) closed_at_nanos: i64,
    /// Whether its files are served while its Entity Document names another home.
    pub(crate) keeps_files: bool,
}
