//! What caches may do with the API's answers (RFC 9111), and conditional requests (RFC 9110 §13).
//!
//! An answer depends on who asks, and on policies that change at any time. So a cache has to ask every time,
//! and the tag is a hash of the answer that this requester would get: 304 saves the sending, and never a check.

use axum::{
    body::{Body, HttpBody},
    extract::Request,
    http::{
        HeaderValue, Method, StatusCode,
        header::{CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE, VARY},
    },
    middleware::Next,
    response::Response,
};
use headers::{ETag, HeaderMapExt, IfNoneMatch};
use precast_node::Requester;
use xxhash_rust::xxh3::xxh3_128;

use crate::{body, error::ApiResult};

pub(crate) async fn validate(request: Request, next: Next) -> ApiResult {
    if !(matches!(*request.method(), Method::GET | Method::HEAD) && request.uri().path().starts_with("/api/"))
    {
        return Ok(next.run(request).await);
    }
    let is_guest = request.extensions().get::<Requester>().is_some_and(Requester::is_guest);
    let condition: Option<IfNoneMatch> = request.headers().typed_get();

    let (mut head, body) = next.run(request).await.into_parts();
    let control = if is_guest { "no-cache" } else { "private, no-cache" };
    head.headers.insert(CACHE_CONTROL, HeaderValue::from_static(control));
    head.headers.insert(VARY, HeaderValue::from_static("authorization, accept, accept-encoding"));
    // An export is a stream, and cannot be hashed before it is sent.
    if head.status != StatusCode::OK || body.size_hint().exact().is_none() {
        return Ok(Response::from_parts(head, body));
    }

    let bytes = body::read(body, usize::MAX).await?;
    // Weak, since the compressed answer has the same tag.
    let tag: ETag = format!("W/\"{:032x}\"", xxh3_128(&bytes)).parse().expect("it is quoted hex");
    let is_unchanged = condition.is_some_and(|condition| !condition.precondition_passes(&tag));
    head.headers.typed_insert(tag);
    if is_unchanged {
        head.status = StatusCode::NOT_MODIFIED;
        head.headers.remove(CONTENT_TYPE);
        head.headers.remove(CONTENT_LENGTH);
    }
    Ok(Response::from_parts(head, if is_unchanged { Body::empty() } else { bytes.into() }))
}
