//! Receives a request's body, within its limits of size, time and memory. Most handlers get it whole.

use std::{pin::pin, time::Duration};

use axum::{
    body::{Body, Bytes, HttpBody},
    extract::Request,
};
use futures_util::{Stream, TryStreamExt, stream};
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout};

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

/// Otherwise a large body that stops near its end would be waited for for hours.
const MAX_PAUSE: Duration = Duration::from_mins(5);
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

/// The pieces of a body, and an error if they come too slowly. Only the time spent waiting for them counts.
pub(crate) fn timed(body: Body) -> impl Stream<Item = ApiResult<Bytes>> {
    stream::try_unfold((body, GRACE), async |(mut body, time_left)| {
        let began = Instant::now();
        let Some(frame) = timeout(time_left.min(MAX_PAUSE), body.frame()).await.map_err(|_| too_slow())?
        else {
            return Ok(None);
        };
        let data = frame.map_err(|error| ApiError::invalid("body", error))?.into_data().unwrap_or_default();
        let earned = Duration::from_secs_f64(data.len() as f64 / MIN_BYTES_PER_SECOND as f64);
        Ok(Some((data, (body, time_left.saturating_sub(began.elapsed()) + earned))))
    })
}

fn too_slow() -> ApiError {
    ApiError::TooSlow(format!("the body came at less than {MIN_BYTES_PER_SECOND} bytes a second"))
}
