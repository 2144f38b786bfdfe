use std::sync::Arc;

use axum::{
    body::Body,
    extract::Request,
    http::{
        Method,
        header::{ALLOW, CONTENT_TYPE},
    },
    response::IntoResponse,
};
use futures_util::{StreamExt, future::BoxFuture};
use precast_node::Node;
use precast_protocol::batch::MAX_BYTES;
use tracing::Span;

use super::{dispatch::Dispatcher, inner_request::Targets, json, multipart};
use crate::{
    base::{
        body,
        caller::Caller,
        error::{ApiError, ApiResult},
        metrics::Metrics,
    },
    limits::rate::RateLimiter,
    routing::{endpoint::BatchHandler, routes::Routes},
};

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

        let (head, body) = request.into_parts();
        let bytes = body::read(body, MAX_BYTES).await?;
        let targets = Targets { domain: &self.node.settings().domain, routes: &routes };
        let (steps, framing) = match head.uri.path() {
            multipart::PATH => multipart::parse(&head.headers, bytes.clone(), &targets)?,
            _ => json::parse(&bytes, &targets)?,
        };
        // All are charged first, so that 429 means that nothing ran. The outer request has paid for one.
        self.rate_limiter.charge(caller.client, steps.len().saturating_sub(1))?;
        self.metrics.count_batch(steps.len());

        // A part has to see the writes before it, so the outer request's revision is not passed on.
        let caller = Caller { is_in_batch: true, ..Caller::new(caller.requester, caller.client) };
        let content_type = framing.content_type();
        let dispatcher = Dispatcher::new(routes, self.node.clone(), caller, Span::current(), steps, framing);
        // The body counts against its sender's memory for as long as it is held, and so stands in for the steps.
        let answers = dispatcher.stream().inspect(move |_| {
            let _held = &bytes;
        });
        Ok(([(CONTENT_TYPE, content_type)], Body::from_stream(answers)).into_response())
    }
}
