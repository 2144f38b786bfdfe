//! Replacing a Go reference server.

mod history;
mod run;

pub use run::{Pass, Takeover, TakeoverSummary};
