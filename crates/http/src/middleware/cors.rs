//! Cross-origin requests.

use std::time::Duration;

use axum::http::{
    Method,
    header::{ACCEPT_RANGES, CONTENT_RANGE, ETAG, LINK, LOCATION, RETRY_AFTER, WWW_AUTHENTICATE},
};
use tower_http::cors::{AllowHeaders, Any, CorsLayer};

/// Browsers call other people's servers directly. The API reads no cookie, so any origin is safe.
pub(super) fn layer() -> CorsLayer {
    CorsLayer::new()
        .allow_origin(Any)
        .allow_methods([Method::GET, Method::POST, Method::PUT, Method::DELETE])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([ACCEPT_RANGES, CONTENT_RANGE, ETAG, LINK, LOCATION, RETRY_AFTER, WWW_AUTHENTICATE])
        .max_age(Duration::from_hours(24))
}
