//! How a failed fetch is worded. `None` means that the host was not asked, which is not cached.

use precast_protocol::Host;

use super::outbound::Failure;
use crate::base::Error;

/// Clients see these words, so they tell nothing about our network.
pub(super) fn peer_failure(peer: &Host, error: precast_client::Error) -> Option<Error> {
    tracing::debug!(%peer, reason = ?error.to_string(), "lookup failed");
    match error.status() {
        _ if matches!(error, precast_client::Error::NotSent(_)) => None,
        Some(status) if matches!(status.as_u16(), 403 | 404) => {
            Some(Error::NotFound(format!("{peer} answers {status} for it")))
        }
        _ => Some(Error::Unavailable(format!("{peer} gives no usable answer just now"))),
    }
}

pub(super) fn host_failure(host: &str, failure: Failure) -> Option<Error> {
    (failure != Failure::Busy).then(|| Error::Unavailable(format!("{host} cannot be reached: {failure}")))
}

pub(super) fn not_asked() -> Error {
    Error::Unavailable("its server could not be asked just now".into())
}
