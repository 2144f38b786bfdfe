//! Reading whole bodies, and making JSON responses.

use axum::{
    body::{Body, Bytes, HttpBody},
    http::{HeaderValue, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use futures_util::{Stream, TryStreamExt};
use http_body_util::BodyExt;
use serde_json::Value;

use super::error::{ApiError, ApiResult};

/// A document has 32 KiB at most, which leaves ample room for what it bundles.
pub(crate) const MAX_REQUEST_BYTES: usize = 1 << 20;

/// The type, the length, and what caching and CORS add.
const USUAL_HEADERS: usize = 12;

pub(crate) fn check_size(bytes: usize, max_bytes: usize) -> ApiResult<()> {
    if bytes > max_bytes {
        return Err(ApiError::TooLarge(format!("the body has more than {max_bytes} bytes")));
    }
    Ok(())
}

/// Reads a whole body that does not wait on a client. Most are in one piece, which is not copied.
pub(crate) async fn read(mut body: Body, max_bytes: usize) -> ApiResult<Bytes> {
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let data = frame.map_err(|error| ApiError::invalid("body", error))?.into_data().unwrap_or_default();
        check_size(bytes.len() + data.len(), max_bytes)?;
        if bytes.is_empty() && body.is_end_stream() {
            return Ok(data);
        }
        bytes.extend_from_slice(&data);
    }
    Ok(bytes.into())
}

/// A response of bytes that are JSON already.
pub(crate) fn json(bytes: Vec<u8>) -> Response {
    let mut response = Response::new(bytes.into());
    response.headers_mut().reserve(USUAL_HEADERS);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

/// The answer of an endpoint outside the CIPs that has no result to return.
pub(crate) fn ok() -> Response {
    json(br#"{"status":"ok"}"#.into())
}

/// The answer of an endpoint outside the CIPs that has a result.
pub(crate) fn ok_with(content: Value) -> Response {
    json(serde_json::json!({ "status": "ok", "content": content }).to_string().into())
}

/// A failure breaks the connection, so that a partial export cannot pass for a whole one.
pub(crate) fn exported_lines(
    chunks: impl Stream<Item = precast_node::Result<Vec<u8>>> + Send + 'static,
) -> Response {
    let chunks = chunks.inspect_err(|error| tracing::error!(%error, "export broke off"));
    ([(CONTENT_TYPE, "text/plain; charset=utf-8")], Body::from_stream(chunks)).into_response()
}
