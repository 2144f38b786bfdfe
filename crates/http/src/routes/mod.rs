//! Every route that can be called alone or as a part of a batch.

pub(crate) mod commit;
mod discovery;
mod paging;
mod query;
mod register;
mod resolve;

use std::{any::Any, sync::Arc};

use axum::{
    Router,
    response::IntoResponse,
    routing::{get, post},
};
use precast_protocol::Discovery;
use tower_http::catch_panic::CatchPanicLayer;

use crate::{App, error::ApiError};

pub(crate) fn router(app: Arc<App>) -> Router {
    Router::new()
        .route(Discovery::PATH, get(discovery::get))
        .route(commit::PATH, post(commit::post))
        .route(query::PATH, get(query::get))
        .route(register::PATH, post(register::post))
        .route(resolve::PATH, get(resolve::get))
        .fallback(async || ApiError::NotFound(format!("no such route; {} lists them", Discovery::PATH)))
        .method_not_allowed_fallback(async || ApiError::MethodNotAllowed)
        .layer(CatchPanicLayer::custom(|_: Box<dyn Any + Send>| {
            ApiError::Internal("a handler panicked".into()).into_response()
        }))
        .with_state(app)
}
