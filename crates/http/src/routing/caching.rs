//! What caches may do with the API's answers (RFC 9111), and conditional requests (RFC 9110 §13).
//!
//! An answer depends on who asks, and on policies that change at any time. So a cache has to ask every time,
//! and the tag is a hash of the answer that this requester would get: 304 saves the sending, and never a check.

use axum::{
    body::Body,
    extract::Request,
    http::{
        HeaderMap, HeaderValue, Method, StatusCode,
        header::{CACHE_CONTROL, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, ETAG, VARY},
    },
    response::Response,
};
use data_encoding::HEXLOWER;
use headers::{ETag, Header, HeaderMapExt, IfNoneMatch};
use precast_node::Requester;
use xxhash_rust::xxh3::xxh3_128;

use crate::base::{body, error::ApiResult};

/// What an endpoint's answers to GET and HEAD tell caches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum CacheRule {
    /// `no-cache` with an `ETag`, and 304 for a client that has the same answer. A handler may set the tag itself.
    Revalidate,
    /// `no-cache` without an `ETag`, for a stream, or an answer that is never asked for twice.
    Streamed,
    /// Nothing is added to what the handler answers.
    NoHeaders,
}

/// What has to be remembered of a request to apply a [`CacheRule`] to its answer.
pub(crate) struct Caching {
    has_etag: bool,
    is_guest: bool,
    is_head: bool,
    condition: Option<IfNoneMatch>,
}

impl Caching {
    /// `None` if there is nothing to apply. A HEAD becomes a GET, since its tag is a hash of the body too.
    pub(crate) fn of<B>(rule: CacheRule, request: &mut Request<B>, requester: &Requester) -> Option<Self> {
        let is_head = request.method() == Method::HEAD;
        let is_read = is_head || request.method() == Method::GET;
        if !is_read || rule == CacheRule::NoHeaders {
            return None;
        }
        *request.method_mut() = Method::GET;
        Some(Self {
            has_etag: rule == CacheRule::Revalidate,
            is_guest: requester.is_guest(),
            is_head,
            condition: request.headers().typed_get(),
        })
    }

    /// For a page that is the same for everyone.
    pub(crate) fn of_public(request: &Request) -> Self {
        // The router takes the body off the answer to a HEAD.
        Self { has_etag: true, is_guest: true, is_head: false, condition: request.headers().typed_get() }
    }

    pub(crate) async fn apply(self, mut response: Response) -> ApiResult {
        add_cache_headers(response.headers_mut(), self.is_guest);
        if self.has_etag && response.status() == StatusCode::OK {
            let bytes = body::read(std::mem::take(response.body_mut()), usize::MAX).await?;
            response.headers_mut().entry(ETAG).or_insert_with(|| tag_of(&bytes));
            if self.client_has(&response) {
                *response.status_mut() = StatusCode::NOT_MODIFIED;
                response.headers_mut().remove(CONTENT_TYPE);
                response.headers_mut().remove(CONTENT_ENCODING);
                response.headers_mut().remove(CONTENT_LENGTH);
            } else {
                *response.body_mut() = bytes.into();
            }
        }
        if self.is_head {
            *response.body_mut() = Body::empty();
        }
        Ok(response)
    }

    fn client_has(&self, response: &Response) -> bool {
        let Some(condition) = &self.condition else { return false };
        response.headers().typed_get().is_some_and(|tag| !condition.precondition_passes(&tag))
    }
}

pub(super) fn add_cache_headers(headers: &mut HeaderMap, is_guest: bool) {
    let control = if is_guest { "no-cache" } else { "private, no-cache" };
    headers.insert(CACHE_CONTROL, HeaderValue::from_static(control));
    headers.insert(VARY, const { HeaderValue::from_static("authorization, accept, accept-encoding") });
}

/// Whether a request's `If-None-Match` names a tag.
pub(crate) fn client_has(request: &HeaderMap, tag: &HeaderValue) -> bool {
    let Some(condition) = request.typed_get::<IfNoneMatch>() else { return false };
    ETag::decode(&mut std::iter::once(tag)).is_ok_and(|tag| !condition.precondition_passes(&tag))
}

/// Weak, since the compressed answer has the same tag.
pub(super) fn tag_of(bytes: &[u8]) -> HeaderValue {
    let mut tag = *b"W/\"................................\"";
    HEXLOWER.encode_mut(&xxh3_128(bytes).to_be_bytes(), &mut tag[3..35]);
    HeaderValue::from_bytes(&tag).expect("it is quoted hex")
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    /// The status, whether there is a tag, and the body. `None` if the rule does not apply.
    fn answer(rule: CacheRule, method: &str, cached_text: &str) -> Option<(u16, bool, String)> {
        let request =
            Request::builder().method(method).header("if-none-match", tag_of(cached_text.as_bytes()));
        let caching = Caching::of(rule, &mut request.body(Body::empty()).unwrap(), &Requester::guest())?;
        let (head, body) = caching.apply(Response::new("new".into())).now_or_never()?.unwrap().into_parts();
        assert_eq!(head.headers[CACHE_CONTROL], "no-cache");
        let bytes = body::read(body, usize::MAX).now_or_never()?.unwrap();
        Some((head.status.as_u16(), head.headers.contains_key(ETAG), String::from_utf8_lossy(&bytes).into()))
    }

    #[test]
    fn the_body_is_sent_only_if_the_client_lacks_it() {
        assert_eq!(answer(CacheRule::Revalidate, "GET", "old"), Some((200, true, "new".into())));
        assert_eq!(answer(CacheRule::Revalidate, "GET", "new"), Some((304, true, String::new())));
        assert_eq!(answer(CacheRule::Revalidate, "HEAD", "old"), Some((200, true, String::new())));
    }

    #[test]
    fn a_stream_has_no_tag_and_a_write_is_left_alone() {
        assert_eq!(answer(CacheRule::Streamed, "GET", "new"), Some((200, false, "new".into())));
        assert_eq!(answer(CacheRule::Revalidate, "POST", "new"), None);
        assert_eq!(answer(CacheRule::NoHeaders, "GET", "new"), None);
    }
}
