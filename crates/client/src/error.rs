use std::time::Duration;

use bytes::Bytes;
use http::{Response, StatusCode};
use serde_json::Value;

use crate::transport::retry_after;

/// Why a call failed. Some texts come from the server, so escape them before they reach a terminal or a page.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Something given to the client is malformed or missing.
    #[error("{0}")]
    Invalid(String),
    /// The server does not advertise the endpoint, or its template lacks a parameter. Nothing was sent.
    #[error("{0}")]
    Unsupported(String),
    /// There was no connection, or no whole answer in time. A write may or may not have happened.
    #[error("{0}")]
    Network(String),
    /// The server refused.
    #[error("{status}: {message}")]
    #[non_exhaustive]
    Status {
        /// The only part of an error that the CIPs define.
        status: StatusCode,
        /// The server's words.
        message: String,
        /// The server's code for the error, if it gave one.
        code: Option<String>,
        /// How long it asked us to wait, if it did.
        retry_after: Option<Duration>,
    },
    /// The server's answer is not what the protocol says.
    #[error("unexpected answer: {0}")]
    Malformed(String),
    /// A document's proof does not hold, or it is not the document that was asked for.
    #[error("not verified: {0}")]
    Unverified(String),
    /// A listing's cursor stopped moving, so the rows beyond it cannot be reached (CIP-5 §3.3).
    #[error("the listing is incomplete: the server's cursor is stuck at {0}")]
    Incomplete(String),
    /// The server answered a read as a guest's, for this reason. Only a client that
    /// [requires a valid token](crate::Builder::require_valid_token) gets this.
    #[error("the server ignored the token: {0}")]
    TokenIgnored(String),
    /// An earlier piece of a split batch failed, and this request was held back to keep the order.
    #[error("not sent, because an earlier request failed: {0}")]
    NotSent(Box<Error>),
}

/// The outcome of a call.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// The HTTP status, if the server refused.
    pub fn status(&self) -> Option<StatusCode> {
        if let Self::Status { status, .. } = self { Some(*status) } else { None }
    }

    /// Whether the server refused with this HTTP status.
    pub fn is_status(&self, status: u16) -> bool {
        self.status().is_some_and(|it| it == status)
    }

    /// The server's code for the error, such as `resync` or `outdated`, if it refused and gave one.
    pub fn code(&self) -> Option<&str> {
        if let Self::Status { code, .. } = self { code.as_deref() } else { None }
    }

    pub(crate) fn from_response(response: &Response<Bytes>) -> Self {
        let json: Value = serde_json::from_slice(response.body()).unwrap_or_default();
        let text = String::from_utf8_lossy(response.body());
        // A proxy's error can be a whole page.
        let message = json["error"].as_str().or(json["message"].as_str()).unwrap_or(text.trim());
        Self::Status {
            status: response.status(),
            message: message[..message.floor_char_boundary(500)].to_owned(),
            code: json["code"].as_str().map(str::to_owned),
            retry_after: retry_after(response),
        }
    }

    pub(crate) fn invalid(problem: impl ToString) -> Self {
        Self::Invalid(problem.to_string())
    }

    pub(crate) fn malformed(problem: impl ToString) -> Self {
        Self::Malformed(problem.to_string())
    }

    pub(crate) fn unverified(problem: impl ToString) -> Self {
        Self::Unverified(problem.to_string())
    }
}
