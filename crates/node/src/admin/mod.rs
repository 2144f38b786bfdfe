//! What operators and moderators do and see, from the command line or the dashboard. It is the one layer that combines features.

mod action;
mod administration;
mod audit;
mod backups;
mod jobs;
mod overview;
mod perform;
mod sessions;
mod user_details;

pub use action::{Action, Actor, AdminRole, Done, QuotaKind};
pub use administration::Administration;
pub use audit::AuditEntry;
pub use backups::BackupState;
pub use jobs::JobSummary;
pub use overview::{DailyFigures, Overview};
pub use sessions::{SESSION_LIFETIME, Session, form_token};
pub use user_details::{UserDetails, UserPage};
