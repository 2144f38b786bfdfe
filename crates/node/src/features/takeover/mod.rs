//! Replacing a Go reference server.

mod line;
mod run;
mod scratch;
mod survey;

pub use run::{Pass, RefusedLine, Takeover, TakeoverSummary};
