//! `POST /api/v2/batch` (CIP-14).

use std::collections::HashSet;

use axum::{
    body::Bytes,
    http::{HeaderMap, Response, header::CONTENT_TYPE},
};
use precast_protocol::{
    batch::{Boundary, MAX_BYTES, MAX_PARTS, Part},
    endpoint,
};
use serde_json::json;

use super::{
    inner_request::Targets,
    step::{Framing, Label, Step, too_many_parts},
};
use crate::{
    base::error::{ApiError, ApiResult},
    routing::{
        endpoint::Endpoint,
        openapi::{Operation, text},
        request_body::BodyRule,
    },
};

pub(super) const PATH: &str = "/api/v2/batch";

pub(crate) fn endpoint() -> Endpoint {
    let multipart = json!({ "multipart/mixed": { "schema": text() } });
    let operation =
        Operation::new("batch", "Many requests in one, as application/http parts with a Content-ID (CIP-14)")
            .takes(multipart.clone())
            .also(200, "One part for each request, with its Content-ID.", multipart)
            .fails_with(&[400, 413]);
    Endpoint::new(PATH)
        .advertised_as(endpoint::BATCH, "")
        .body(BodyRule::UpTo(MAX_BYTES))
        .post_batch(operation)
}

pub(super) fn parse(
    headers: &HeaderMap,
    body: Bytes,
    targets: &Targets<'_>,
) -> ApiResult<(Vec<Step>, Box<dyn Framing>)> {
    let content_type = headers.get(CONTENT_TYPE).map(|value| String::from_utf8_lossy(value.as_bytes()));
    if content_type.as_ref().is_some_and(|it| it.contains("/json")) {
        return Err(ApiError::invalid(
            "Content-Type",
            "must be multipart/mixed; a batch in JSON goes to /api/v2/$batch",
        ));
    }
    let parts = split(&Boundary::from_content_type(&content_type.unwrap_or_default())?, body)?;
    let step = |part: &Part| Step {
        label: Label { id: part.id().into(), group: None },
        inner: part.request().map_err(ApiError::from).and_then(|request| targets.prepare(request)),
        depends_on: Vec::new(),
    };
    // The client's boundary could occur in a document that somebody else wrote.
    Ok((parts.iter().map(step).collect(), Box::new(Boundary::random())))
}

/// Checks the framing and every `Content-ID` before anything runs (§5).
fn split(boundary: &Boundary, body: Bytes) -> ApiResult<Vec<Part>> {
    let mut parts: Vec<Part> = Vec::new();
    let mut ids = HashSet::new();
    for part in boundary.parts(body) {
        let part = part?;
        if part.is_marked_as_response() {
            continue;
        }
        if parts.len() == MAX_PARTS {
            return Err(too_many_parts());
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

impl Framing for Boundary {
    fn content_type(&self) -> String {
        Self::content_type(self)
    }

    fn write_response(&mut self, out: &mut Vec<u8>, label: &Label, response: &Response<Bytes>) {
        Self::write_response(self, out, &label.id, response);
    }

    fn write_end(&self, out: &mut Vec<u8>) {
        Self::write_end(self, out);
    }
}
