//! Notices a connection that has stalled.
//!
//! One rule covers a client that sends nothing, one that never finishes its headers and one that never reads, in both
//! versions of HTTP: for too long no request has been worked on, and no piece of an answer has been taken. Other
//! traffic does not count, or a trickle or a ping would do.

use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use axum::body::{Body, Bytes, HttpBody};
use hyper::body::{Frame, SizeHint};
use tokio::time::{Instant, sleep_until};

/// A slow reader of a large answer shows progress with each piece.
pub(super) const MAX_PIECE_BYTES: usize = 128 << 10;

/// Longer than the minute for which proxies and browsers reuse an idle connection, so that it is they who close it.
const STALL_TIMEOUT: Duration = Duration::from_secs(75);

#[derive(Clone)]
pub(super) struct Activity(Arc<Counters>);

struct Counters {
    opened: Instant,
    last_progress_ms: AtomicU64,
    requests_in_progress: AtomicUsize,
    /// Those, and the ones whose answers have not all been handed to the connection.
    open_requests: AtomicUsize,
    has_unflushed_answer: AtomicBool,
}

/// A request that is being worked on.
pub(super) struct RequestGuard(Activity);

impl Activity {
    pub(super) fn new() -> Self {
        Self(Arc::new(Counters {
            opened: Instant::now(),
            last_progress_ms: 0.into(),
            requests_in_progress: 0.into(),
            open_requests: 0.into(),
            has_unflushed_answer: false.into(),
        }))
    }

    pub(super) fn begin_request(&self) -> RequestGuard {
        self.0.requests_in_progress.fetch_add(1, Relaxed);
        self.0.open_requests.fetch_add(1, Relaxed);
        self.0.has_unflushed_answer.store(true, Relaxed);
        RequestGuard(self.clone())
    }

    /// Says that all that the connection was given has been written.
    pub(super) fn note_flush(&self) {
        if self.0.open_requests.load(Relaxed) == 0 {
            self.0.has_unflushed_answer.store(false, Relaxed);
        }
    }

    /// Whether what is written now cannot be a part of one of our answers.
    pub(super) fn is_between_answers(&self) -> bool {
        !self.0.has_unflushed_answer.load(Relaxed)
    }

    pub(super) async fn stalled(&self) {
        let deadline =
            || self.0.opened + Duration::from_millis(self.0.last_progress_ms.load(Relaxed)) + STALL_TIMEOUT;
        while Instant::now() < deadline() {
            sleep_until(deadline()).await;
            if self.0.requests_in_progress.load(Relaxed) > 0 {
                self.mark_progress();
            }
        }
    }

    fn mark_progress(&self) {
        self.0.last_progress_ms.store(self.0.opened.elapsed().as_millis() as u64, Relaxed);
    }
}

impl RequestGuard {
    /// Ends the work, and watches its answer go out.
    pub(super) fn answer(self, body: Body) -> WatchedBody {
        WatchedBody { body, rest: Bytes::new(), activity: self.0.clone() }
    }
}

impl Drop for RequestGuard {
    fn drop(&mut self) {
        self.0.mark_progress();
        self.0.0.requests_in_progress.fetch_sub(1, Relaxed);
    }
}

pub(super) struct WatchedBody {
    body: Body,
    rest: Bytes,
    activity: Activity,
}

impl Drop for WatchedBody {
    fn drop(&mut self) {
        self.activity.0.open_requests.fetch_sub(1, Relaxed);
    }
}

impl HttpBody for WatchedBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        self.activity.mark_progress();
        if self.rest.is_empty() {
            match ready!(Pin::new(&mut self.body).poll_frame(context)).transpose()?.map(Frame::into_data) {
                Some(Ok(data)) => self.rest = data,
                trailers_or_end => return Poll::Ready(trailers_or_end.and_then(Result::err).map(Ok)),
            }
        }
        let length = self.rest.len().min(MAX_PIECE_BYTES);
        Poll::Ready(Some(Ok(Frame::data(self.rest.split_to(length)))))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body
            .size_hint()
            .exact()
            .map_or_else(SizeHint::new, |bytes| SizeHint::with_exact(bytes + self.rest.len() as u64))
    }
}
