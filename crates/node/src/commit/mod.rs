//! Accepting a document (CIP-3).
//!
//! [`Committer`] parses a body into a [`Submission`] and queues it. In the transaction, `dispatch` applies the rules
//! that all kinds share, and then the file of the document's kind decides: `entity`, `record`, `delete`, `association`
//! or `ack`.

mod ack;
mod association;
mod checks;
mod cleanup;
mod cleanup_job;
mod committer;
mod context;
mod copies;
mod decision;
mod delete;
mod delete_target;
mod dispatch;
mod distribution;
mod entity;
mod go_import;
mod hidden_writes;
mod key_slot;
mod peer_limits;
mod precondition;
mod prefetch;
mod proof;
mod propagation;
mod purge;
mod quota;
mod record;
mod reference;
mod remote_deletes;
mod remote_notices;
mod remote_storage;
mod removal;
mod restoration;
mod roles;
mod route;
mod seen_notices;
mod subkey;
mod submission;

pub(crate) use cleanup::{CleanupWorker, finish_withdrawal_first, withdraw_if_moved, withdraw_namespace};
pub use committer::{CommitRequest, Committer};
pub(crate) use decision::{Decision, Remarks};
pub(crate) use delete_target::DeleteTarget;
pub(crate) use entity::decide_entity;
pub(crate) use go_import::DumpedCommit;
pub use precondition::{ExpectedVersion, Precondition};
pub(crate) use prefetch::prefetch;
pub(crate) use proof::address_in;
pub(crate) use purge::{entry_from, policy_holder, purge};
pub(crate) use quota::{check_quota, record_quota};
pub(crate) use remote_deletes::forget_old_remote_deletes;
pub(crate) use removal::references_to;
pub(crate) use roles::{V1_ALIAS_PATH, role_of};
pub(crate) use route::Route;
pub(crate) use submission::{Operation, Submission};
