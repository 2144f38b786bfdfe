//! One folder for each feature, with its state, tables, jobs and writes. No feature imports another.

mod accounts;
mod browse;
mod changes;
mod check;
mod event_feed;
mod files;
mod gc;
mod media;
mod moderation;
mod monitoring;
mod peers;
mod push;
mod repository;
mod search;
mod startup;
mod takeover;

pub(crate) use accounts::ErasureWorker;
pub use accounts::{Accounts, Invite, User, invite};
pub use browse::{Browsing, KeyPage, KeyPageRequest};
pub use changes::{Changes, ChangesPage, ChangesRequest, Waiter};
pub use check::{CheckStage, Checker, Findings};
pub(crate) use event_feed::EventFeedPublisher;
pub use event_feed::{EventFeed, EventFeedState};
pub use files::{
    ByteStream, File, FileCursor, FileInventory, FilePage, Files, FolderArchive, NewFile,
    UPLOAD_URL_LIFETIME, Usage,
};
pub(crate) use gc::GarbageCollector;
pub use media::{MAX_PICTURE_BYTES, Picture, Pictures, Resize, Summaries, Summary};
pub(crate) use moderation::SweepWorker;
pub use moderation::{ReportDetails, ReportedDocument, Reports, Tags, Takedown, Takedowns};
pub use monitoring::{Monitoring, State};
pub use peers::{GivenUp, PeerReport, Peers};
pub use push::{Device, PushSubscriptions, VapidKey};
pub(crate) use push::{PushSender, Vapid};
pub use repository::{Exporter, ImportFailure, Importer};
pub use search::{Search, SearchOutput, Searcher};
pub use startup::StoredSettings;
pub use takeover::{Pass, RefusedLine, Takeover, TakeoverSummary};
