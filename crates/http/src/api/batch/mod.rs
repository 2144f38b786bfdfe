//! `POST /api/v2/batch` (CIP-14).
//!
//! A batch is the router, called again: each part goes through the same routes as a lone request, with the
//! outer requester attached, so a new route can be batched without a line here. The one optimisation (§7) is
//! that consecutive commits share an fsync.

mod dispatch;
mod inner_request;

use std::{collections::HashSet, sync::Arc};

use axum::{
    body::{Body, Bytes},
    extract::Request,
    http::{
        Method,
        header::{ALLOW, CONTENT_TYPE},
    },
    response::IntoResponse,
};
use futures_util::future::BoxFuture;
use precast_node::Node;
use precast_protocol::{
    batch::{Boundary, MAX_BYTES, MAX_PARTS, Part},
    endpoint,
};
use serde_json::json;
use tracing::Span;

use self::dispatch::Dispatcher;
use crate::{
    base::{
        body,
        caller::Caller,
        error::{ApiError, ApiResult},
        metrics::Metrics,
    },
    limits::rate::RateLimiter,
    routing::{
        endpoint::{BatchHandler, Endpoint},
        openapi::{Operation, text},
        request_body::BodyRule,
        routes::Routes,
    },
};

const PATH: &str = "/api/v2/batch";

pub(super) fn endpoint() -> Endpoint {
    let multipart = json!({ "multipart/mixed": { "schema": text() } });
    let operation =
        Operation::new("batch", "Many requests in one, as application/http parts with a Content-ID (CIP-14)")
            .takes(multipart.clone())
            .also(200, "One part for each request, with its Content-ID.", multipart)
            .fails_with(&[400, 413]);
    Endpoint::new(PATH)
        .advertised_as(endpoint::BATCH, "")
        .body(BodyRule::UpTo(MAX_BYTES))
        .post_batch(operation)
}

/// Splits a batch into its parts, charges for them, and streams their answers.
pub(crate) struct BatchService {
    node: Arc<Node>,
    rate_limiter: Arc<RateLimiter>,
    metrics: Arc<Metrics>,
}

impl BatchHandler<Routes> for BatchService {
    fn answer(&self, routes: Arc<Routes>, caller: Caller, request: Request) -> BoxFuture<'_, ApiResult> {
        Box::pin(self.start(routes, caller, request))
    }
}

impl BatchService {
    pub(crate) fn new(node: Node, rate_limiter: Arc<RateLimiter>, metrics: Arc<Metrics>) -> Self {
        Self { node: node.into(), rate_limiter, metrics }
    }

    async fn start(&self, routes: Arc<Routes>, caller: Caller, request: Request) -> ApiResult {
        if request.method() != Method::POST {
            return Ok(([(ALLOW, "POST")], ApiError::MethodNotAllowed).into_response());
        }
        let content_type =
            request.headers().get(CONTENT_TYPE).map(|value| String::from_utf8_lossy(value.as_bytes()));
        let boundary = Boundary::from_content_type(&content_type.unwrap_or_default())?;
        let bytes = body::read(request.into_body(), MAX_BYTES).await?;
        let parts = split(&boundary, bytes)?;
        // All are charged first, so that 429 means that nothing ran. The outer request has paid for one.
        self.rate_limiter.charge(caller.client, parts.len().saturating_sub(1))?;
        self.metrics.count_batch(parts.len());
        // The client's boundary could occur in a document that somebody else wrote.
        let boundary = Boundary::random();
        let content_type = boundary.content_type();
        let dispatcher =
            Dispatcher { routes, node: self.node.clone(), caller, boundary, span: Span::current() };
        Ok(([(CONTENT_TYPE, content_type)], Body::from_stream(dispatcher.stream(parts))).into_response())
    }
}

/// Checks the framing and every `Content-ID` before anything runs (§5).
fn split(boundary: &Boundary, body: Bytes) -> ApiResult<Vec<Part>> {
    let mut parts: Vec<Part> = Vec::new();
    let mut ids = HashSet::new();
    for part in boundary.parts(body) {
        let part = part?;
        if part.is_marked_as_response() {
            continue;
        }
        if parts.len() == MAX_PARTS {
            return Err(ApiError::TooLarge(format!("a batch has at most {MAX_PARTS} parts; split it")));
        }
        // Clients' parsers drop white space at the end, so it cannot be what tells two parts apart.
        if !ids.insert(part.id().trim_ascii_end().to_vec()) {
            let id = String::from_utf8_lossy(part.id());
            return Err(ApiError::invalid("Content-ID", format!("{id:?} is used by more than one part")));
        }
        parts.push(part);
    }
    Ok(parts)
}
