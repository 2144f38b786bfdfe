//! `POST /api/v2/register`.

use std::sync::Arc;

use axum::{Json, body::Body, extract::State};
use serde_json::{Value, json};

use crate::{
    App,
    body::{self, MAX_REQUEST_BYTES},
    error::ApiResult,
};

pub(super) const PATH: &str = "/api/v2/register";

pub(super) async fn post(State(app): State<Arc<App>>, body: Body) -> ApiResult<Json<Value>> {
    app.node.register(&body::read(body, MAX_REQUEST_BYTES).await?).await?;
    Ok(Json(json!({ "status": "ok" })))
}
