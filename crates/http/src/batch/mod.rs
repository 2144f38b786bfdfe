//! `POST /api/v2/batch` (CIP-14).
//!
//! A batch is the router, called again: each part goes through the same routes as a lone request, with the
//! outer requester attached, so a new route can be batched without a line here. The one optimisation (§7) is
//! that consecutive commits share an fsync.

mod dispatch;
mod inner_request;

use std::collections::HashSet;

use axum::{
    body::{Body, Bytes},
    extract::Request,
    http::{
        Method,
        header::{ALLOW, CONTENT_TYPE},
    },
    response::IntoResponse,
};
use precast_protocol::batch::{Boundary, MAX_BYTES, MAX_PARTS, Part};

use self::dispatch::Dispatcher;
use crate::{
    body,
    error::{ApiError, ApiResult},
    front::{Caller, Front},
};

pub(crate) const PATH: &str = "/api/v2/batch";

/// This is not among the routes, so batches cannot nest (§7).
pub(crate) async fn answer(front: Front, caller: Caller, request: Request) -> ApiResult {
    if request.method() != Method::POST {
        return Ok(([(ALLOW, "POST")], ApiError::MethodNotAllowed).into_response());
    }
    let content_type =
        request.headers().get(CONTENT_TYPE).map(|value| String::from_utf8_lossy(value.as_bytes()));
    let boundary = Boundary::from_content_type(&content_type.unwrap_or_default())?;
    let parts = requests(&boundary, body::read(request.into_body(), MAX_BYTES).await?)?;
    // All are charged first, so that 429 means that nothing ran. The outer request has paid for one.
    front.app.limiter.charge(caller.client, parts.len().saturating_sub(1))?;
    front.app.metrics.count_batch(parts.len());
    // The client's boundary could occur in a document that somebody else wrote.
    let boundary = Boundary::random();
    let content_type = boundary.content_type();
    let answers = Dispatcher { front, caller, boundary }.stream(parts);
    Ok(([(CONTENT_TYPE, content_type)], Body::from_stream(answers)).into_response())
}

/// Checks the framing and every `Content-ID` before anything runs (§5).
fn requests(boundary: &Boundary, body: Bytes) -> ApiResult<Vec<Part>> {
    let mut parts: Vec<Part> = Vec::new();
    let mut ids = HashSet::new();
    for part in boundary.parts(body) {
        let part = part?;
        if part.is_marked_as_response() {
            continue;
        }
        if parts.len() == MAX_PARTS {
            return Err(ApiError::TooLarge(format!("a batch has at most {MAX_PARTS} parts; split it")));
        }
        // Clients' parsers drop white space at the end, so it cannot be what tells two parts apart.
        if !ids.insert(part.id().trim_ascii_end().to_vec()) {
            let id = String::from_utf8_lossy(part.id());
            return Err(ApiError::invalid("Content-ID", format!("{id:?} is used by more than one part")));
        }
        parts.push(part);
    }
    Ok(parts)
}
