//! Compresses answers, and never fails a request over that.
//!
//! If `Accept-Encoding` rules everything out, tower-http sends the plain answer with the status 406. By then the
//! request has been carried out, so a commit that was applied would look refused. RFC 9110 §12.1 lets a server
//! disregard the header instead, so the real status is put back.

use axum::{
    body::{Body, Bytes, HttpBody},
    http::{Extensions, HeaderMap, Response, StatusCode},
};
use tower_http::{
    CompressionLevel,
    compression::{CompressionLayer, DefaultPredicate, Predicate},
};

use crate::base::untrusted::UntrustedContent;

#[derive(Clone, Copy)]
struct RealStatus(StatusCode);

pub(super) fn layer() -> CompressionLayer<impl Predicate> {
    // A user's file has a strong tag and ranges, and is mostly compressed already.
    let is_no_file =
        |_, _, _: &HeaderMap, extensions: &Extensions| extensions.get::<UntrustedContent>().is_none();
    CompressionLayer::new()
        .quality(CompressionLevel::Fastest)
        .compress_when(DefaultPredicate::new().and(is_no_file))
}

/// For an answer on its way into [`layer`].
pub(super) fn note_status(response: &mut Response<Body>) {
    let status = RealStatus(response.status());
    response.extensions_mut().insert(status);
}

/// For an answer that has come out of it.
pub(super) fn restore_status<B>(mut response: Response<B>) -> Response<Body>
where
    B: HttpBody<Data = Bytes, Error: Into<axum::BoxError>> + Send + 'static,
{
    if let Some(&RealStatus(status)) = response.extensions().get() {
        *response.status_mut() = status;
    }
    response.map(Body::new)
}
