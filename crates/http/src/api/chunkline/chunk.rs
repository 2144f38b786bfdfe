//! The parameters that name one chunk of a timeline.

use axum::http;
use serde_json::json;

use crate::{
    api::common::identifiers::plain_uri,
    base::{
        error::{ApiError, ApiResult},
        parameters::Parameters,
    },
    routing::openapi::{Operation, integer},
};

/// Describes the parameters that [`parse_chunk`] reads.
pub(super) fn with_chunk(operation: Operation) -> Operation {
    let chunk = json!({ "name": "chunk", "in": "path", "required": true, "schema": integer() });
    operation.required_parameter("uri", "The timeline's key.").with(chunk)
}

/// The timeline's key, and the chunk's number.
pub(super) fn parse_chunk(target: &http::Uri) -> ApiResult<(String, i64)> {
    let timeline = plain_uri(Parameters::of(target))?;
    let last_segment = target.path().rsplit('/').next().unwrap_or_default();
    let chunk = last_segment.parse().map_err(|_| ApiError::invalid("chunk", "must be an integer"))?;
    Ok((timeline, chunk))
}
