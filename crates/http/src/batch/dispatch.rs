//! Runs the parts in order (§7), and writes each answer as it comes (§6).

use std::{
    collections::VecDeque,
    convert::Infallible,
    time::{Duration, Instant},
};

use axum::{
    body::{Body, Bytes},
    http::{Method, Request, Response},
    response::IntoResponse,
};
use futures_util::{Stream, StreamExt, stream};
use precast_protocol::batch::{Boundary, MAX_BYTES, Part};

use super::inner_request;
use crate::{
    body::{self, MAX_REQUEST_BYTES},
    error::{ApiError, ApiResult},
    front::{Caller, Front},
    routes::{self, commit},
};

/// Other writes wait for a run, so it is kept to some milliseconds.
const MAX_COMMITS_PER_RUN: usize = 128;

/// Answers are sent, and other requests get a turn, after this many bytes or this much time.
const MAX_CHUNK_BYTES: usize = 128 << 10;
const TIME_SLICE: Duration = Duration::from_millis(1);

pub(super) struct Dispatcher {
    pub(super) front: Front,
    pub(super) caller: Caller,
    /// The response's boundary.
    pub(super) boundary: Boundary,
}

/// The parts that have not run yet, each with its request or with why it has none.
type Queue = VecDeque<(Part, ApiResult<Request<Bytes>>)>;

impl Dispatcher {
    /// A part runs only when the connection asks for more. So memory does not grow with the answers, and the
    /// parts after a client has left never run.
    pub(super) fn stream(self, parts: Vec<Part>) -> impl Stream<Item = Result<Vec<u8>, Infallible>> {
        let prepare = |part: Part| {
            let request = inner_request::prepare(&part, &self.front.app.node.settings().domain);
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
        let commits = queue.iter().map_while(|(_, request)| commit_body(request.as_ref().ok()?));
        let commits: Vec<Bytes> = commits.take(MAX_COMMITS_PER_RUN).collect();
        if !commits.is_empty() {
            let responses = Box::pin(commit::answer_run(&self.front.app, &commits)).await;
            for ((part, _), response) in queue.drain(..commits.len()).zip(responses) {
                self.boundary.write_response(out, part.id(), &buffered(response, usize::MAX).await);
            }
        } else if let Some((part, request)) = queue.pop_front() {
            // A write that was applied must not look refused. Its answer is bounded by its request.
            let is_read = request.as_ref().is_ok_and(|request| request.method().is_safe());
            let max_bytes = if is_read { MAX_BYTES } else { usize::MAX };
            let response = buffered(self.answer(request).await, max_bytes).await;
            self.boundary.write_response(out, part.id(), &response);
        }
    }

    async fn answer(&self, request: ApiResult<Request<Bytes>>) -> Response<Body> {
        match request {
            Ok(request) => {
                routes::answer(&self.front.routes, self.caller.clone(), request.map(Body::from)).await
            }
            Err(error) => error.into_response(),
        }
    }
}

/// One that is too large is left for its route to refuse.
fn commit_body(request: &Request<Bytes>) -> Option<Bytes> {
    let is_commit = request.method() == Method::POST && request.uri().path() == commit::PATH;
    (is_commit && request.body().len() <= MAX_REQUEST_BYTES).then(|| request.body().clone())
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
