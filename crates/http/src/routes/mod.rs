//! Every route that can be called alone or as a part of a batch.

pub(crate) mod commit;
mod discovery;
mod openapi;
pub(crate) mod paging;
pub(crate) mod query;
mod register;
pub(crate) mod resolve;

use std::{any::Any, sync::Arc};

use axum::{
    Router,
    response::{IntoResponse, Redirect},
    routing::{get, post},
};
use precast_protocol::Discovery;
use tower_http::catch_panic::CatchPanicLayer;

use crate::{App, error::ApiError, explorer};

pub(crate) fn router(app: Arc<App>) -> Router {
    Router::new()
        .route(Discovery::PATH, get(discovery::get))
        .route(commit::PATH, post(commit::post))
        .route(openapi::PATH, get(openapi::get))
        .route(query::PATH, get(query::get))
        .route(register::PATH, post(register::post))
        .route(resolve::PATH, get(resolve::get))
        .merge(explorer::router())
        .route("/", get(async || Redirect::to(explorer::PATH)))
        .fallback(async || ApiError::NotFound(format!("no such route; {} lists them", Discovery::PATH)))
        .method_not_allowed_fallback(async || ApiError::MethodNotAllowed)
        .layer(CatchPanicLayer::custom(|_: Box<dyn Any + Send>| {
            ApiError::Internal("a handler panicked".into()).into_response()
        }))
        .with_state(app)
}
