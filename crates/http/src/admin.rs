//! The routes for whoever runs the server. They have a listener of their own, and no authentication.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use serde_json::json;

use crate::{App, metrics};

/// `/health` says that the process lives, and `/ready` that it can serve.
pub(crate) fn router(app: Arc<App>) -> Router {
    Router::new()
        .route("/health", get(async || Json(json!({ "status": "ok" }))))
        .route("/ready", get(ready))
        .route("/metrics", get(figures))
        .with_state(app)
}

async fn figures(State(app): State<Arc<App>>) -> impl IntoResponse {
    let text = app.metrics.render(
        app.door.open_connections(),
        app.memory.total_bytes(),
        app.node.state().await.ok(),
    );
    ([(CONTENT_TYPE, metrics::MEDIA_TYPE)], text)
}

async fn ready(State(app): State<Arc<App>>) -> impl IntoResponse {
    match app.node.check_store().await {
        Ok(()) => (StatusCode::OK, Json(json!({ "status": "ok" }))),
        Err(error) => (
            StatusCode::SERVICE_UNAVAILABLE,
            Json(json!({ "status": "unavailable", "error": error.to_string() })),
        ),
    }
}
