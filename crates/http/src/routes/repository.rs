//! `/api/v2/repository`: an account's export and import.

use std::sync::Arc;

use axum::{Json, body::Body, extract::State, http::header::CONTENT_TYPE, response::IntoResponse};
use futures_util::TryStreamExt;
use precast_node::{ImportFailure, Requester};

use crate::{App, body, error::ApiResult, front::Caller};

pub(crate) const PATH: &str = "/api/v2/repository";

/// As on the Go reference server.
const MAX_IMPORT_BYTES: usize = 64 << 20;

/// A guest is turned away before its body takes any memory.
pub(crate) fn max_bytes_from(requester: &Requester) -> ApiResult<usize> {
    if !requester.is_system() {
        requester.ccid()?;
    }
    Ok(MAX_IMPORT_BYTES)
}

pub(super) async fn get(State(app): State<Arc<App>>, Caller { requester, .. }: Caller) -> ApiResult {
    // A failure breaks the connection, so that a partial export cannot pass for a whole one.
    let lines = app.node.export(&requester)?.inspect_err(|error| tracing::error!(%error, "export broke off"));
    Ok(([(CONTENT_TYPE, "text/plain; charset=utf-8")], Body::from_stream(lines)).into_response())
}

pub(super) async fn post(
    State(app): State<Arc<App>>,
    Caller { requester, .. }: Caller,
    body: Body,
) -> ApiResult<Json<Vec<ImportFailure>>> {
    Ok(Json(app.node.import(&requester, &body::read(body, max_bytes_from(&requester)?).await?).await?))
}
