//! One folder for each feature, with its state, tables, jobs and writes. No feature imports another.

mod accounts;
mod changes;
mod check;
mod gc;
mod moderation;
mod monitoring;
mod peers;
mod repository;
mod search;
mod startup;
mod takeover;

pub use accounts::{Accounts, Invite, User, invite};
pub use changes::{Changes, ChangesPage, ChangesRequest, Waiter};
pub use check::{CheckStage, Checker, Findings};
pub use gc::GarbageCollector;
pub use moderation::{Reports, Tags};
pub use monitoring::{Monitoring, State};
pub use peers::{GivenUp, PeerReport, Peers};
pub use repository::{Exporter, ImportFailure, Importer};
pub use search::{Search, SearchOutput, Searcher};
pub use startup::StoredSettings;
pub use takeover::{Pass, Takeover, TakeoverSummary};
