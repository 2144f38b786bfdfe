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

use crate::{
    client_address::ClientAddress,
    error::{ApiError, ApiResult},
    ledger::{Held, Ledger, Share},
};

/// Room for the largest import, or five of the largest batches.
const MAX_BYTES_OF_ONE: usize = 96 << 20;

/// Past this much in all, an address gets only what ordinary requests need. Past the second, nothing.
const CROWDED_BYTES: usize = 192 << 20;
const MAX_BYTES: usize = 320 << 20;
const ORDINARY_BYTES: usize = 2 << 20;

/// What the head of an answer takes, and what gzip does.
const ANSWER_BYTES: usize = 4 << 10;
const COMPRESSOR_BYTES: usize = 320 << 10;

#[derive(Default)]
pub(crate) struct Memory(Ledger);

impl Memory {
    pub(crate) fn total_bytes(&self) -> usize {
        self.0.total()
    }

    pub(crate) fn check_room(&self, client: ClientAddress) -> ApiResult<()> {
        check(self.0.held(client))
    }

    pub(crate) fn share_of(&self, client: ClientAddress) -> Share {
        self.0.take(client, 0)
    }

    pub(crate) fn grow(&self, share: &mut Share, bytes: usize) -> ApiResult<()> {
        check(share.resize(bytes))
    }

    pub(crate) fn hold_answer(&self, client: ClientAddress, body: Body, may_be_compressed: bool) -> Body {
        let overhead = ANSWER_BYTES + if may_be_compressed { COMPRESSOR_BYTES } else { 0 };
        let share = self.0.take(client, overhead + body.size_hint().lower() as usize);
        Body::new(Answer { body, share })
    }
}

fn check(Held { total, own }: Held) -> ApiResult<()> {
    let problem = match total {
        _ if own > MAX_BYTES_OF_ONE => "your address has too many large requests or unread answers under way",
        CROWDED_BYTES.. if own > ORDINARY_BYTES => "the server has too many large requests under way",
        MAX_BYTES.. => "the server has too many requests under way",
        _ => return Ok(()),
    };
    Err(ApiError::RateLimited(problem.into(), Duration::ZERO))
}

/// A piece of a body lives on in the connection's buffer, so each has a share of its own.
struct Answer {
    body: Body,
    share: Share,
}

impl HttpBody for Answer {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let polled = Pin::new(&mut self.body).poll_frame(context);
        polled.map_ok(|frame| frame.map_data(|data| self.share.another(data.len()).hold(data)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
