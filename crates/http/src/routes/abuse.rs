//! `POST /api/v2/abuse` (CIP-15).

use std::sync::Arc;

use axum::{body::Body, extract::State};

use crate::{
    App,
    body::{self, MAX_REQUEST_BYTES},
    error::ApiResult,
    front::Caller,
};

pub(super) const PATH: &str = "/api/v2/abuse";

pub(super) async fn post(
    State(app): State<Arc<App>>,
    Caller { requester, client }: Caller,
    body: Body,
) -> ApiResult {
    app.node.report_abuse(&requester, client.0, &body::read(body, MAX_REQUEST_BYTES).await?).await?;
    Ok(body::ok())
}
