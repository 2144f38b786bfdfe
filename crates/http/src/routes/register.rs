//! `/api/v2/register`: signing up, and one's own account.

use std::sync::Arc;

use axum::{Json, body::Body, extract::State};
use serde_json::{Value, json};

use crate::{
    App,
    body::{self, MAX_REQUEST_BYTES},
    error::ApiResult,
    front::Caller,
};

pub(super) const PATH: &str = "/api/v2/register";

pub(super) async fn post(State(app): State<Arc<App>>, body: Body) -> ApiResult {
    app.node.register(&body::read(body, MAX_REQUEST_BYTES).await?).await?;
    Ok(body::ok())
}

pub(super) async fn get(
    State(app): State<Arc<App>>,
    Caller { requester, .. }: Caller,
) -> ApiResult<Json<Value>> {
    Ok(Json(json!({ "status": "ok", "content": app.node.account(&requester).await? })))
}

pub(super) async fn put(
    State(app): State<Arc<App>>,
    Caller { requester, .. }: Caller,
    body: Body,
) -> ApiResult {
    app.node.update_account(&requester, &body::read(body, MAX_REQUEST_BYTES).await?).await?;
    Ok(body::ok())
}

pub(super) async fn delete(State(app): State<Arc<App>>, Caller { requester, .. }: Caller) -> ApiResult {
    app.node.close_account(&requester).await?;
    Ok(body::ok())
}
