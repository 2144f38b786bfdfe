//! Search: the records of a range that match a filter expression or some words.
//!
//! There is no index. Rows are read in the order of a query, passed through the gate and only then tested, so what a
//! requester may not read has no effect on the answer.

mod cost;
mod criteria;
mod expression;
mod outline;
mod pattern;
mod searcher;
mod tokens;
mod words;

pub use searcher::{Search, SearchOutput, Searcher};
