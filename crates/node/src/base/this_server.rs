use precast_protocol::SecretKey;

use super::{sealer::Sealer, settings::Settings};

/// Who this server is.
pub(crate) struct ThisServer {
    pub(crate) settings: Settings,
    pub(crate) key: SecretKey,
    pub(crate) csid: String,
    pub(crate) sealer: Sealer,
}

impl ThisServer {
    pub(crate) fn new(settings: Settings, key: SecretKey) -> Self {
        Self { csid: key.address().csid(), sealer: Sealer::new(&key), settings, key }
    }

    /// Whether `owner` is this server's domain or its CSID.
    pub(crate) fn is_named(&self, owner: &str) -> bool {
        owner == self.settings.domain.as_str() || owner == self.csid
    }
}
