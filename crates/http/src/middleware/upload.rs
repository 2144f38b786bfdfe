//! Receives a request's body, within its limits of size, time and memory. Most handlers get it whole.

use std::pin::pin;

use axum::{
    body::{Body, HttpBody},
    extract::Request,
};
use futures_util::TryStreamExt;

use crate::{
    base::{body, body_timeout::timed, caller::Caller, error::ApiResult},
    limits::memory::MemoryLimiter,
    routing::request_body::BodyRule,
};

/// Memory is claimed in steps, so that a body in tiny pieces costs no more than another.
const CLAIM_BYTES: usize = 16 << 10;

pub(super) async fn receive(
    memory: &MemoryLimiter,
    rule: BodyRule,
    caller: &Caller,
    mut request: Request,
) -> ApiResult<Request> {
    if !request.body().is_end_stream() && !matches!(rule, BodyRule::Streamed) {
        let max_bytes = rule.max_bytes(&caller.requester)?;
        let body = std::mem::take(request.body_mut());
        *request.body_mut() = Box::pin(collect(memory, caller, body, max_bytes)).await?;
    }
    Ok(request)
}

async fn collect(memory: &MemoryLimiter, caller: &Caller, body: Body, max_bytes: usize) -> ApiResult<Body> {
    let announced = body.size_hint().lower().try_into().unwrap_or(usize::MAX);
    body::check_size(announced, max_bytes)?;
    let (mut pieces, mut bytes, mut permit) =
        (pin!(timed(body)), Vec::new(), memory.empty_permit(caller.client));
    while let Some(data) = pieces.try_next().await? {
        let length = bytes.len() + data.len();
        body::check_size(length, max_bytes)?;
        memory.grow(&mut permit, length.next_multiple_of(CLAIM_BYTES))?;
        bytes.extend_from_slice(&data);
    }
    Ok(permit.hold(bytes).into())
}
