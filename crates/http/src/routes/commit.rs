//! `POST /api/v2/commit` (CIP-3).

use std::sync::Arc;

use axum::{
    body::Body,
    extract::State,
    response::{IntoResponse, Response},
};

use crate::{
    App,
    body::{self, MAX_REQUEST_BYTES},
    error::{ApiError, ApiResult},
};

pub(crate) const PATH: &str = "/api/v2/commit";

pub(super) async fn post(State(app): State<Arc<App>>, body: Body) -> ApiResult {
    let body = body::read(body, MAX_REQUEST_BYTES).await?;
    Ok(answer_run(&app, &[body]).await.remove(0))
}

/// Answers consecutive commits just as if each had come alone, with one fsync for all.
pub(crate) async fn answer_run(app: &App, bodies: &[impl AsRef<[u8]>]) -> Vec<Response> {
    let answers = app.node.commit(bodies).await.into_iter();
    answers.map(|answer| answer.map(body::json).map_err(ApiError::from).into_response()).collect()
}
