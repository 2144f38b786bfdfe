//! The operator's tools against abuse: reports, tags and blocks, take-downs and hiding.

mod collection;
mod report_details;
mod reports;
mod tags;
mod takedowns;
mod visibility;

pub use report_details::{ReportDetails, ReportedDocument};
pub use reports::Reports;
pub use tags::Tags;
pub use takedowns::{Takedown, Takedowns};
pub(crate) use visibility::SweepWorker;
