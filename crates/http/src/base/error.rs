//! The one place where failures get their status and are logged.
//!
//! On a 502, 503 or 504 the official client marks the whole host as offline. So the only one of those is the 503 for
//! a store that cannot be reached.

use std::{
    fmt::Display,
    time::{Duration, Instant},
};

use axum::{
    Json,
    http::{StatusCode, header::RETRY_AFTER},
    response::{IntoResponse, Response},
};
use precast_node::{FAILURE_KNOWN_FOR, PEER_UNAVAILABLE};
use serde_json::json;

use super::logging::{LogThrottle, log_refusal};

/// In an outage every request fails, and a warning for each would bury the rest of the log.
static STORE_AWAY_WARNINGS: LogThrottle = LogThrottle::new(Duration::from_secs(10));
static ADD_ON_WARNINGS: LogThrottle = LogThrottle::new(Duration::from_secs(10));

#[derive(Clone, Debug)]
pub(crate) enum ApiError {
    Invalid(String),
    Forbidden(String),
    NotFound(String),
    NotRegistered,
    MethodNotAllowed,
    QuotaExceeded(String),
    PreconditionFailed(String),
    Outdated(String),
    FailedDependency(String),
    Resync(String),
    TooLarge(String),
    TooSlow(String),
    Misdirected(String),
    RateLimited(String, Duration),
    /// A 429 too, since that is the one 4xx after which other servers deliver again (CIP-7 §4.2.1).
    PeerUnavailable(String),
    /// The cause is for the log alone.
    AddOnUnavailable {
        name: String,
        cause: String,
    },
    /// The texts of these three are for the log alone.
    StoreAway(String),
    StoreFull(String),
    Internal(String),
}

pub(crate) type ApiResult<T = Response> = Result<T, ApiError>;

impl ApiError {
    /// Blames one parameter.
    pub(crate) fn invalid(name: &str, problem: impl Display) -> Self {
        Self::Invalid(format!("{name}: {problem}"))
    }

    pub(crate) fn into_message(self) -> String {
        self.describe().2
    }

    /// Logs the error, and gives the status, the stable code and the message for the client.
    pub(crate) fn report(self) -> (StatusCode, &'static str, String) {
        self.log_if_server_failure();
        let (status, code, message) = self.describe();
        if status.is_client_error() {
            log_refusal(status, code, &message);
        }
        (status, code, message)
    }

    /// Logs the cause of a failure that is not the client's fault. For a caller that carries on without a result.
    pub(crate) fn log_if_server_failure(&self) {
        match self {
            Self::StoreAway(cause) => match STORE_AWAY_WARNINGS.admit(Instant::now()) {
                Some(suppressed) => {
                    tracing::warn!(?cause, suppressed, "request failed: the store is unavailable")
                }
                None => tracing::debug!(?cause, "request failed"),
            },
            Self::AddOnUnavailable { name, cause } => match ADD_ON_WARNINGS.admit(Instant::now()) {
                Some(suppressed) => tracing::warn!(?name, ?cause, suppressed, "request to an add-on failed"),
                None => tracing::debug!(?name, ?cause, "request to an add-on failed"),
            },
            Self::StoreFull(cause) | Self::Internal(cause) => tracing::error!(?cause, "request failed"),
            _ => {}
        }
    }

