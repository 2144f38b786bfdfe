//! `GET /api/v2/files/{owner}/{name}`: a file's bytes, for anyone.

use std::ops::Range;

use axum::{
    body::Body,
    extract::{Request, State},
    http::{
        HeaderMap, HeaderValue, Method, StatusCode,
        header::{ACCEPT_RANGES, CACHE_CONTROL, CONTENT_LENGTH, CONTENT_RANGE, ETAG, IF_RANGE, RANGE},
    },
};
use http_range_header::{RangeUnsatisfiableError, parse_range_header};
use precast_node::{File, Files};

use super::view;
use crate::{
    base::{error::ApiResult, untrusted},
    routing::{
        caching::{CacheRule, client_has},
        endpoint::Endpoint,
        openapi::{Operation, any_bytes},
    },
};

pub(super) fn endpoint() -> Endpoint {
    let operation = Operation::new("getFile", "A file's bytes")
        .path_parameter("owner", "A CCID.")
        .path_parameter("name", "The file's id, with or without an extension.")
        .header("Range", "One range of bytes.")
        .also(200, "The file.", any_bytes())
        .also(206, "The range.", any_bytes())
        .also(304, "It has the ETag in If-None-Match.", any_bytes())
        .also(416, "The range starts past the file's end.", any_bytes())
        .fails_with(&[404]);
    Endpoint::new("/api/v2/files/{owner}/{name}")
        .cache(CacheRule::NoHeaders)
        .not_in_batches()
        .get(get, operation)
}

async fn get(State(files): State<Files>, request: Request) -> ApiResult {
    let (head, _) = request.into_parts();
    let (owner, id) = view::owner_and_id(head.uri.path()).unwrap_or_default();
    respond(&files, &files.get(owner, id).await?, &head.method, &head.headers).await
}

pub(crate) async fn respond(files: &Files, file: &File, method: &Method, headers: &HeaderMap) -> ApiResult {
    let tag = HeaderValue::try_from(format!("\"{}\"", file.sha256)).expect("it is quoted hex");
    let (status, range) = match wanted_range(headers, &tag, file.size) {
        _ if client_has(headers, &tag) => (StatusCode::NOT_MODIFIED, 0..0),
        None => (StatusCode::OK, 0..file.size),
        Some(range) if range.is_empty() => (StatusCode::RANGE_NOT_SATISFIABLE, 0..0),
        Some(range) => (StatusCode::PARTIAL_CONTENT, range),
    };
    let body = if range.is_empty() || method == Method::HEAD {
        Body::empty()
    } else if Files::is_small(file) {
        files.read_whole(file).await?.slice(range.start as usize..range.end as usize).into()
    } else {
        Body::from_stream(Box::pin(files.read(file, range.clone())).await?)
    };

    let mut response = untrusted::response(&file.mime, body);
    *response.status_mut() = status;
    let (headers, size) = (response.headers_mut(), file.size);
    let content_range = match status {
        StatusCode::PARTIAL_CONTENT => Some(format!("bytes {}-{}/{size}", range.start, range.end - 1)),
        StatusCode::RANGE_NOT_SATISFIABLE => Some(format!("bytes */{size}")),
        _ => None,
    };
    headers.extend(content_range.map(|text| (CONTENT_RANGE, text.try_into().expect("it is ASCII"))));
    headers.insert(ACCEPT_RANGES, HeaderValue::from_static("bytes"));
    headers.insert(ETAG, tag);
    if status.is_success() {
        headers.insert(CONTENT_LENGTH, (range.end - range.start).into());
    }
    if !status.is_client_error() {
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("public, max-age=31536000, immutable"));
    }
    Ok(response)
}

/// `None` for the whole file, which RFC 9110 §14.2 allows for a header that is malformed or has several ranges. An
/// empty range if it is past the end.
fn wanted_range(headers: &HeaderMap, tag: &HeaderValue, size: u64) -> Option<Range<u64>> {
    let header = headers.get(RANGE).filter(|_| headers.get(IF_RANGE).is_none_or(|wanted| wanted == tag))?;
    let parsed = parse_range_header(header.to_str().ok()?).ok().filter(|parsed| parsed.ranges.len() == 1)?;
    match parsed.validate(size).as_deref() {
        Ok([range]) => Some(*range.start()..*range.end() + 1),
        Err(RangeUnsatisfiableError::FileSuffixOutOfBounds) => Some(0..size),
        _ => Some(0..0),
    }
}
