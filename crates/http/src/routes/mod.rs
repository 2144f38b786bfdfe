//! Every route that can be called alone or as a part of a batch.

mod abuse;
mod acknowledges;
mod associations;
mod chunkline;
pub(crate) mod commit;
mod discovery;
mod openapi;
pub(crate) mod paging;
mod policy;
pub(crate) mod query;
mod realtime;
mod recent;
mod register;
mod replication;
pub(crate) mod repository;
pub(crate) mod resolve;

use std::{panic::AssertUnwindSafe, sync::Arc};

use axum::{
    Router,
    extract::Request,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use futures_util::FutureExt;
use precast_protocol::Discovery;
use tower::Service;

use crate::{App, batch, caching::Caching, error::ApiError, explorer, front::Caller, site};

/// Answers a lone request, or a part of a batch.
pub(crate) async fn answer(routes: &Router, caller: Caller, mut request: Request) -> Response {
    let caching = Caching::of(&mut request, &caller.requester);
    request.extensions_mut().insert(caller);
    // A router is always ready.
    let Ok(Ok(response)) = AssertUnwindSafe(routes.clone().call(request)).catch_unwind().await else {
        return ApiError::Internal("a handler panicked".into()).into_response();
    };
    match caching {
        Some(caching) => caching.apply(response).await.into_response(),
        None => response,
    }
}

/// The route that a path belongs to, as one of a fixed few names.
pub(crate) fn name_of(path: &str) -> &'static str {
    let names = [
        query::PATH,
        resolve::PATH,
        batch::PATH,
        commit::PATH,
        associations::PATH,
        associations::COUNTS_PATH,
        acknowledges::PATH,
        acknowledges::COUNTS_PATH,
        recent::PATH,
        realtime::PATH,
        replication::PATH,
        repository::PATH,
        register::PATH,
        abuse::PATH,
        policy::PATH,
        chunkline::ITERATOR_PATH,
        chunkline::BODY_PATH,
        chunkline::REMOVED_PATH,
        discovery::KNOWN_SERVERS_PATH,
        Discovery::PATH,
    ];
    let is_match =
        |name: &&str| name.strip_suffix("{chunk}").map_or(*name == path, |start| path.starts_with(start));
    names.into_iter().find(is_match).unwrap_or(if path.starts_with(explorer::PATH) {
        explorer::PATH
    } else {
        "other"
    })
}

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
        .route(policy::PATH, get(policy::get))
        .route(realtime::PATH, get(realtime::get))
        .route(recent::PATH, get(recent::get))
        .route(replication::PATH, get(replication::get))
        .route(repository::PATH, get(repository::get).post(repository::post))
        .route(resolve::PATH, get(resolve::get))
        .merge(explorer::router())
        .merge(site::router(&app.options.texts))
        .method_not_allowed_fallback(async || ApiError::MethodNotAllowed)
        .with_state(app)
}
