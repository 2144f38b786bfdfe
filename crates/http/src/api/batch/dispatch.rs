//! Runs the parts in order (§7), and writes each answer as it comes (§6).

use std::{
    collections::VecDeque,
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    body::{Body, Bytes},
    http::Response,
    response::IntoResponse,
};
use futures_util::{Stream, StreamExt, stream};
use precast_node::{CommitRequest, Node, Resolved};
use precast_protocol::{Uri, batch::MAX_BYTES};
use tracing::{Instrument, Span};

use super::{
    inner_request::InnerRequest,
    resolves::{self, Responder},
    step::{Framing, Label, Step},
};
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

/// A Reference's redirect may wait for another host. After this long the answers so far are sent, and the rest run one by one.
const MAX_RESOLVE_RUN_TIME: Duration = Duration::from_millis(50);

/// Answers are sent, and other requests get a turn, after the part or run that passes this many bytes or this much time.
const MAX_CHUNK_BYTES: usize = 128 << 10;
const TIME_SLICE: Duration = Duration::from_millis(1);

pub(super) struct Dispatcher {
    routes: Arc<Routes>,
    node: Arc<Node>,
    caller: Caller,
    /// The batch's span. The parts run after its handler has returned, so it is not the current one by then.
    span: Span,
    /// The steps that have not run yet.
    queue: VecDeque<Step>,
    /// Whether each of the others has succeeded.
    successes: Vec<bool>,
    framing: Box<dyn Framing>,
    /// The index of a step. The resolves before it have been tried together, and those that are left run one by one.
    first_joinable: usize,
}

impl Dispatcher {
    pub(super) fn new(
        routes: Arc<Routes>,
        node: Arc<Node>,
        caller: Caller,
        span: Span,
        steps: Vec<Step>,
        framing: Box<dyn Framing>,
    ) -> Self {
        Self {
            routes,
            node,
            caller,
            span,
            successes: Vec::with_capacity(steps.len()),
            queue: steps.into(),
            framing,
            first_joinable: 0,
        }
    }

    /// A part or a run of them starts only when the connection asks for more. So memory does not grow with the answers, and the
    /// parts after a client has left never run.
    pub(super) fn stream(self) -> impl Stream<Item = Result<Vec<u8>, Infallible>> {
        stream::unfold(Some(self), async |unfinished| {
            let mut dispatcher = unfinished?;
            let mut chunk = Vec::with_capacity((dispatcher.queue.len() << 11).min(MAX_CHUNK_BYTES));
            let start = Instant::now();
            while !dispatcher.queue.is_empty()
                && chunk.len() < MAX_CHUNK_BYTES
                && start.elapsed() < TIME_SLICE
            {
                dispatcher.run_next(&mut chunk).await;
            }
            if dispatcher.queue.is_empty() {
                dispatcher.framing.write_end(&mut chunk);
                return Some((Ok(chunk), None));
            }
            tokio::task::yield_now().await;
            Some((Ok(chunk), Some(dispatcher)))
        })
        // A compressor may poll a body again after its end.
        .fuse()
    }

    /// Runs one part, one run of resolves or of commits, or one group.
    async fn run_next(&mut self, out: &mut Vec<u8>) {
        if self.successes.len() >= self.first_joinable
            && let Some(uris) = resolves::leading_uris(&self.queue)
        {
            return Box::pin(self.run_resolves(&uris, out)).await;
        }
        let responses = if self.queue[0].label.group.is_some() {
            Box::pin(self.run_group()).await
        } else {
            let can_join = |step: &&Step| {
                step.label.group.is_none() && self.commit_of(step).is_some_and(|it| it.is_ok())
            };
            match self.queue.iter().take(MAX_COMMITS_PER_RUN).take_while(can_join).count() {
                0 => return self.run_one(out).await,
                count => Box::pin(self.run_commits(count)).await,
            }
        };
        for response in responses {
            let step = self.queue.pop_front().expect("each response has its step");
            self.finish(&step.label, &buffered(response, usize::MAX).await, out);
        }
    }

