//! Explains a request that is too long to parse.
//!
//! hyper answers such a one by itself, with an empty 414 or 431 that a browser hides from the app for lack of CORS. It
//! has no hook for that. So its answer is recognised on the way out, and replaced with an error like any other.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::{Buf, Bytes};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::activity::Activity;

/// The most that the `http` crate can parse.
const MAX_TARGET_BYTES: u32 = 65_534;
/// The longest target, with a token and the usual headers.
pub(super) const MAX_HEAD_BYTES: u32 = 80 << 10;

/// Closing a socket with input unread resets it, and the client loses the answer. So this much is read first.
const MAX_DISCARDED_BYTES: usize = 1 << 20;

pub(super) struct ExplainOversize<S> {
    stream: S,
    activity: Activity,
    /// What is still to be written in place of hyper's answer.
    replacement: Bytes,
    bytes_to_discard: usize,
}

impl<S: AsyncWrite + Unpin> ExplainOversize<S> {
    pub(super) fn new(stream: S, activity: Activity) -> Self {
        Self { stream, activity, replacement: Bytes::new(), bytes_to_discard: 0 }
    }

    /// Says whether `bytes` are hyper's answer, and then takes them as written.
    fn replace(&mut self, bytes: &[u8]) -> bool {
        let is_own_answer = self.activity.is_between_answers() && bytes.ends_with(b"\r\n\r\n");
        let Some(replacement) = is_own_answer.then(|| explanation(bytes)).flatten() else { return false };
        (self.replacement, self.bytes_to_discard) = (replacement.into(), MAX_DISCARDED_BYTES);
        true
    }

    fn poll_replacement(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.replacement.is_empty() {
            match ready!(Pin::new(&mut self.stream).poll_write(context, &self.replacement))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => self.replacement.advance(written),
            }
        }
        Poll::Ready(Ok(()))
    }
}

fn explanation(answer: &[u8]) -> Option<String> {
    let status = ["414 URI Too Long", "431 Request Header Fields Too Large"].into_iter().find(|status| {
        answer.strip_prefix(b"HTTP/1.1 ").is_some_and(|rest| rest.starts_with(status.as_bytes()))
    })?;
    let message = format!(
        "a request's path and query have at most {MAX_TARGET_BYTES} bytes, and {MAX_HEAD_BYTES} together with at most \
         100 headers; ask for less at a time"
    );
    let body = json!({ "error": message, "code": "too-large" }).to_string();
    Some(format!(
        "HTTP/1.1 {status}\r\nconnection: close\r\naccess-control-allow-origin: *\r\n\
         content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    ))
}

impl<S: AsyncRead + Unpin> AsyncRead for ExplainOversize<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for ExplainOversize<S> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        match slices {
            [only] if self.replace(only) => Poll::Ready(Ok(only.len())),
            _ => Pin::new(&mut self.stream).poll_write_vectored(context, slices),
        }
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_replacement(context))?;
        // hyper flushes the stream only once its own buffer is empty.
        self.activity.note_flush();
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_replacement(context))?;
        ready!(Pin::new(&mut self.stream).poll_shutdown(context))?;
        while self.bytes_to_discard > 0 {
            let mut bytes = [0; 4096];
            let mut buffer = ReadBuf::new(&mut bytes);
            ready!(Pin::new(&mut self.stream).poll_read(context, &mut buffer))?;
            self.bytes_to_discard = match buffer.filled().len() {
                0 => 0,
                read => self.bytes_to_discard.saturating_sub(read),
            };
        }
        Poll::Ready(Ok(()))
    }
}
