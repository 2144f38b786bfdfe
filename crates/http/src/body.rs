use axum::{
    body::{Body, Bytes, HttpBody},
    http::{HeaderValue, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use http_body_util::{BodyExt, LengthLimitError, Limited};

use crate::error::{ApiError, ApiResult};

/// A document has 32 KiB at most, which leaves ample room for what it bundles.
pub(crate) const MAX_REQUEST_BYTES: usize = 1 << 20;

/// Reads a whole body. One that announces too many bytes is refused before any is read.
pub(crate) async fn read(body: Body, max_bytes: usize) -> ApiResult<Bytes> {
    let too_large = || ApiError::TooLarge(format!("the body has more than {max_bytes} bytes"));
    if body.size_hint().lower() > max_bytes as u64 {
        return Err(too_large());
    }
    match Limited::new(body, max_bytes).collect().await {
        Ok(collected) => Ok(collected.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(too_large()),
        Err(error) => Err(ApiError::invalid("body", error)),
    }
}

/// A response of bytes that are JSON already.
pub(crate) fn json(bytes: Vec<u8>) -> Response {
    ([(CONTENT_TYPE, HeaderValue::from_static("application/json"))], Body::from(bytes)).into_response()
}

/// What the routes outside the CIPs answer when they have nothing to say.
pub(crate) fn ok() -> Response {
    json(br#"{"status":"ok"}"#.into())
}
