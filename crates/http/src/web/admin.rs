//! The routes for whoever runs the server. They have a listener of their own, and no authentication.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use precast_node::Node;
use serde_json::json;

use crate::{
    base::{
        error::ApiError,
        metrics::{self, Metrics},
    },
    limits::{connections::ConnectionLimiter, memory::MemoryLimiter},
};

/// What the admin routes report on.
pub(crate) struct Admin {
    pub(crate) node: Node,
    pub(crate) connections: ConnectionLimiter,
    pub(crate) memory: MemoryLimiter,
    pub(crate) metrics: Arc<Metrics>,
}

impl Admin {
    /// `/health` says that the process and its background tasks work, and `/ready` that it can serve.
    pub(crate) fn into_router(self) -> Router {
        Router::new()
            .route("/health", get(health))
            .route("/ready", get(ready))
            .route("/metrics", get(render_metrics))
            .with_state(Arc::new(self))
    }
}

async fn render_metrics(State(admin): State<Arc<Admin>>) -> impl IntoResponse {
    let state = admin.node.monitoring().state().await;
    let state = state.inspect_err(|error| tracing::warn!(?error, "metrics lack the store's figures")).ok();
    let (backups, event_feed) = match state {
        Some(_) => (
            admin.node.administration().backup_state().await.ok().flatten(),
            admin.node.event_feed().state().await.ok().flatten(),
        ),
        None => (None, None),
    };
    let text = admin.metrics.render(
        admin.connections.open_connections(),
        admin.memory.total_bytes(),
        state,
        backups,
        event_feed,
    );
    ([(CONTENT_TYPE, metrics::MEDIA_TYPE)], text)
}

async fn health(State(admin): State<Arc<Admin>>) -> impl IntoResponse {
    let failing = admin.node.tasks().failing();
    if failing.is_empty() {
        return (StatusCode::OK, Json(json!({ "status": "ok" })));
    }
    (StatusCode::SERVICE_UNAVAILABLE, Json(json!({ "status": "failing", "tasks": failing })))
}

async fn ready(State(admin): State<Arc<Admin>>) -> impl IntoResponse {
    let Err(error) = admin.node.monitoring().check_store().await else {
        return (StatusCode::OK, Json(json!({ "status": "ok" })));
    };
    let answer = json!({ "status": "unavailable", "error": error.to_string() });
    ApiError::from(error).log_if_server_failure();
    (StatusCode::SERVICE_UNAVAILABLE, Json(answer))
}
