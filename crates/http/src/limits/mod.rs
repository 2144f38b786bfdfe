//! How much one address, and all addresses together, may use: connections, memory and requests a second.

pub(crate) mod connections;
pub(crate) mod memory;
pub(crate) mod rate;
pub(crate) mod usage;
