//! The routes for whoever runs the server. They have a listener of their own, and no authentication.

use axum::{Json, Router, extract::State, http::StatusCode, response::IntoResponse, routing::get};
use precast_node::Node;
use serde_json::json;

/// `/health` says that the process lives, and `/ready` that it can serve.
pub fn admin_router(node: Node) -> Router {
    Router::new()
        .route("/health", get(async || Json(json!({ "status": "ok" }))))
        .route("/ready", get(ready))
        .with_state(node)
}

async fn ready(State(node): State<Node>) -> impl IntoResponse {
    match node.check_store().await {
        Ok(()) => (StatusCode::OK, Json(json!({ "status": "ok" }))),
        Err(error) => (
            StatusCode::SERVICE_UNAVAILABLE,
            Json(json!({ "status": "unavailable", "error": error.to_string() })),
        ),
    }
}
