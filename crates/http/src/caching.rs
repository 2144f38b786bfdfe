//! What caches may do with the API's answers (RFC 9111), and conditional requests (RFC 9110 §13).
//!
//! An answer depends on who asks, and on policies that change at any time. So a cache has to ask every time,
//! and the tag is a hash of the answer that this requester would get: 304 saves the sending, and never a check.

use axum::{
    body::{Body, HttpBody},
    extract::Request,
    http::{
        HeaderValue, Method, StatusCode,
        header::{CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE, ETAG, VARY},
    },
    response::Response,
};
use data_encoding::HEXLOWER;
use headers::{HeaderMapExt, IfNoneMatch};
use precast_node::Requester;
use xxhash_rust::xxh3::xxh3_128;

use crate::{body, error::ApiResult};

/// What a read of the API says about how it is to be answered.
pub(crate) struct Caching {
    is_guest: bool,
    is_head: bool,
    condition: Option<IfNoneMatch>,
}

impl Caching {
    /// `None` for any other request. A HEAD becomes a GET, since its tag is a hash of the body too.
    pub(crate) fn of(request: &mut Request, requester: &Requester) -> Option<Self> {
        let is_head = request.method() == Method::HEAD;
        ((is_head || request.method() == Method::GET) && request.uri().path().starts_with("/api/")).then(
            || {
                *request.method_mut() = Method::GET;
                Self { is_guest: requester.is_guest(), is_head, condition: request.headers().typed_get() }
            },
        )
    }

    /// For a page that is the same for everyone.
    pub(crate) fn of_public(request: &Request) -> Self {
        // The router takes the body off the answer to a HEAD.
        Self { is_guest: true, is_head: false, condition: request.headers().typed_get() }
    }

    pub(crate) async fn apply(self, mut response: Response) -> ApiResult {
        let control = if self.is_guest { "no-cache" } else { "private, no-cache" };
        response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static(control));
        response
            .headers_mut()
            .insert(VARY, const { HeaderValue::from_static("authorization, accept, accept-encoding") });
        // An export is a stream, and cannot be hashed before it is sent.
        if response.status() == StatusCode::OK && response.body().size_hint().exact().is_some() {
            let bytes = body::read(std::mem::take(response.body_mut()), usize::MAX).await?;
            response.headers_mut().insert(ETAG, tag_of(&bytes));
            let passes = |condition: IfNoneMatch| {
                response.headers().typed_get().is_none_or(|tag| condition.precondition_passes(&tag))
            };
            if self.condition.is_none_or(passes) {
                *response.body_mut() = bytes.into();
            } else {
                *response.status_mut() = StatusCode::NOT_MODIFIED;
                response.headers_mut().remove(CONTENT_TYPE);
                response.headers_mut().remove(CONTENT_LENGTH);
            }
        }
        if self.is_head {
            *response.body_mut() = Body::empty();
        }
        Ok(response)
    }
}

/// Weak, since the compressed answer has the same tag.
fn tag_of(bytes: &[u8]) -> HeaderValue {
    let mut tag = *b"W/\"................................\"";
    HEXLOWER.encode_mut(&xxh3_128(bytes).to_be_bytes(), &mut tag[3..35]);
    HeaderValue::from_bytes(&tag).expect("it is quoted hex")
}
