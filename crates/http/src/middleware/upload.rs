//! Receives a request's body, within its limits of size, time and memory. Handlers get it whole.

use std::time::Duration;

use axum::{
    body::{Body, HttpBody},
    extract::Request,
};
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout_at};

use crate::{
    base::{
        body,
        caller::Caller,
        error::{ApiError, ApiResult},
    },
    limits::memory::MemoryLimiter,
    routing::request_body::BodyRule,
};

/// A body has this long, and a second more for each so many bytes that have come. A poor mobile link is faster.
const GRACE: Duration = Duration::from_secs(30);
const MIN_BYTES_PER_SECOND: usize = 16 << 10;

/// Memory is claimed in steps, so that a body in tiny pieces costs no more than another.
const CLAIM_BYTES: usize = 16 << 10;

pub(super) async fn receive(
    memory: &MemoryLimiter,
    rule: BodyRule,
    caller: &Caller,
    mut request: Request,
) -> ApiResult<Request> {
    if !request.body().is_end_stream() {
        let max_bytes = rule.max_bytes(&caller.requester)?;
        let body = std::mem::take(request.body_mut());
        *request.body_mut() = Box::pin(collect(memory, caller, body, max_bytes)).await?;
    }
    Ok(request)
}

async fn collect(
    memory: &MemoryLimiter,
    caller: &Caller,
    mut body: Body,
    max_bytes: usize,
) -> ApiResult<Body> {
    let announced = body.size_hint().lower().try_into().unwrap_or(usize::MAX);
    body::check_size(announced, max_bytes)?;
    let (began, mut bytes, mut permit) = (Instant::now(), Vec::new(), memory.empty_permit(caller.client));
    loop {
        let deadline = began + GRACE + Duration::from_secs((bytes.len() / MIN_BYTES_PER_SECOND) as u64);
        let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(|_| too_slow())? else {
            return Ok(permit.hold(bytes).into());
        };
        let data = frame.map_err(|error| ApiError::invalid("body", error))?.into_data().unwrap_or_default();
        let length = bytes.len() + data.len();
        body::check_size(length, max_bytes)?;
        memory.grow(&mut permit, length.next_multiple_of(CLAIM_BYTES))?;
        bytes.extend_from_slice(&data);
    }
}

fn too_slow() -> ApiError {
    ApiError::TooSlow(format!("the body came at less than {MIN_BYTES_PER_SECOND} bytes a second"))
}
