//! A URL that holds itself many times would take a download for each.

use axum::http::{HeaderMap, header::USER_AGENT};
use precast_node::SERVER_AGENT;

use crate::base::error::{ApiError, ApiResult};

/// Refuses to fetch something for a request that a precast server has made.
pub(crate) fn refuse(headers: &HeaderMap) -> ApiResult<()> {
    match headers.get(USER_AGENT).is_some_and(|agent| agent.as_bytes().starts_with(SERVER_AGENT.as_bytes())) {
        true => Err(ApiError::invalid("url", "one proxy does not fetch for another")),
        false => Ok(()),
    }
}
