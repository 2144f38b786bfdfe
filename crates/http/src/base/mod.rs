//! What every other layer uses: errors, parameters, bodies, who is calling, and what is logged and counted.

pub(crate) mod body;
pub(crate) mod body_timeout;
pub(crate) mod caller;
pub(crate) mod certificate_expiry;
pub(crate) mod client_address;
pub(crate) mod cookies;
pub(crate) mod dashboard_path;
pub(crate) mod encoding;
pub(crate) mod error;
pub(crate) mod logging;
pub(crate) mod metrics;
pub(crate) mod parameters;
pub(crate) mod path;
pub(crate) mod public_url;
pub(crate) mod untrusted;
