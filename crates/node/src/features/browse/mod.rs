//! Reads for people who look around: pages of keys that skip what is hidden, and documents from wherever they are.

mod browsing;
mod documents;
mod keys;

pub use browsing::Browsing;
pub use keys::{KeyPage, KeyPageRequest};
