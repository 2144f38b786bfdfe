//! Answering reads: query, resolve, associations, acks, timelines and replication. Each is a file of [`Reader`] methods.

mod acks;
mod associations;
mod authors;
mod chunkline;
mod copies;
mod explain;
mod key_range;
mod listing;
mod query;
mod reader;
mod recent;
mod replication;
mod resolve;

pub use acks::Acks;
pub(crate) use associations::count_associations;
pub use associations::{Associations, Counts};
pub use chunkline::CHUNK_SECONDS;
pub use explain::{Question, QuestionActor};
pub use key_range::KeyRange;
pub use listing::{Next, Page, Window};
pub use query::{Query, Selection};
pub use reader::Reader;
pub use resolve::Resolved;
