//! Notices a connection that has stalled.
//!
//! One rule covers a client that sends nothing, one that never finishes its headers and one that never reads, in both
//! versions of HTTP: for too long no request has been worked on, and nothing could be sent. Bytes that come in do
//! not count, or a trickle would do.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    time::{Instant, sleep_until},
};

use crate::ledger::Share;

/// Longer than the minute for which proxies and browsers reuse an idle connection, so that it is they who close it.
const STALL_TIMEOUT: Duration = Duration::from_secs(75);

#[derive(Clone)]
pub(super) struct Activity(Arc<Marks>);

struct Marks {
    opened: Instant,
    last_progress_ms: AtomicU64,
    requests_in_work: AtomicUsize,
}

/// A request that is being worked on.
pub(super) struct Work(Activity);

impl Activity {
    pub(super) fn begin_work(&self) -> Work {
        self.0.requests_in_work.fetch_add(1, Relaxed);
        Work(self.clone())
    }

    pub(super) async fn stalled(&self) {
        let deadline =
            || self.0.opened + Duration::from_millis(self.0.last_progress_ms.load(Relaxed)) + STALL_TIMEOUT;
        while Instant::now() < deadline() {
            sleep_until(deadline()).await;
            if self.0.requests_in_work.load(Relaxed) > 0 {
                self.mark_progress();
            }
        }
    }

    fn mark_progress(&self) {
        self.0.last_progress_ms.store(self.0.opened.elapsed().as_millis() as u64, Relaxed);
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        self.0.mark_progress();
        self.0.0.requests_in_work.fetch_sub(1, Relaxed);
    }
}

/// A connection's stream. It holds the connection's place, since it lives on in a WebSocket.
pub(super) struct Socket {
    stream: TcpStream,
    activity: Activity,
    _place: Share,
}

impl Socket {
    pub(super) fn new(stream: TcpStream, place: Share) -> (Self, Activity) {
        // A batch is written in pieces, which Nagle's algorithm would hold back.
        if let Err(error) = stream.set_nodelay(true) {
            tracing::debug!(%error, "TCP_NODELAY not set");
        }
        let activity = Activity(Arc::new(Marks {
            opened: Instant::now(),
            last_progress_ms: 0.into(),
            requests_in_work: 0.into(),
        }));
        (Self { stream, activity: activity.clone(), _place: place }, activity)
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        if written.is_ready() {
            self.activity.mark_progress();
        }
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
