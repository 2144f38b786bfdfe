//! The operator's tools against abuse: reports, tags and blocks.

mod reports;
mod tags;

pub use reports::Reports;
pub use tags::Tags;
