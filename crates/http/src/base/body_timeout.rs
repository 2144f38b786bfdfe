//! How slowly a request's body may come.

use std::time::Duration;

use axum::body::{Body, Bytes};
use futures_util::{Stream, stream};
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout};

use super::error::{ApiError, ApiResult};

/// A body has this long, and a second more for each so many bytes that have come. A poor mobile link is faster.
const GRACE: Duration = Duration::from_secs(30);
const MIN_BYTES_PER_SECOND: usize = 16 << 10;

/// Otherwise a large body that stops near its end would be waited for for hours.
const MAX_PAUSE: Duration = Duration::from_mins(5);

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
