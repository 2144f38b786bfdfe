//! `POST /api/v2/commit` (CIP-3).

use std::sync::Arc;

use axum::{
    extract::State,
    http::HeaderMap,
    response::{IntoResponse, Response},
};
use precast_node::{CommitRequest, Node};
use precast_protocol::{SignedDocument, endpoint};
use serde_json::json;
use tracing::Span;

use super::common::precondition::precondition;
use crate::{
    base::{body, error::ApiError, logging},
    routing::{
        endpoint::Endpoint,
        openapi::{Operation, as_json, list_of, named, object},
        request_body::BufferedBody,
    },
};

pub(super) const PATH: &str = "/api/v2/commit";

pub(super) fn endpoint() -> Endpoint {
    let warnings = object(&[], json!({ "warnings": list_of(named("Warning")) }));
    let operation = Operation::new("commit", "Apply a signed document, durably (CIP-3)")
        .header(
            "If-Match",
            "Apply it only if the key holds the version with this CDID, or with * any version.",
        )
        .header("If-None-Match", "With *, apply it only if the key holds no record.")
        .takes(as_json(named("SignedDocument")))
        .answers(json!({ "allOf": [named("SignedDocument"), warnings] }))
        .fails_with(&[400, 404, 409, 412, 413, 421]);
    Endpoint::new(PATH).advertised_as(endpoint::COMMIT, "").post(post, operation)
}

async fn post(
    State(node): State<Arc<Node>>,
    headers: HeaderMap,
    BufferedBody(bytes): BufferedBody,
) -> Response {
    let requests = [request(&headers, &bytes)];
    respond(&requests, node.committer().commit(&requests).await, |_| Span::current()).remove(0)
}

pub(super) fn request<'a>(headers: &HeaderMap, body: &'a [u8]) -> CommitRequest<'a> {
    CommitRequest { body, precondition: precondition(headers) }
}

/// `span_of` gives the span in which the refusal of the commit at an index is logged.
pub(super) fn respond(
    requests: &[CommitRequest<'_>],
    outcomes: Vec<precast_node::Result<Vec<u8>>>,
    span_of: impl Fn(usize) -> Span,
) -> Vec<Response> {
    let respond = |(index, outcome)| match outcome {
        Ok(json) => body::json(json),
        Err(error) => {
            let span = span_of(index);
            record_document(&span, requests[index].body);
            span.in_scope(|| ApiError::from(error).into_response())
        }
    };
    outcomes.into_iter().enumerate().map(respond).collect()
}

/// Records the author and the key that a refused commit claims, if it can be parsed.
fn record_document(span: &Span, body: &[u8]) {
    if span.is_disabled() {
        return;
    }
    let Ok(signed) = serde_json::from_slice::<SignedDocument>(body) else { return };
    let Ok(document) = signed.parse() else { return };
    span.record("author", document.author.as_str());
    let key = document.key.as_ref().map(|key| key.as_str()).or(document.associate.as_deref());
    span.record("key", key.map(logging::shorten));
}