    fn describe(self) -> (StatusCode, &'static str, String) {
        match self {
            Self::Invalid(message) => (StatusCode::BAD_REQUEST, "invalid-request", message),
            Self::Forbidden(message) => (StatusCode::FORBIDDEN, "forbidden", message),
            Self::NotFound(message) => (StatusCode::NOT_FOUND, "not-found", message),
            // The official client checks for this code.
            Self::NotRegistered => (
                StatusCode::NOT_FOUND,
                "net.concrnt.errors.registration-not-found",
                "this entity is not registered here".into(),
            ),
            Self::MethodNotAllowed => (
                StatusCode::METHOD_NOT_ALLOWED,
                "method-not-allowed",
                "use a method in the Allow header".into(),
            ),
            Self::PreconditionFailed(message) => {
                (StatusCode::PRECONDITION_FAILED, "precondition-failed", message)
            }
            Self::QuotaExceeded(message) => (StatusCode::FORBIDDEN, "quota-exceeded", message),
            Self::Outdated(message) => (StatusCode::CONFLICT, "outdated", message),
            Self::FailedDependency(message) => (StatusCode::FAILED_DEPENDENCY, "failed-dependency", message),
            Self::Resync(message) => (StatusCode::GONE, "resync", message),
            Self::TooLarge(message) => (StatusCode::PAYLOAD_TOO_LARGE, "too-large", message),
            Self::TooSlow(message) => (StatusCode::REQUEST_TIMEOUT, "too-slow", message),
            Self::Misdirected(message) => (StatusCode::MISDIRECTED_REQUEST, "misdirected", message),
            Self::RateLimited(message, _) => {
                (StatusCode::TOO_MANY_REQUESTS, "rate-limited", format!("{message}; wait for Retry-After"))
            }
            Self::PeerUnavailable(message) => (StatusCode::TOO_MANY_REQUESTS, PEER_UNAVAILABLE, message),
            Self::AddOnUnavailable { name, .. } => (
                StatusCode::INTERNAL_SERVER_ERROR,
                "add-on-unavailable",
                format!("the add-on {name} does not answer; try again later"),
            ),
            Self::StoreAway(_) => (
                StatusCode::SERVICE_UNAVAILABLE,
                "unavailable",
                "this server's database is away; send the request again soon".into(),
            ),
            Self::StoreFull(_) => (
                StatusCode::INSUFFICIENT_STORAGE,
                "storage-full",
                "this server's disk is full; nothing was stored, so send it again later".into(),
            ),
            Self::Internal(_) => (
                StatusCode::INTERNAL_SERVER_ERROR,
                "internal",
                "the server failed; its log has the cause".into(),
            ),
        }
    }
}

impl From<precast_node::Error> for ApiError {
    fn from(error: precast_node::Error) -> Self {
        use precast_node::Error;
        match error {
            Error::Invalid(message) => Self::Invalid(message),
            Error::Refused(message) => Self::Forbidden(message),
            Error::NotFound(message) => Self::NotFound(message),
            Error::NotRegistered => Self::NotRegistered,
            Error::PreconditionFailed(message) => Self::PreconditionFailed(message),
            Error::QuotaExceeded(message) => Self::QuotaExceeded(message),
            Error::TooLarge(message) => Self::TooLarge(message),
            Error::Outdated(message) => Self::Outdated(message),
            Error::FailedDependency => Self::FailedDependency(error.to_string()),
            Error::Resync(_) => Self::Resync(error.to_string()),
            Error::Misdirected(message) => Self::Misdirected(message),
            Error::StoreAway(cause) => Self::StoreAway(cause.to_string()),
            Error::StoreFull(cause) => Self::StoreFull(cause.to_string()),
            Error::Unavailable(message) => Self::PeerUnavailable(message),
            Error::Limited(message, wait) => Self::RateLimited(message, wait),
            Error::TooManySlowReads => Self::RateLimited(error.to_string(), Duration::from_secs(1)),
            Error::Internal(cause) => Self::Internal(cause.to_string()),
        }
    }
}

impl From<precast_protocol::Error> for ApiError {
    fn from(error: precast_protocol::Error) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let retry_after = match self {
            Self::RateLimited(_, wait) => Some([(RETRY_AFTER, wait.as_secs() + 1)]),
            Self::PeerUnavailable(_) => Some([(RETRY_AFTER, FAILURE_KNOWN_FOR.as_secs())]),
            Self::StoreAway(_) => Some([(RETRY_AFTER, 1)]),
            _ => None,
        };
        let (status, code, message) = self.report();
        (status, retry_after, Json(json!({ "error": message, "code": code }))).into_response()
    }
}
