//! Figures for the operator.

mod metrics;

pub use metrics::{Monitoring, State};