    async fn run_one(&mut self, out: &mut Vec<u8>) {
        let step = self.queue.pop_front().expect("it is called while there is one");
        let (span, dependencies) = (self.span_of(&step), self.check_dependencies(&step));
        let response = self.answer(dependencies.and(step.inner)).instrument(span).await;
        self.finish(&step.label, &response, out);
    }

    /// Answers the first resolves just as if each had come alone, with one read of the store for all.
    async fn run_resolves(&mut self, uris: &[Uri], out: &mut Vec<u8>) {
        let read = resolves::read(&self.node, &self.caller.requester, uris).instrument(self.span.clone());
        self.first_joinable = self.successes.len() + uris.len();
        let Some(outcomes) = read.await else { return };
        let (responder, start) = (Responder::new(self.routes.state()), Instant::now());
        for outcome in outcomes {
            let is_reference = matches!(outcome, Ok(Resolved::Reference { .. }));
            let step = self.queue.pop_front().expect("each outcome has its step");
            let span = self.span_of(&step);
            let inner = step.inner.expect("it is a resolve");
            let response = responder.respond(&self.caller.requester, inner, outcome).instrument(span).await;
            self.finish(&step.label, &buffered(response, MAX_BYTES).await, out);
            if is_reference && start.elapsed() > MAX_RESOLVE_RUN_TIME {
                break;
            }
        }
    }

    /// Answers the first commits just as if each had come alone, with one fsync for all.
    async fn run_commits(&self, count: usize) -> Vec<Response<Body>> {
        let requests =
            Vec::from_iter(self.queue.iter().take(count).filter_map(|step| self.commit_of(step)?.ok()));
        let outcomes = self.node.committer().commit(&requests).instrument(self.span.clone()).await;
        commit::respond(&requests, outcomes, |index| self.span_of(&self.queue[index]))
    }

    async fn run_group(&self) -> Vec<Response<Body>> {
        let members = self.queue.iter().take_while(|step| step.label.group == self.queue[0].label.group);
        let commits =
            Vec::from_iter(members.map(|step| self.commit_of(step).expect("a group has only commits")));
        if commits.iter().any(Result::is_err) {
            let refuse = |(commit, step): (ApiResult<_>, &Step)| {
                let error = commit.err().unwrap_or_else(|| precast_node::Error::FailedDependency.into());
                self.span_of(step).in_scope(|| error.into_response())
            };
            return commits.into_iter().zip(&self.queue).map(refuse).collect();
        }
        let requests = Vec::from_iter(commits.into_iter().flatten());
        let outcomes = self.node.committer().commit_atomically(&requests).instrument(self.span.clone()).await;
        commit::respond(&requests, outcomes, |index| self.span_of(&self.queue[index]))
    }

    fn finish(&mut self, label: &Label, response: &Response<Bytes>, out: &mut Vec<u8>) {
        self.successes.push(response.status().is_success());
        self.framing.write_response(out, label, response);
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

    /// `None` if the step is no commit, and an error if it cannot run now.
    fn commit_of<'a>(&self, step: &'a Step) -> Option<ApiResult<CommitRequest<'a>>> {
        let InnerRequest { request, rules } = step.inner.as_ref().ok().filter(|inner| inner.is_commit())?;
        let max_bytes =
            self.check_dependencies(step).and_then(|()| rules.body.max_bytes(&self.caller.requester));
        let fits = max_bytes.and_then(|max_bytes| body::check_size(request.body().len(), max_bytes));
        Some(fits.map(|()| commit::request(request.headers(), request.body())))
    }

    /// Also fails if one has not run yet.
    fn check_dependencies(&self, step: &Step) -> ApiResult<()> {
        if step.depends_on.iter().all(|&index| self.successes.get(index) == Some(&true)) {
            return Ok(());
        }
        Err(ApiError::FailedDependency("not run, since a request in its dependsOn has failed".into()))
    }

    fn span_of(&self, step: &Step) -> Span {
        logging::part_span(&self.span, &step.label.id, step.inner.as_ref().ok().map(|inner| &inner.request))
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
