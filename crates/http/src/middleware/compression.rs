//! Compresses the answers that gain from it.

use axum::{
    body::HttpBody,
    http::{
        HeaderValue,
        header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, VARY},
    },
    response::{IntoResponse, Response},
};
use memchr::memmem;

use crate::base::{
    body,
    encoding::{Encoding, MIN_COMPRESSED_BYTES},
    untrusted::UntrustedContent,
};

/// A larger body is compressed as it is sent, so that other requests get a turn.
const MAX_WHOLE_BYTES: u64 = 512 << 10;

/// `encoding` is what the request accepts.
pub(super) async fn compress(mut response: Response, encoding: Option<Encoding>) -> Response {
    if !is_compressible(&response) {
        return response;
    }
    let names_encoding = |value: &HeaderValue| memmem::find(value.as_bytes(), b"accept-encoding").is_some();
    if !response.headers().get_all(VARY).iter().any(names_encoding) {
        response.headers_mut().append(VARY, HeaderValue::from_static("accept-encoding"));
    }
    let Some(encoding) = encoding else { return response };
    let plain = std::mem::take(response.body_mut());
    *response.body_mut() = match plain.size_hint().exact() {
        Some(..=MAX_WHOLE_BYTES) => match body::read(plain, usize::MAX).await {
            Ok(bytes) => encoding.compress(&bytes).into(),
            Err(error) => return error.into_response(),
        },
        _ => encoding.compress_stream(plain),
    };
    encoding.mark(response.headers_mut());
    response
}

fn is_compressible(response: &Response) -> bool {
    let header = |name| response.headers().get(name).map(HeaderValue::as_bytes);
    let announced = || str::from_utf8(header(CONTENT_LENGTH)?).ok()?.parse().ok();
    let is_tiny = |bytes: u64| bytes < MIN_COMPRESSED_BYTES as u64;
    let is_picture =
        |media_type: &[u8]| media_type.starts_with(b"image/") && !media_type.starts_with(b"image/svg");
    !response.body().size_hint().exact().or_else(announced).is_some_and(is_tiny)
        && header(CONTENT_ENCODING).is_none()
        && header(CONTENT_RANGE).is_none()
        && !header(CONTENT_TYPE).is_some_and(is_picture)
        // A user's file has a strong tag and ranges, and is mostly compressed already.
        && response.extensions().get::<UntrustedContent>().is_none()
}
