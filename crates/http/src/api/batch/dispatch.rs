//! Runs the parts in order (§7), and writes each answer as it comes (§6).

use std::{
    collections::VecDeque,
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    body::{Body, Bytes},
    http::{Method, Response},
    response::IntoResponse,
};
use futures_util::{Stream, StreamExt, stream};
use precast_node::Node;
use precast_protocol::batch::{Boundary, MAX_BYTES, Part};
use tracing::{Instrument, Span};

use super::inner_request::{self, InnerRequest};
use crate::{
    api::commit,
    base::{
        body,
        caller::Caller,
        error::{ApiError, ApiResult},
        logging,
    },
    routing::routes::Routes,
};

/// Other writes wait for a run, so it is kept to some milliseconds.
const MAX_COMMITS_PER_RUN: usize = 128;

/// Answers are sent, and other requests get a turn, after this many bytes or this much time.
const MAX_CHUNK_BYTES: usize = 128 << 10;
const TIME_SLICE: Duration = Duration::from_millis(1);

pub(super) struct Dispatcher {
    pub(super) routes: Arc<Routes>,
    pub(super) node: Arc<Node>,
    pub(super) caller: Caller,
    /// The response's boundary.
    pub(super) boundary: Boundary,
    /// The batch's span. The parts run after its handler has returned, so it is not the current one by then.
    pub(super) span: Span,
}

/// The parts that have not run yet, each with its request or with why it has none.
type Queue = VecDeque<(Part, ApiResult<InnerRequest>)>;

impl Dispatcher {
    /// A part runs only when the connection asks for more. So memory does not grow with the answers, and the
    /// parts after a client has left never run.
    pub(super) fn stream(self, parts: Vec<Part>) -> impl Stream<Item = Result<Vec<u8>, Infallible>> {
        let prepare = |part: Part| {
            let request = inner_request::prepare(&part, &self.node.settings().domain, &self.routes);
            (part, request)
        };
        let queue: Queue = parts.into_iter().map(prepare).collect();
        stream::unfold(Some((self, queue)), async |unfinished| {
            let (dispatcher, mut queue) = unfinished?;
            let (mut chunk, start) =
                (Vec::with_capacity((queue.len() << 11).min(MAX_CHUNK_BYTES)), Instant::now());
            while !queue.is_empty() && chunk.len() < MAX_CHUNK_BYTES && start.elapsed() < TIME_SLICE {
                dispatcher.run_next(&mut queue, &mut chunk).await;
            }
            if queue.is_empty() {
                dispatcher.boundary.write_end(&mut chunk);
                return Some((Ok(chunk), None));
            }
            tokio::task::yield_now().await;
            Some((Ok(chunk), Some((dispatcher, queue))))
        })
        // Compression polls a body again after its end.
        .fuse()
    }

    /// Runs one part, or one run of commits.
    async fn run_next(&self, queue: &mut Queue, out: &mut Vec<u8>) {
        let commits = queue.iter().map_while(|(_, inner)| self.commit_body(inner.as_ref().ok()?));
        let commits: Vec<Bytes> = commits.take(MAX_COMMITS_PER_RUN).collect();
        if !commits.is_empty() {
            Box::pin(self.run_commits(&commits, queue, out)).await;
        } else if let Some((part, inner)) = queue.pop_front() {
            let span = self.span_of(&part, &inner);
            let response = self.answer(inner).instrument(span).await;
            self.boundary.write_response(out, part.id(), &response);
        }
    }

    /// `commits` are the bodies of the first parts in `queue`.
    async fn run_commits(&self, commits: &[Bytes], queue: &mut Queue, out: &mut Vec<u8>) {
        let span_of = |index: usize| {
            let (part, inner) = &queue[index];
            self.span_of(part, inner)
        };
        let responses = commit::answer_run(&self.node, commits, span_of).instrument(self.span.clone()).await;
        for ((part, _), response) in queue.drain(..commits.len()).zip(responses) {
            self.boundary.write_response(out, part.id(), &buffered(response, usize::MAX).await);
        }
    }

    async fn answer(&self, inner: ApiResult<InnerRequest>) -> Response<Bytes> {
        // A write that was applied must not look refused. Its answer is bounded by its request.
        let is_read = inner.as_ref().is_ok_and(|inner| inner.request.method().is_safe());
        let max_bytes = if is_read { MAX_BYTES } else { usize::MAX };
        let response = match inner {
            Ok(InnerRequest { request, rules }) => {
                self.routes.answer(rules, self.caller.clone(), request.map(Body::from)).await
            }
            Err(error) => error.into_response(),
        };
        buffered(response, max_bytes).await
    }

    /// The body of a part that can join a run of commits. One that is too large is left for its route to refuse.
    fn commit_body(&self, InnerRequest { request, rules }: &InnerRequest) -> Option<Bytes> {
        if request.method() != Method::POST || request.uri().path() != commit::PATH {
            return None;
        }
        let max_bytes = rules.body.max_bytes(&self.caller.requester).ok()?;
        (request.body().len() <= max_bytes).then(|| request.body().clone())
    }

    fn span_of(&self, part: &Part, inner: &ApiResult<InnerRequest>) -> Span {
        logging::part_span(&self.span, part.id(), inner.as_ref().ok().map(|inner| &inner.request))
    }
}

/// A part needs its length up front (§6), so its answer is held whole.
async fn buffered(mut response: Response<Body>, max_bytes: usize) -> Response<Bytes> {
    loop {
        let (head, body) = response.into_parts();
        let error = match body::read(body, max_bytes).await {
            Ok(bytes) => return Response::from_parts(head, bytes),
            Err(ApiError::TooLarge(_)) => {
                ApiError::TooLarge(format!("the answer has more than {max_bytes} bytes; ask for it alone"))
            }
            Err(error) => ApiError::Internal(format!("a part's answer broke off: {error:?}")),
        };
        response = error.into_response();
    }
}
