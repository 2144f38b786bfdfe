//! Deliveries as the operator sees them.

mod report;

pub use report::{GivenUp, PeerReport, Peers};
