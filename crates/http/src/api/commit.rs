//! `POST /api/v2/commit` (CIP-3).

use std::sync::Arc;

use axum::{
    body::Bytes,
    extract::State,
    response::{IntoResponse, Response},
};
use precast_node::Node;
use precast_protocol::{SignedDocument, endpoint};
use serde_json::json;
use tracing::Span;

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
        .takes(as_json(named("SignedDocument")))
        .answers(json!({ "allOf": [named("SignedDocument"), warnings] }))
        .fails_with(&[400, 404, 413, 421]);
    Endpoint::new(PATH).advertised_as(endpoint::COMMIT, "").post(post, operation)
}

async fn post(State(node): State<Arc<Node>>, BufferedBody(bytes): BufferedBody) -> Response {
    answer_run(&node, &[bytes], |_| Span::current()).await.remove(0)
}

/// Answers consecutive commits just as if each had come alone, with one fsync for all.
///
/// `span_of` gives the span in which the refusal of the commit at an index is logged.
pub(super) async fn answer_run(
    node: &Node,
    bodies: &[Bytes],
    span_of: impl Fn(usize) -> Span,
) -> Vec<Response> {
    let outcomes = node.committer().commit(bodies).await;
    let respond = |(index, outcome)| match outcome {
        Ok(json) => body::json(json),
        Err(error) => {
            let span = span_of(index);
            record_document(&span, &bodies[index]);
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
