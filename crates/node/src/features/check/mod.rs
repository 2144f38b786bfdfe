//! Verifying a store.

mod checker;

pub use checker::{CheckStage, Checker, Findings};
