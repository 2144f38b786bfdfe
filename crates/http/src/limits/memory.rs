//! Bounds the memory that is in requests' bodies, and in answers that have not been read yet.
//!
//! An answer that has been made is always sent. What is refused is the next request of whoever holds too much.

use std::{
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use axum::body::{Body, Bytes, HttpBody};
use hyper::body::{Frame, SizeHint};

use super::usage::{Permit, Usage, UsageTracker};
use crate::base::{
    client_address::ClientAddress,
    encoding::STREAM_COMPRESSOR_BYTES,
    error::{ApiError, ApiResult},
};

/// Room for the largest import, or five of the largest batches.
const MAX_BYTES_PER_ADDRESS: usize = 96 << 20;

/// Past this much in all, an address gets only what ordinary requests need. Past the second, nothing.
const HIGH_USAGE_BYTES: usize = 192 << 20;
const MAX_BYTES: usize = 320 << 20;
const ORDINARY_BYTES: usize = 2 << 20;

/// Until this much is in use, answers that are in one piece count only towards the total. So an ordinary request takes no
/// lock, and an address can hold at most this much more than its ceiling.
const UNATTRIBUTED_BYTES: usize = 8 << 20;

/// What the head of an answer takes.
const ANSWER_BYTES: usize = 4 << 10;

/// Clones share their counts.
#[derive(Clone, Default)]
pub(crate) struct MemoryLimiter(UsageTracker);

impl MemoryLimiter {
    pub(crate) fn total_bytes(&self) -> usize {
        self.0.total()
    }

    pub(crate) fn check_room(&self, client: ClientAddress) -> ApiResult<()> {
        if self.0.total() <= MAX_BYTES_PER_ADDRESS { Ok(()) } else { check(self.0.usage(client)) }
    }

    pub(crate) fn empty_permit(&self, client: ClientAddress) -> Permit {
        self.0.acquire(Some(client), 0)
    }

    pub(crate) fn grow(&self, permit: &mut Permit, bytes: usize) -> ApiResult<()> {
        check(permit.resize(bytes))
    }

    /// `plain_bytes` are what the handler has made. A body that is compressed as it is sent holds them all until its end.
    pub(crate) fn track_answer(
        &self,
        client: ClientAddress,
        body: Body,
        plain_bytes: usize,
        is_compressed: bool,
    ) -> Body {
        let whole_bytes = body.size_hint().exact().map(|bytes| bytes as usize);
        let compressor_bytes = if is_compressed { STREAM_COMPRESSOR_BYTES } else { 0 };
        let bytes = ANSWER_BYTES + whole_bytes.unwrap_or(plain_bytes + compressor_bytes);
        let is_attributed = whole_bytes.is_none() || self.0.total() + bytes > UNATTRIBUTED_BYTES;
        let permit = self.0.acquire(is_attributed.then_some(client), bytes);
        Body::new(TrackedBody { body, permit })
    }
}

fn check(Usage { total, own }: Usage) -> ApiResult<()> {
    let problem = match total {
        _ if own > MAX_BYTES_PER_ADDRESS => {
            "your address has too many large requests or unread answers under way"
        }
        HIGH_USAGE_BYTES.. if own > ORDINARY_BYTES => "the server has too many large requests under way",
        MAX_BYTES.. => "the server has too many requests under way",
        _ => return Ok(()),
    };
    Err(ApiError::RateLimited(problem.into(), Duration::ZERO))
}

/// A piece of a body lives on in the connection's buffer, so each has a permit of its own.
struct TrackedBody {
    body: Body,
    permit: Permit,
}

impl HttpBody for TrackedBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let polled = Pin::new(&mut self.body).poll_frame(context);
        polled.map_ok(|frame| frame.map_data(|data| self.permit.another(data.len()).hold(data)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_requests_are_refused_before_ordinary_ones() {
        let has_room = |total, own| check(Usage { total, own }).is_ok();
        assert!(has_room(MAX_BYTES_PER_ADDRESS, MAX_BYTES_PER_ADDRESS));
        assert!(!has_room(MAX_BYTES_PER_ADDRESS + 1, MAX_BYTES_PER_ADDRESS + 1));
        assert!(has_room(HIGH_USAGE_BYTES, ORDINARY_BYTES));
        assert!(!has_room(HIGH_USAGE_BYTES, ORDINARY_BYTES + 1));
        assert!(!has_room(MAX_BYTES, 0));
    }
}
