//! Reading and writing the store: views, the writer, typed tables, the change feed and jobs.
//!
//! It knows nothing of policies or of any feature. Those plug in as a [`Read`], a [`Mutation`], a [`Table`] or a
//! [`JobHandler`].

mod announcement;
mod author_stats;
mod change_feed;
mod changes;
mod closed_snapshot;
mod database;
mod deferred_checks;
mod footprint;
mod jobs;
mod masked_snapshot;
mod mutation;
mod namespaces;
mod pending_removals;
mod record_history;
mod recording_snapshot;
mod retirements;
mod revision_cache;
mod revisions;
mod run;
mod run_queue;
mod shared_tables;
mod stored_uri;
mod table;
mod transaction;
mod view;
mod wakeups;
mod writer;

pub(crate) use announcement::Announcement;
pub(crate) use author_stats::{AUTHOR_STATS, AuthorStats, BY_JOINING, CountLog, WRITTEN_ELSEWHERE};
pub use change_feed::ChangeFeed;
pub(crate) use change_feed::RETENTION as FEED_RETENTION;
pub use changes::{Change, ChangeSet};
pub(crate) use changes::{last_position, namespace_id, row_fingerprint};
pub(crate) use database::Database;
pub(crate) use deferred_checks::debug_assert_not_on_writer;
pub(crate) use footprint::footprint_changes;
pub(crate) use jobs::{
    JOBS, Job, JobHandler, JobKey, JobKind, JobOutcome, JobTables, QueueState, start_scheduler,
};
pub(crate) use mutation::{Mutation, Outcome, Plan};
pub(crate) use namespaces::{FindHome, Home};
pub(crate) use pending_removals::{PENDING_REMOVALS, PendingRemoval, RemovalScope, is_withdrawable};
pub(crate) use record_history::{EDITS, TimelineId, policies_fingerprint, policy_changed, timeline_id};
pub(crate) use retirements::{Retirement, RetirementNumber, retirements_after};
pub(crate) use revision_cache::{RevisionCache, SingleValueCache};
pub use revisions::Revision;
pub(crate) use revisions::{Dependencies, RevisionTracker};
pub(crate) use shared_tables::{
    ACCOUNTS, Account, CLOSED_ACCOUNTS, ClosedAccount, HIDDEN_ID, MAX_POLICY_COPIES, MAX_SERVERS,
    MAX_TIMELINE_POLICY_COPIES, POLICY_COPIES, RESTORED_AT, SERVER_DOMAINS, SERVERS, SETTINGS,
    TIMELINE_POLICY_COPIES, WITHDRAWN_KEPT_FOR,
};
pub(crate) use table::Table;
pub(crate) use view::{Read, View, signed_document};
