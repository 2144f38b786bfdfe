//! Every route that can be called alone or as a part of a batch.

mod abuse;
mod acknowledges;
mod associations;
mod chunkline;
pub(crate) mod commit;
mod discovery;
mod openapi;
pub(crate) mod paging;
pub(crate) mod query;
mod realtime;
mod recent;
mod register;
mod replication;
mod repository;
pub(crate) mod resolve;

use std::{any::Any, sync::Arc};

use axum::{
    Router, middleware,
    response::IntoResponse,
    routing::{get, post},
};
use precast_protocol::Discovery;
use tower_http::catch_panic::CatchPanicLayer;

use crate::{App, caching, error::ApiError, explorer, site};

pub(crate) fn router(app: Arc<App>) -> Router {
    Router::new()
        .route(Discovery::PATH, get(discovery::get))
        .route(commit::PATH, post(commit::post))
        .route(openapi::PATH, get(openapi::get))
        .route(query::PATH, get(query::get))
        .route(
            register::PATH,
            post(register::post).get(register::get).put(register::put).delete(register::delete),
        )
        .route(abuse::PATH, post(abuse::post))
        .route(acknowledges::PATH, get(acknowledges::list))
        .route(acknowledges::COUNTS_PATH, get(acknowledges::count))
        .route(associations::PATH, get(associations::list))
        .route(associations::COUNTS_PATH, get(associations::count))
        .route(chunkline::ITERATOR_PATH, get(chunkline::iterator))
        .route(chunkline::BODY_PATH, get(chunkline::body))
        .route(chunkline::REMOVED_PATH, get(chunkline::removed))
        .route(discovery::KNOWN_SERVERS_PATH, get(discovery::known_servers))
        .route(realtime::PATH, get(realtime::get))
        .route(recent::PATH, get(recent::get))
        .route(replication::PATH, get(replication::get))
        .route(repository::PATH, get(repository::get).post(repository::post))
        .route(resolve::PATH, get(resolve::get))
        .merge(explorer::router())
        .merge(site::router(&app.options.texts))
        .method_not_allowed_fallback(async || ApiError::MethodNotAllowed)
        .layer((
            middleware::from_fn(caching::validate),
            CatchPanicLayer::custom(|_: Box<dyn Any + Send>| {
                ApiError::Internal("a handler panicked".into()).into_response()
            }),
        ))
        .with_state(app)
}
